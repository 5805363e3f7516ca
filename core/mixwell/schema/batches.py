"""The tables that a batch gives, in which each row names its group. Imports nothing numerical."""

from pydantic import Field

from mixwell.schema.questions import Prediction
from mixwell.schema.result import Documented, Status, SummaryRow

Label = str | int | float


class OfGroup(Documented):
    group: Label
    """Its value of `by`: a number if all groups' are numbers."""
    status: Status
    """That of the group's fit. Act on its figures only if this is `succeeded`."""
    job: str | None
    """The id of the group's job. Null until its turn is near, and if the batch was cancelled before that."""


class GroupSummaryRow(SummaryRow, OfGroup):
    """One scalar of one group. A group with no result has one row, whose name and figures are null."""

    name: str | None  # type: ignore[assignment]


class BatchSummary(Documented):
    rows: list[GroupSummaryRow]
    """By group, in the order of their labels."""


class GroupPrediction(Prediction, OfGroup):
    """The figures are null if the row's group has no result."""

    levels: dict[str, float] | None = Field(None, exclude_if=lambda levels: levels is None)
    """Of a categorical or ordinal outcome: the number that stands for each level in this row's figures.
    Groups that have different levels number them differently."""


class BatchPredictions(Documented):
    outcome: str | None
    """Null if none of the rows' groups has a result."""
    predictions: list[GroupPrediction]
    """One for each row, in order."""
