"""What is stored when a job has its result."""

from collections.abc import Iterable, Iterator, Mapping
from tempfile import SpooledTemporaryFile

import numpy as np
import orjson

from mixwell.engine.extension import CHAINS_STREAM
from mixwell.engine.keeping import kept
from mixwell.engine.messages import Round
from mixwell.engine.run import Run
from mixwell.engine.streams import Streams
from mixwell.schema.result import Notice
from mixwell.storage.draws import Draws, Reader
from mixwell_worker.store.jobs import observed_stream
from mixwell_worker.store.leases import Commit, chunks_of
from mixwell_worker.store.records import JobState, Status, Stop
from mixwell_worker.store.streams import StreamChanges
from mixwell_worker.store.uploads import widths_of

_SPOOLED_BYTES = 2**26
_STORE_FULL = Notice(
    code="store_full",
    message="Sampling stopped early because the store is full, not at the time limit. "
    "Delete old jobs, and extend this one.",
)
_STARTED_OVER = Notice(
    code="started_over",
    message="An upgrade or a restore made this extension start again with a new warm-up, so its first draws "
    "may not be the earlier job's. They are as valid.",
)


def _spooled(streams: Mapping[str, Iterable[bytes]]) -> dict[str, Iterator[bytes]]:
    """Those that are not empty. They are read now, as S3 cannot be read from within an upload to it."""
    file = SpooledTemporaryFile(_SPOOLED_BYTES)  # noqa: SIM115  It lasts until they have been read.

    def chunks(start: int, sizes: list[int]) -> Iterator[bytes]:
        file.seek(start)
        yield from map(file.read, sizes)

    places = {name: (file.tell(), list(map(file.write, stream))) for name, stream in streams.items()}
    return {name: chunks(start, sizes) for name, (start, sizes) in places.items() if sizes}


def last_commit(job: JobState, run: Run, last: Round, read: Reader, stop: Stop | None) -> Commit:
    assert last.result is not None and last.layout is not None and last.save_ending is not None
    diagnostics = last.result.diagnostics
    if stop == "store-full":
        diagnostics.warnings.insert(0, _STORE_FULL)
    if job.extends and not job.inherits:
        diagnostics.warnings.append(_STARTED_OVER)
    streams = Streams(read, dict(last.chunks))
    streams.discarded += last.discard
    layout, changed = kept(Draws(last.layout, streams), run.keep)
    chunks = [(name, chunk) for name, chunk in chunks_of(last) if name not in changed]
    if not changed:  # An extension checks every variable's draws again.
        chunks.append((CHAINS_STREAM, last.save_ending()))
    outcomes = {} if run.keep == [] else run.model.observed
    observed = {name: np.asarray(values, "<f8") for name, values in outcomes.items()}
    chunks += [(observed_stream(index), values.tobytes()) for index, values in enumerate(observed.values())]
    fields = {
        "result": last.result.model_dump_json().encode(),
        "diagnostics": diagnostics.model_dump_json().encode(),
        "layout": layout.model_dump_json().encode(),
        "observed": orjson.dumps({name: values.shape for name, values in observed.items()}),
    }
    status: Status = "succeeded" if diagnostics.converged else "unconverged"
    changes = StreamChanges([*last.discard, *changed], chunks, widths_of(layout), rewritten=_spooled(changed))
    return Commit.of_finish(status, fields, changes)
