"""The bodies of the calls on data sets. Imports nothing numerical, so that clients can share it."""

from datetime import datetime
from typing import Any

from pydantic import ConfigDict, Field

from mixwell.schema.result import Documented
from mixwell.schema.spec import Strict
from mixwell_service.schemas import Table


class DatasetRequest(Strict):
    """Data to store, for jobs, batches and predictions to name."""

    data: Table
    """Named scalars, vectors and matrices; or a list of row objects."""
    base: str | None = Field(None, alias="from")
    """A data set whose rows go before these. It stays as it is, and its rows are not stored again."""
    ttl_seconds: float | None = Field(None, gt=0, le=10**9)
    """How long to keep it. Without this, until it is deleted."""
    metadata: dict[str, Any] | None = None
    """Anything of yours, returned with the data set."""


class Dataset(Documented):
    """Stored data, which never changes."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    id: str
    rows: int
    """The length of its longest column."""
    columns: list[str]
    digest: str
    """Equal for equal data, however it was sent."""
    base: str | None = Field(None, alias="from")
    """The data set whose rows it continues, which may since have been deleted."""
    created_at: datetime
    expires_at: datetime | None = None
    size_bytes: int
    """What it holds in the store, without the rows of `from`."""
    metadata: dict[str, Any] = {}


class DatasetPage(Documented):
    """Data sets, newest first."""

    datasets: list[Dataset]
    next_cursor: str | None
    """Pass it as `cursor` for the next page; null on the last."""
