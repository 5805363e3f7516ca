"""All that is Celery's. It wakes idle processes; the store decides what each of them runs. A message
carries no work, so one that is lost is published again, and one too many finds nothing to do."""

import logging
import multiprocessing
import tempfile
from collections.abc import Callable
from typing import Any

from celery import Celery, bootsteps, signals
from kombu.connection import Connection
from kombu.exceptions import KombuError
from kombu.transport import redis as redis_transport
from redis import RedisError
from redis.connection import parse_url

from mixwell_worker.settings import WorkerSettings

_PREFIX = "mixwell:celery:"  # So that a Redis user needs no keys but `mixwell:*`.
_QUEUE = "wakeups"  # The store's script reads this list's length.
_TASK = "mixwell.wake_up"
CONTROL_CHANNEL = f"{_PREFIX}control"
_TASKS_PER_CHILD = 5000  # LLVM keeps a few KB of every model.

log = logging.getLogger(__name__)


class _FastReconnect(Connection):
    """Celery's own backoff grows to 30 s, long after Redis is back."""

    def ensure_connection(self, *args: Any, **options: Any) -> Any:
        intervals = {"interval_start": 0.25, "interval_step": 0.25, "interval_max": 1}
        return super().ensure_connection(*args, **options | intervals)  # type: ignore[no-untyped-call]


def _transport_to(url: str) -> type:
    """kombu reads URLs its own way, and misses `?db=3`. With this it uses redis-py's reading."""
    address = parse_url(url)

    class Channel(redis_transport.Channel):
        connection_class = address.pop("connection_class", redis_transport.Channel.connection_class)

        def _connparams(self, asynchronous: bool = False) -> Any:
            given = super()._connparams(asynchronous)  # type: ignore[no-untyped-call]
            if "path" in address:
                given = self._filter_tcp_connparams(**given)  # type: ignore[no-untyped-call]
                del given["host"], given["port"]
            return given | address

    return type("Transport", (redis_transport.Transport,), {"Channel": Channel})


def make_app(settings: WorkerSettings, socket_timeout: float = 15) -> Celery:
    assert settings.redis_url is not None
    app = Celery("mixwell", set_as_current=False, fixups=[])
    app.conf.update(
        # These two, unlike `broker_url`, are not overridden by another project's CELERY_BROKER_URL.
        broker_read_url="redis-of-mixwell",
        broker_write_url="redis-of-mixwell",
        broker_transport=_transport_to(settings.redis_url),
        broker_transport_options={
            "global_keyprefix": _PREFIX,
            # A worker that holds an unacknowledged message crashes, or stops consuming, when Redis dies.
            "ack_emulation": False,
            "socket_timeout": socket_timeout,
            "socket_connect_timeout": 2,
        },
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        task_default_queue=_QUEUE,
        task_ignore_result=True,
        accept_content=["json"],
        # Otherwise messages wait behind a long task while other processes are idle.
        worker_prefetch_multiplier=1,
        worker_disable_prefetch=True,
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_proc_alive_timeout=60,
        # A killed child keeps its place in the pool for this long, in case it sent a result. None does.
        worker_lost_wait=0.01,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
    )
    app.amqp.Connection = _FastReconnect
    return app


class Waker:
    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._app: Celery | None = None

    def wake_workers(self, count: int) -> None:
        """A failure is no loss: the work is stored, and every worker's heartbeat publishes again."""
        if not count:
            return
        app = self._app = self._app or make_app(self._settings, socket_timeout=2)
        app.conf.broker_transport_options["max_retries"] = 0
        try:
            for _ in range(count):
                app.send_task(_TASK, retry=False, ignore_result=True)
        except (KombuError, RedisError, OSError) as error:
            log.warning("could not wake a worker", extra={"error": type(error).__name__})
            self._app = None  # Its sockets may lead to a server that is no longer the primary.


class _FastPoolMaintenance(bootsteps.StartStopStep):  # type: ignore[misc]
    """Celery frees the place of a killed child only every 5 s."""

    requires = ("celery.worker.components:Pool",)

    def register_with_event_loop(self, worker: Any, hub: Any) -> None:
        hub.call_repeatedly(0.1, worker.pool.maintain_pool)


def consume(
    settings: WorkerSettings,
    node_name: str,
    *,
    remote_control: bool,
    on_ready: Callable[[], None],
    on_child_start: Callable[[], None],
    on_wake_up: Callable[[], None],
) -> None:
    """Run Celery's pool until killed. Its children are forked from this process, so they start warm."""
    # It would report each killed child, as the supervisor does with the job's id.
    logging.getLogger("celery.worker.request").disabled = True
    # Celery unlinks its temporary files at once, but a folder of its own would outlive a kill.
    multiprocessing.current_process()._config["tempdir"] = tempfile.gettempdir()  # type: ignore[attr-defined]
    app = make_app(settings)
    app.conf.worker_enable_remote_control = remote_control
    app.steps["worker"].add(_FastPoolMaintenance)
    app.task(name=_TASK)(on_wake_up)
    signals.worker_process_init.connect(lambda **_: on_child_start(), weak=False)
    signals.worker_ready.connect(lambda **_: on_ready(), weak=False)
    # With a receiver here, Celery leaves our logging as it is.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    app.Worker(
        hostname=node_name,
        concurrency=settings.workers,
        max_tasks_per_child=_TASKS_PER_CHILD,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


def command_line_app(run_worker: Callable[[WorkerSettings, str | None], None]) -> Celery:
    """For `celery -A mixwell_worker`. Its `worker` is a whole one, since a bare pool would renew no lease."""
    settings = WorkerSettings()
    if settings.redis_url is None:
        raise SystemExit("Set MIXWELL_REDIS_URL, as in redis://:PASSWORD@HOST:6379/0.")

    class WholeWorker:
        exitcode = 0

        def __init__(self, hostname: str | None = None, concurrency: int | None = None, **_: Any) -> None:
            self._node_name, self._workers = hostname, concurrency or settings.workers

        def start(self) -> None:
            run_worker(settings.model_copy(update={"workers": self._workers}), self._node_name)

    app = make_app(settings)
    app.Worker = WholeWorker
    return app
