"""Starting a worker. Whatever keeps it from starting raises `SystemExit` with the reason."""

import contextlib
import logging
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import platformdirs

from mixwell_worker.logs import configure_logging
from mixwell_worker.processes import fork
from mixwell_worker.settings import WorkerSettings

# Read when each library loads. Chains are the parallelism.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
_RETRY_SECONDS = 0.1
_QUIET_SECONDS = 2  # A Redis that is starting beside this process needs no warning.

log = logging.getLogger(__name__)


def open_store(settings: WorkerSettings, *, wait: bool) -> None:
    """Check the store and bring it up to date. A fault that may pass is waited out, or left for later."""
    from mixwell_worker.store.faults import STORE_FAULTS, FaultLog, fault_of
    from mixwell_worker.store.opening import Store
    from mixwell_worker.store.records import StoreError

    if settings.redis_url is None:
        raise SystemExit(
            "This role needs a Redis: give --redis-url, or run `mixwell serve`, which has its own."
        )
    faults, store, quiet_until = (
        FaultLog(),
        Store(settings),
        time.monotonic() + (_QUIET_SECONDS if wait else 0),
    )
    with store.redis:
        while True:
            try:
                return store.check()
            except StoreError:
                raise SystemExit(
                    "A newer release of Mixwell wrote this store. Upgrade; nothing was changed."
                ) from None
            except STORE_FAULTS as error:
                if fault_of(error).is_lasting:
                    raise SystemExit(fault_of(error).message) from None
                if time.monotonic() >= quiet_until:
                    faults.report(error)
            if not wait:
                return None
            time.sleep(_RETRY_SECONDS)


def store_opener(settings: WorkerSettings) -> Callable[[], bool]:
    """Opens the store in a new process, for one that will fork. The function tells when that is done."""
    process = fork(partial(open_store, settings, wait=True), "opener", daemon=True)

    def is_open() -> bool:
        if process.exitcode:
            raise SystemExit(1)  # It has said why.
        return process.exitcode == 0

    return is_open


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def run_worker(settings: WorkerSettings, node_name: str | None = None) -> None:
    """Work on jobs with `settings.workers` processes until SIGTERM."""
    os.environ.update(ONE_THREAD)
    configure_logging(settings.log_level)
    is_open = store_opener(settings)
    while not is_open():
        time.sleep(0.02)
    with contextlib.ExitStack() as stack:
        cache = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("mixwell") / "kernels"
        if not _is_writable(Path(cache)):
            log.warning("the cache folder is not writable, so every start compiles; set NUMBA_CACHE_DIR")
            os.environ["NUMBA_CACHE_DIR"] = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="mixwell-")
            )
        log.info(
            "loading the samplers; the first start on a machine compiles them, which takes about a minute"
        )
        from mixwell_worker.supervisor import Supervisor, warm_up

        warm_up()
        log.info("worker started", extra={"processes": settings.workers})
        Supervisor(settings, node_name).run()
