"""Jobs and commits made by hand, for tests of the store that need no worker."""

import secrets

from mixwell.engine.messages import Round, Slice
from mixwell.schema.spec import FitSpec
from mixwell_worker.executor import Executor
from mixwell_worker.store.jobs import Jobs
from mixwell_worker.store.leases import Commit
from mixwell_worker.store.records import NewJob, Notification
from mixwell_worker.store.uploads import StoredData

DONE = Commit.of_finish("succeeded", {"result": b"{}"})


def accept(store, data=b"data", spec=None, **fields):
    usual = {"id": secrets.token_hex(16), "kind": "fit", "owner": "o", "fingerprint": "", "time_limit": 10**6}
    return Jobs(store).accept(
        NewJob(**usual | fields), spec or FitSpec(model=""), Notification(), StoredData.of(data)
    )


def round_of(count, expected_bytes=0):
    tasks = [Slice(b"task %d" % number, 0) for number in range(count)]
    return Commit.of_round(Round(b"plan", tasks, [], {}, "sampling", (0, 1), expected_bytes), {})


def slice_of(content, fraction, width=1):
    return Commit.of_slice(Slice(content[:10], fraction, {"s": content}), {"s": width}, rotate=False)


def stored(store, job):
    return b"".join(Jobs(store).streams(job.id)("s"))


def blob_names(store):
    location = store.location()
    return set(location.blobs.names()) - {location.marker}


def work_until_idle(store):
    executor = Executor(store, "test")
    while executor.run_next():
        pass
