"""The bodies of the HTTP API. Imports nothing numerical, so that clients can share it."""

import base64
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    WithJsonSchema,
    model_validator,
)

from mixwell.errors import Problem
from mixwell.schema.batches import Label
from mixwell.schema.questions import EffectOptions, EvaluationOptions, PredictionOptions
from mixwell.schema.result import Documented, Result
from mixwell.schema.result import Status as Status
from mixwell.schema.spec import FitSpec, Strict
from mixwell.schema.variables import Variable

# Typed `Any` so that pydantic does not walk the cells: `mixwell.data` reads them.
Table = Annotated[
    Any,
    WithJsonSchema(
        {
            "anyOf": [
                {"type": "object", "additionalProperties": True},
                {"type": "array", "items": {"type": "object", "additionalProperties": True}},
                {"type": "null"},
            ]
        }
    ),
]


def _signing_secret(secret: str) -> str:
    try:
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if not 24 <= len(key) <= 64:
        raise ValueError("a secret is `whsec_` followed by 24 to 64 random bytes in base64")
    return secret


class Webhook(Strict):
    """Where to POST a signed notice when the job ends."""

    url: HttpUrl
    secret: Annotated[str, AfterValidator(_signing_secret)] | None = None
    """A Standard Webhooks secret. Without it one is made, and shown in the job."""


def _url_as_webhook(webhook: Any) -> Any:
    return {"url": webhook} if isinstance(webhook, str) else webhook


class JobOptions(Strict):
    """The fields that do not decide the draws."""

    time_limit_seconds: float | None = Field(None, gt=0)
    """Running time, an hour by default, at which the job ends with the draws so far."""
    ttl_seconds: float | None = Field(None, gt=0, le=10**9)
    """How long to keep the job once it has ended. Without it, until it is deleted."""
    webhook: Annotated[
        Webhook | None, BeforeValidator(_url_as_webhook, json_schema_input_type=Webhook | HttpUrl | None)
    ] = None
    """Where to POST a signed notice when the job ends: a URL, or one with its secret."""
    metadata: dict[str, Any] = {}
    """Anything of yours, returned with the job and its webhook."""

    @model_validator(mode="before")
    @classmethod
    def _null_is_the_default(cls, fields: Any) -> Any:
        """Generated clients send null for what was not set."""
        if not isinstance(fields, dict):
            return fields
        known = {field.alias or name for name, field in cls.model_fields.items()}
        return {name: value for name, value in fields.items() if value is not None or name not in known}


def _model_may_be_inherited(schema: dict[str, Any]) -> None:
    if required := [name for name in schema.pop("required") if name != "model"]:
        schema["required"] = required


class JobRequest(JobOptions, FitSpec):
    """A model to fit. Only `model` is required, or `from`."""

    model_config = ConfigDict(json_schema_extra=_model_may_be_inherited)

    data: Table = None
    """Named scalars, vectors and matrices; or a list of row objects."""
    dataset: str | None = None
    """The id of a stored data set, in place of `data`."""
    repeats: str | None = Field(None, alias="from")
    """A job to repeat, with its data and seed. A field that is given replaces its own, or if null goes back
    to the default. So does each field of `sampler`."""


class ExtensionRequest(JobOptions):
    """How far a job's chains are to go on. Its other fields are inherited, except for its time limit."""

    draws: int | None = Field(None, ge=1, le=10**9)
    """For each chain, counting those that it has."""
    target_ess: float | None = Field(None, ge=1, le=10**9)
    """What every variable must reach. Without `draws`, sampling goes on until it has."""
    keep: list[str] | None = None


class ShownWebhook(Documented):
    url: str
    """Without any user, password or query."""


class RequestAsRun(FitSpec):
    """What a job was asked, with every default filled in."""

    model_config = ConfigDict(extra="ignore", validate_by_name=True, serialize_by_alias=True)

    time_limit_seconds: float
    ttl_seconds: float | None
    webhook: ShownWebhook | None
    metadata: dict[str, Any]
    dataset: str | None
    """The data set that it named, which may have been deleted since."""
    data_digest: str
    """The SHA-256 of its data as stored. It is a data set's `digest` if the data is the same."""
    mixwell_version: str
    """Of the worker that ran it."""
    repeats: str | None = Field(alias="from")
    extends: str | None
    """The job whose chains it continued."""
    batch: str | None


