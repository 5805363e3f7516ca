"""The commands that run the service."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from mixwell_service.cli.options import option, variable

if TYPE_CHECKING:
    from mixwell_service.settings import Settings

Host = Annotated[
    str | None, option("host", "Where to listen: 127.0.0.1, or with MIXWELL_API_KEYS any address.", "ADDRESS")
]
Port = Annotated[int | None, option("port", "8000 by default; 0 takes a free one.", "N")]
Workers = Annotated[int | None, option("workers", "Sampling processes; one for each core by default.", "N")]
DataDir = Annotated[
    Path | None,
    option("data-dir", "For its own Redis and blobs; in your user data folder by default.", "DIR"),
]
RedisUrl = Annotated[str | None, option("redis-url", "As in redis://:PASSWORD@HOST:6379/0.", "URL")]
BlobUrl = Annotated[
    str | None, option("blob-url", "For draws and data: file:///FOLDER or s3://BUCKET/PREFIX.", "URL")
]
LogLevel = Annotated[str | None, option("log-level", "debug, info (default), warning or error.", "LEVEL")]


def load_settings(**options: Any) -> "Settings":
    """The settings from the options that were given and, for the rest, from the environment."""
    from pydantic import ValidationError

    from mixwell_service.settings import Settings

    try:
        return Settings(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        from mixwell_service.cli.exits import Exit, stop

        lines = []
        for each in error.errors():
            name = str(each["loc"][0])
            flag = f"--{name.replace('_', '-')} or " if name in options else ""
            lines.append(f"{flag}{variable(name)}: {each['msg'].removeprefix('Value error, ')}.")
        stop(Exit.REFUSED, *lines)


def serve(
    host: Host = None,
    port: Port = None,
    workers: Workers = None,
    data_dir: DataDir = None,
    redis_url: RedisUrl = None,
    blob_url: BlobUrl = None,
    log_level: LogLevel = None,
) -> None:
    """Run the API, the workers and, unless given one, a Redis."""
    from mixwell_service import entrypoints

    entrypoints.serve(
        load_settings(
            host=host,
            port=port,
            workers=workers,
            data_dir=data_dir,
            redis_url=redis_url,
            blob_url=blob_url,
            log_level=log_level,
        )
    )


def api(
    host: Host = None,
    port: Port = None,
    redis_url: RedisUrl = None,
    blob_url: BlobUrl = None,
    log_level: LogLevel = None,
) -> None:
    """Run the API alone."""
    from mixwell_service import entrypoints

    entrypoints.run_api(
        load_settings(host=host, port=port, redis_url=redis_url, blob_url=blob_url, log_level=log_level)
    )


def worker(
    workers: Workers = None, redis_url: RedisUrl = None, blob_url: BlobUrl = None, log_level: LogLevel = None
) -> None:
    """Run workers alone."""
    from mixwell_worker.startup import run_worker

    run_worker(load_settings(workers=workers, redis_url=redis_url, blob_url=blob_url, log_level=log_level))
