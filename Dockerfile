# One image for every role. docs/containers.md says how to run it.
FROM python:3.13-slim AS build
RUN python -m venv /opt/mixwell
WORKDIR /src
COPY . .
# The lock also pins the test tools, so it constrains the install instead of listing it.
RUN /opt/mixwell/bin/pip install --no-cache-dir --constraint requirements.lock .

FROM python:3.13-slim
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --create-home mixwell && install -d -o 10001 -m 700 /var/lib/mixwell
COPY --from=build /opt/mixwell /opt/mixwell
ENV PATH=/opt/mixwell/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/mixwell
# Compiles the samplers and lists the fonts, into this user's cache. The machine code suits the CPU that
# builds the image; on another kind, a worker compiles it again as it starts.
RUN python -c "import matplotlib.font_manager; from mixwell.engine.run import warm_up; warm_up()"
EXPOSE 8000
ENTRYPOINT ["mixwell"]
CMD ["api", "--host", "0.0.0.0"]
