"""A worker's process that deletes the blobs that are no longer needed."""

import time

from mixwell_worker.settings import WorkerSettings
from mixwell_worker.store.faults import STORE_FAULTS, FaultLog
from mixwell_worker.store.garbage import collect_garbage, mark_orphans
from mixwell_worker.store.opening import Store

_POLL_SECONDS = 0.5
# A sweep lists every blob, so one worker makes it for all: at a start, which may follow a crash, then rarely.
_FIRST_SWEEP_MILLISECONDS = 60 * 1000
_SWEEP_MILLISECONDS = 6 * 3600 * 1000


def run_janitor(settings: WorkerSettings) -> None:
    store, faults = Store(settings, retry_forever=True), FaultLog()
    interval = _FIRST_SWEEP_MILLISECONDS
    while True:
        try:
            if store.call("claim_sweep", every=interval)[0]["due"]:
                mark_orphans(store)
                interval = _SWEEP_MILLISECONDS
            collect_garbage(store)
        except STORE_FAULTS as error:
            faults.report(error)
        time.sleep(_POLL_SECONDS)