class _WithData(Strict):
    data: Table = None
    dataset: str | None = None
    """The id of a stored data set, in place of `data`."""
    _has_data: bool = False

    def model_post_init(self, _: Any) -> None:
        self._has_data = self.data is not None or self.dataset is not None

    @property
    def has_data(self) -> bool:
        """It outlasts `data`, which is let go once read. An empty table is not the fitted rows."""
        return self._has_data


class EvaluationRequest(EvaluationOptions, _WithData):
    """Expressions to evaluate in each draw."""

    data: Table = None
    """Inputs to replace, for a what-if. A single value stands for every row."""


class PredictionRequest(PredictionOptions, _WithData):
    """Rows to predict."""

    data: Table = None
    """The columns that the model reads, apart from its outcome. Without it, the fitted rows."""


class EffectsRequest(EffectOptions, _WithData):
    """A column to vary, and the rows to average over."""

    data: Table = None
    """The other columns that the model reads. Without it, the fitted rows."""


class ComparisonRequest(Strict):
    """Jobs to rank. They must explain the same observations."""

    jobs: list[str] = Field(min_length=2, max_length=100)
    by: Literal["loo", "evidence"] = "loo"
    """PSIS-LOO, or the marginal likelihood with Bayes factors."""
    refit: bool = False
    """For LOO: score the rows with a high Pareto k by fitting again without each."""


class ProblemDocument(Documented):
    """An error, as RFC 9457 describes."""

    type: str
    """Stable across releases, such as `urn:mixwell:invalid-input`."""
    title: str
    status: int
    detail: str
    errors: list[Problem] = []
    """Each thing to change, and where."""


class Progress(Documented):
    fraction: float
    """An estimate from 0 to 1."""
    phase: Literal["queued", "starts", "warmup", "sampling", "bagging", "done"]


class Delivery(Documented):
    """How the job's webhook stands."""

    state: Literal["pending", "delivered", "refused", "failed"]
    """`refused`: the destination is not public. `failed`: it answered 410, or every attempt was used."""
    attempts: int
    secret: str | None = None
    """The signing secret, if the service made it."""


class Links(Documented):
    """Paths on this service."""

    self: str
    events: str
    draws: str
    report: str
    """Opens in a browser. With API keys it carries a token that gives this report and nothing else."""


class Work(Documented):
    """What jobs and batches share."""

    id: str
    status: Status
    """Act on the draws only if this is `succeeded`."""
    progress: Progress
    created_at: datetime
    started_at: datetime | None = None
    ended_at: datetime | None = None
    expires_at: datetime | None = None
    size_bytes: int
    """What it holds in the store, with its data."""
    metadata: dict[str, Any] = {}
    webhook: Delivery | None = None
    error: ProblemDocument | None = None
    """Why it is `failed` or `cancelled`."""

    @property
    def ended(self) -> bool:
        return self.status not in ("queued", "running")


class JobOverview(Work):
    """A job without its result."""

    links: Links
    batch: str | None = None
    """The batch that it is part of."""
    group: Label | None = None
    """Which of that batch's groups it fits."""


class Job(JobOverview):
    """A fit, from submission to result."""

    result: Result | None = None
    """Present once the job is `succeeded` or `unconverged`."""


class JobPage(Documented):
    """Jobs, newest first."""

    jobs: list[JobOverview]
    next_cursor: str | None
    """Pass it as `cursor` for the next page; null on the last."""


class Deleted(Documented):
    deleted: int
    """How many jobs and batches were removed."""


class Pending(Documented):
    """An output that a worker has yet to finish."""

    status: Literal["queued", "running"]
    location: str
    """GET this until it answers 200."""


class Parameter(Documented):
    name: str
    shape: list[int]


class ModelCheck(Documented):
    """A model that would be accepted with this data."""

    parameters: list[Parameter]
    """Empty for a Stan program, whose shapes are known only once it runs."""
    variables: list[Variable]
    """Parameters and reported values, with their axes and labels."""
    dimension: int | None
    """The number of unconstrained coordinates."""
    model_text: str | None
    """What a formula becomes."""
    dropped_rows: list[int]
    expected_bytes: int
    """Roughly what the draws would take in the store."""


class Health(Documented):
    status: Literal["ok"] = "ok"
