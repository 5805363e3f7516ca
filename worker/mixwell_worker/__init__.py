"""The job store, and the Celery workers that run jobs from it."""

from typing import Any


def __getattr__(name: str) -> Any:
    """`app` is what `celery -A mixwell_worker` looks for. It reads the settings, so it is made on demand."""
    if name != "app":
        raise AttributeError(name)
    from mixwell_worker.celery_app import command_line_app
    from mixwell_worker.startup import run_worker

    return command_line_app(run_worker)
