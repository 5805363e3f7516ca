"""The bodies of the calls on batches. Imports nothing numerical, so that clients can share it."""

from mixwell.schema.batches import OfGroup
from mixwell.schema.result import Documented
from mixwell_service.schemas import JobRequest, ProblemDocument, Work


class BatchRequest(JobRequest):
    """A job's request, for each group of rows. `time_limit_seconds` is each group's own."""

    by: str
    """The column whose values name the groups."""


class Counts(Documented):
    """Groups, by status."""

    queued: int
    running: int
    succeeded: int
    unconverged: int
    failed: int
    cancelled: int


class BatchLinks(Documented):
    """Paths on this service."""

    self: str
    summary: str
    groups: str


class Batch(Work):
    """One model, fitted to each group on its own.

    It ends with the worst of its groups' statuses, and whichever that is, each group keeps its own result.
    """

    by: str
    groups: int
    counts: Counts
    links: BatchLinks


class BatchPage(Documented):
    """Batches, newest first."""

    batches: list[Batch]
    next_cursor: str | None
    """Pass it as `cursor` for the next page; null on the last."""


class Group(OfGroup):
    error: ProblemDocument | None = None
    """Why it is `failed` or `cancelled`. Rows count from the group's first."""


class GroupPage(Documented):
    """A batch's groups, in the order of their labels."""

    groups: list[Group]
    next_cursor: str | None
    """Pass it as `cursor` for the next page; null on the last."""
