"""The tables that a batch gives, in which each row names its group. Imports nothing numerical."""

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


class BatchPredictions(Documented):
    outcome: str | None
    """Null if none of the rows' groups has a result."""
    predictions: list[GroupPrediction]
    """One for each row, in order."""
