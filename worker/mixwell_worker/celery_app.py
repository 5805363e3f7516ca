"""Celery wakes idle processes; the store decides what each of them runs. A message carries no work, so one
that is lost is simply published again, and one too many finds nothing to do."""

import logging
from typing import Any

from celery import Celery
from kombu.connection import Connection
from kombu.exceptions import KombuError
from redis import RedisError

from mixwell_worker.settings import WorkerSettings

QUEUE = "mixwell:calls"  # The store's script reads this list's length.
TASK = "mixwell.wake_up"

log = logging.getLogger(__name__)


class _FastReconnect(Connection):
    """Celery's own backoff grows to 30 s, long after Redis is back."""

    def ensure_connection(self, *args: Any, **options: Any) -> Any:
        intervals = {"interval_start": 0.25, "interval_step": 0.25, "interval_max": 1}
        return super().ensure_connection(*args, **options | intervals)  # type: ignore[no-untyped-call]


def make_app(settings: WorkerSettings) -> Celery:
    assert settings.redis_url is not None
    app = Celery("mixwell", set_as_current=False, fixups=[])
    url = settings.redis_url.replace("unix://", "redis+socket://", 1)
    app.conf.update(
        # These two, unlike `broker_url`, are not overridden by another project's CELERY_BROKER_URL.
        broker_read_url=url,
        broker_write_url=url,
        broker_use_ssl={"ssl_cert_reqs": "required"} if url.startswith("rediss:") else None,
        task_default_queue=QUEUE,
        task_ignore_result=True,
        accept_content=["json"],
        # A worker that holds an unacknowledged message crashes, or stops consuming, when Redis dies.
        broker_transport_options={"ack_emulation": False, "socket_timeout": 15, "socket_connect_timeout": 2},
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        # Otherwise messages wait behind a long task while other processes are idle.
        worker_prefetch_multiplier=1,
        worker_disable_prefetch=True,
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_proc_alive_timeout=60,
        # A killed child keeps its place in the pool for this long, in case it sent a result. None does.
        worker_lost_wait=0.01,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
    )
    app.amqp.Connection = _FastReconnect
    return app


class Waker:
    def __init__(self, settings: WorkerSettings) -> None:
        self._app = make_app(settings)
        self._app.conf.broker_transport_options["max_retries"] = 0

    def wake_workers(self, count: int) -> None:
        """A failure is no loss: the work is stored, and every worker's heartbeat publishes again."""
        try:
            for _ in range(count):
                self._app.send_task(TASK, retry=False, ignore_result=True)
        except (KombuError, RedisError, OSError) as error:
            log.warning("could not wake a worker", extra={"error": type(error).__name__})
