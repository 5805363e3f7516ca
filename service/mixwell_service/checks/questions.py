"""Small questions about small fits are answered where they are checked, which spares a worker and the store.

What is small is decided by counts, before the work starts. A check's own limits hold too.
"""

from collections import OrderedDict
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from mixwell.analysis.predict import check_size
from mixwell.data import Data
from mixwell.errors import refusal
from mixwell.schema.limits import Limits
from mixwell.schema.questions import SummaryOptions, TableFormat
from mixwell.schema.spec import StanProgram
from mixwell.storage.draws import Draws, stream_name
from mixwell_service.schemas import EffectsRequest, EvaluationRequest, PredictionRequest
from mixwell_service.settings import Settings
from mixwell_worker.store import records
from mixwell_worker.store.blobs.base import BlobMissing
from mixwell_worker.store.faults import STORE_FAULTS
from mixwell_worker.store.jobs import Jobs
from mixwell_worker.store.opening import Store

if TYPE_CHECKING:  # The API names this check, and should not load the compiler.
    from mixwell.fit import Fit

Body = SummaryOptions | EvaluationRequest | PredictionRequest | EffectsRequest

_SMALL_JOB_BYTES, _SMALL_DATA_BYTES = 2**24, 2**20
# About a tenth of a second's work, and some tens of megabytes.
_SMALL = {"max_output_operations": 20_000_000, "max_output_values": 100_000, "max_array_elements": 4_000_000}
# With the libraries that answers load, this stays under the growth at which a check process is replaced.
_KEPT_BYTES, _KEPT_FITS = 48 * 2**20, 128


class Source(NamedTuple):
    """The job that is asked about. The API has found that it exists and is the caller's."""

    id: str
    size_bytes: int
    data_bytes: int


class _NotSmall(Exception):
    pass


class _SmallLimits(Limits):
    def enforce(self, name: str, amount: int, what: str, pointer: str = "") -> None:
        super().enforce(name, amount, what, pointer)
        if amount > _SMALL.get(name, amount):
            raise _NotSmall

    def enforce_output(self, values: int, operations: int) -> None:
        Limits(**vars(self)).enforce_output(values, operations)  # So that a refusal waits for no worker.
        super().enforce_output(values, operations)


class _RecentFits:
    """A finished job never changes, so its model and draws can be kept."""

    def __init__(self) -> None:
        self._fits: OrderedDict[str, tuple[Fit, int]] = OrderedDict()
        self._jobs: Jobs | None = None

    def get(self, source: Source, settings: Settings) -> "Fit":
        if source.id not in self._fits:
            from mixwell_worker.outputs import stored_fit

            self._jobs = self._jobs or Jobs(Store(settings))
            limits = _SmallLimits(**{name: getattr(settings, name) for name in Limits.model_fields})
            fit = stored_fit(self._jobs, source.id, limits)
            size = source.size_bytes + source.data_bytes
            self._fits[source.id] = replace(fit, draws=_in_memory(fit.draws)), size
            while len(self._fits) > _KEPT_FITS or sum(size for _, size in self._fits.values()) > _KEPT_BYTES:
                self._fits.popitem(last=False)
        self._fits.move_to_end(source.id)
        return self._fits[source.id][0]


def _in_memory(draws: Draws) -> Draws:
    names = (stream_name("posterior", chain) for chain in range(draws.layout.groups["posterior"].chains))
    streams = {name: [b"".join(draws.read(name))] for name in names}
    return Draws(draws.layout, streams.__getitem__)


_recent = _RecentFits()


def asked(
    source: Source, format: TableFormat, body: Body, data: Data, settings: Settings
) -> tuple[bytes | records.QuestionRequest, Data | None]:
    """The answer; or else the request for a worker, and its data."""
    request = _for_worker(body, format)
    rows = data if request.has_data else None
    if isinstance(body, PredictionRequest):
        _check_rows(body, data, settings)
    if source.size_bytes > _SMALL_JOB_BYTES or source.data_bytes > _SMALL_DATA_BYTES:
        return request, data
    try:
        fit = _recent.get(source, settings)
        # A Stan program is the user's own code, which only workers run.
        if isinstance(fit.spec.model, StanProgram) and isinstance(body, PredictionRequest | EffectsRequest):
            return request, data
        return fit.answer(request, rows, format), None
    # The API meets a fault of the store again, and knows what to answer.
    except (_NotSmall, records.StoreError, BlobMissing, LookupError, *STORE_FAULTS):
        return request, data


def for_batch(
    body: PredictionRequest, data: Data, settings: Settings
) -> tuple[records.QuestionRequest, Data]:
    if not body.has_data:
        raise refusal("Give the rows to predict as `data`, or name a `dataset`.", "/data")
    if body.draws:
        raise refusal("A batch gives no joint draws. Ask the job of each group for them.", "/draws")
    _check_rows(body, data, settings)
    return _for_worker(body, "json"), data


def _check_rows(body: PredictionRequest, data: Data, settings: Settings) -> None:
    check_size(min((column.shape[0] for column in data.values() if column.shape), default=1), body, settings)


def _for_worker(body: Body, format: TableFormat) -> records.QuestionRequest:
    shape = _REQUESTS[type(body)]
    options = {name: value for name, value in body if name in shape.model_fields}
    return shape(**options, format=format, has_data=getattr(body, "has_data", False))


_REQUESTS: dict[type[Body], type[records.QuestionRequest]] = {
    SummaryOptions: records.SummaryRequest,
    EvaluationRequest: records.EvaluateRequest,
    PredictionRequest: records.PredictRequest,
    EffectsRequest: records.EffectRequest,
}
