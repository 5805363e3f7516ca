"""What the store keeps and gives back. Times are milliseconds by Redis's clock."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, Json, TypeAdapter

from mixwell.errors import Problem
from mixwell.schema.batches import Label
from mixwell.schema.outputs import ExportFormat, ExportGroup, KFoldOptions, PlotFormat, PlotKind
from mixwell.schema.questions import (
    EffectOptions,
    EvaluationOptions,
    PredictionOptions,
    SummaryOptions,
    TableFormat,
)
from mixwell.schema.result import Status as Status
from mixwell.schema.spec import FitSpec

FORMAT = 2
"""Raised whenever an older release could misread what this one writes."""

PROBLEMS = TypeAdapter(list[Problem])

Kind = Literal["fit", "output", "batch", "dataset"]
Phase = Literal["queued", "starts", "warmup", "sampling", "bagging"]
Stop = Literal["time-limit", "store-full"]
Failure = Literal[
    "invalid-input",
    "limit-exceeded",
    "sampling-failed",
    "out-of-memory",
    "crashed",
    "cancelled",
    "internal",
    Stop,
]
DeliveryState = Literal["pending", "delivered", "refused", "failed"]


Reason = Literal[
    "idempotency-key-reused",
    "not-found",
    "queue-full",
    "store-full",
    "newer-format",
    "not-open",
    "outcome-unknown",
]


def key(*parts: str) -> str:
    return ":".join(("mixwell", *parts))


class StoreError(Exception):
    """The store declined an operation and changed nothing, unless the reason is `outcome-unknown`.

    `limit` names the limit that was in the way.
    """

    def __init__(self, reason: Reason, limit: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.limit = reason, limit


class DeliveryRecord(BaseModel):
    state: DeliveryState = "pending"
    attempts: int = 0


class PerGroup(BaseModel):
    """The room that each of a batch's groups is expected to take."""

    record_bytes: int
    draws_bytes: int
    redis_bytes: int
    bytes: int
    """In all."""


class NewJob(BaseModel):
    """What is fixed when a job is accepted.

    An output is a job too, which no list shows. So are a batch, and a data set, which ends as it begins.
    """

    id: str
    kind: Kind
    owner: str
    fingerprint: str
    time_limit: float
    ttl: int | None = None
    idempotency_key: str | None = None
    report_token: str | None = None
    sources: list[str] | None = None
    """The jobs that an output is made from, and is deleted with."""
    webhook: DeliveryRecord | None = None
    reserved_bytes: int = 0
    share: float = 1
    """The part that its owner may take of the room that other owners leave."""
    reserved_redis: int | None = None
    by: str | None = None
    groups: int | None = None
    per_group: PerGroup | None = None
    dataset: str | None = None
    repeats: str | None = None
    """The job that it named in `from`."""
    extends: str | None = None
    """The job whose streams it starts with."""


class JobState(NewJob):
    format: int
    status: Status
    phase: Phase
    fraction: float
    number: int = 0
    """Its sequence number among its owner's jobs, which is the cursor of a list."""
    created: int
    started: int | None = None
    ended: int | None = None
    expires: int | None = None
    failure: Failure | None = None
    data: str
    """The digest under which its data is stored."""
    data_bytes: int
    size_bytes: int
    stream_bytes: int = Field(0, exclude=True)
    release: str | None = None
    """The fingerprint of the code that last worked on it."""
    version: str | None = None
    inherits: bool = False
    """Whether it has the streams of the job that it extends, which it loses if it starts over."""
    batch: str | None = None
    group: Json[Label] | None = None
    counts: dict[Status, int] = {}
    made: int = 0
    """How many of a batch's groups have a job."""
    ended_bytes: int = 0
    """What those of them that have ended hold."""

    @property
    def has_result(self) -> bool:
        return self.status in ("succeeded", "unconverged")


class Notification(BaseModel):
    """A job's metadata and webhook target. Stored apart from its request, which lists need not load."""

    metadata: dict[str, Any] = {}
    url: str | None = None
    secret: str | None = None
    secret_is_ours: bool = False


class StoredJob(BaseModel):
    state: JobState
    notification: Notification
    problems: list[Problem]


class Lease(BaseModel):
    """One process's right to commit one unit. `token` is the fencing token, new for each lease."""

    holder: str
    job: str
    unit: str
    token: int
    blob: str
    """The name under which its commit may write a blob."""
    stop: Stop | None = None
    """Set if this unit is to end the job with the draws so far."""


class LeaseStatus(Lease):
    """A lease as a heartbeat reports it. `lost` is when it was revoked."""

    age: int
    lost: int | None = None
    stopping: bool = False
    stream_bytes: int = 0


class StoreStats(BaseModel):
    statuses: dict[str, int]
    totals: dict[str, int]
    processes: int
    busy_processes: int
    used_bytes: int
    limit_bytes: int
    redis_bytes: int
    pending_webhooks: int


class DatasetRecord(BaseModel):
    """Stands where a job's request does."""

    shapes: dict[str, tuple[int, ...]]
    base: str | None = None
    """The data set whose rows it continues."""
    base_bytes: int = 0


class LooRequest(BaseModel):
    kind: Literal["loo"] = "loo"
    pointwise: bool
    refit: bool = False


class KFoldRequest(BaseModel):
    kind: Literal["kfold"] = "kfold"
    options: KFoldOptions


class CompareRequest(BaseModel):
    kind: Literal["comparison"] = "comparison"
    by: Literal["loo", "evidence"] = "loo"
    refit: bool = False


class EvidenceRequest(BaseModel):
    kind: Literal["evidence"] = "evidence"


class _Question(BaseModel):
    format: TableFormat = "json"
    has_data: bool = True
    """False if it is about the fitted rows."""


class SummaryRequest(SummaryOptions, _Question):
    kind: Literal["summary"] = "summary"


class EvaluateRequest(EvaluationOptions, _Question):
    kind: Literal["evaluation"] = "evaluation"


class PredictRequest(PredictionOptions, _Question):
    kind: Literal["predictions"] = "predictions"


class EffectRequest(EffectOptions, _Question):
    kind: Literal["effects"] = "effects"


QuestionRequest = SummaryRequest | EvaluateRequest | PredictRequest | EffectRequest


class PlotRequest(BaseModel):
    kind: Literal["plot"] = "plot"
    plot: PlotKind
    format: PlotFormat
    variables: list[str] | None
    against: str | None
    of: str | None = None
    by: str | None = None


class ReportRequest(BaseModel):
    kind: Literal["report"] = "report"


class ExportRequest(BaseModel):
    """Which draws, in what form. A worker makes the export only if it needs the model."""

    kind: Literal["export"] = "export"
    format: ExportFormat
    group: ExportGroup
    variables: list[str] | None
    chains: list[int] | None
    thin: int
    log_likelihood: bool = True
    posterior_predictive: bool = False


OutputRequest = Annotated[
    LooRequest
    | KFoldRequest
    | EvidenceRequest
    | CompareRequest
    | QuestionRequest
    | PlotRequest
    | ReportRequest
    | ExportRequest,
    Field(discriminator="kind"),
]
StoredRequest = FitSpec | DatasetRecord | OutputRequest
