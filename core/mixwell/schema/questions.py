"""The questions that come after a fit, and their answers. Imports nothing numerical.

HTTP, the client and `Fit` all take these options.
"""

import math
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints, WithJsonSchema

from mixwell.schema.result import Documented, Figure, SummaryRow
from mixwell.schema.spec import SEED_LIMIT, Level, Strict

TableFormat = Literal["json", "csv", "parquet"]

MAX_QUANTILES = 200
MAX_EXPRESSIONS = 200
MAX_EFFECT_VALUES = 1000
MAX_EFFECT_GROUPS = 1000
_MAX_LEVEL_LENGTH = 40


def _as_written(level: Any) -> str:
    """A quantile's level stays text, since the answer is keyed by it."""
    text = str(level).strip()
    try:
        number = float(text) if len(text) <= _MAX_LEVEL_LENGTH else math.nan
    except ValueError:
        number = math.nan
    if not 0 <= number <= 1:
        raise ValueError("a quantile's level is a number from 0 to 1, such as 0.025")
    return text


def _plain(value: Any) -> Any:
    """NumPy's arrays and numbers as Python's, and a date as JSON has it."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return value.isoformat() if hasattr(value, "isoformat") else value


def _listed(value: Any) -> Any:
    """One value stands for a list of one."""
    value = _plain(value)
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return [value] if isinstance(value, str | int | float) else value


def _count(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give the number of draws, such as 1000")
    return value


def _optional() -> Any:
    """A field that is left out of an answer unless it was asked for."""
    return Field(None, exclude_if=lambda value: value is None)


QuantileLevel = Annotated[
    str, BeforeValidator(_as_written), WithJsonSchema({"type": "number", "minimum": 0, "maximum": 1})
]
Numbers = list[float | None]


class IntervalOptions(Strict):
    quantiles: Annotated[list[QuantileLevel], BeforeValidator(_listed)] = Field([], max_length=MAX_QUANTILES)
    """Levels from 0 to 1. Each estimate gains `quantiles`, keyed by the level as it was written."""
    hdi: float | None = Field(None, gt=0, lt=1)
    """Each estimate gains `hdi`: the shortest interval that holds this share of the draws."""


class SummaryOptions(IntervalOptions):
    variables: Annotated[list[str] | None, BeforeValidator(_listed)] = None


class DrawOptions(IntervalOptions):
    draws: Annotated[int | None, BeforeValidator(_count)] = Field(None, ge=1)
    """Also give this many joint draws, chosen at random from those that the job kept."""
    seed: int | None = Field(None, ge=0, lt=SEED_LIMIT)
    """The job's own by default."""


class EvaluationOptions(DrawOptions):
    expressions: dict[Annotated[str, StringConstraints(min_length=1, max_length=200)], str] = Field(
        min_length=1, max_length=MAX_EXPRESSIONS
    )
    """By name. Each is in the model language, and may use the names of those before it."""


class PredictionOptions(DrawOptions):
    group_effects: bool = True
    """If false, predict for the typical group. No group column is then needed."""
    outcome: str | None = Field(None, max_length=1000)
    """Which of several outcomes to predict, or which of a Stan program's generated quantities."""


class EffectOptions(PredictionOptions):
    of: str
    """The column to vary."""
    values: Annotated[list[Level] | None, BeforeValidator(_listed)] = Field(
        None, min_length=1, max_length=MAX_EFFECT_VALUES
    )
    """By default its labels, or numbers that span its range in the fitted rows."""
    by: Annotated[list[str], BeforeValidator(_listed)] = Field([], max_length=8)
    """Average apart over the rows of each combination of these columns."""
    weights: Annotated[
        Any, WithJsonSchema({"type": ["array", "string", "null"], "items": {"type": "number"}})
    ] = None
    """A number for each row, or the name of a column that holds them."""


Question = SummaryOptions | EvaluationOptions | PredictionOptions | EffectOptions


class Intervals(Documented):
    quantiles: dict[str, Figure] | None = _optional()
    """If asked for, by the level as it was written."""
    hdi: Annotated[list[Figure], Field(min_length=2, max_length=2)] | None = _optional()
    """If asked for, the ends of the highest-density interval."""


class PosteriorRow(Intervals, SummaryRow):
    """A row of the summary, with any intervals that were asked for."""


class Evaluation(Documented):
    summary: list[PosteriorRow]
    """A row for each expression, or for each of its elements. The mean of a comparison is its probability."""
    draws: dict[str, list[Any]] | None = _optional()
    """If asked for, each expression's draws and then its own axes. Joint across expressions."""


class _Figures(Documented):
    mean: Figure
    sd: Figure
    q5: Figure
    q50: Figure
    q95: Figure


class Spread(Intervals, _Figures):
    pass


class Prediction(Spread):
    """One row's outcome, with the noise of a new observation. Null for unordered categories."""

    row: int | None = _optional()
    """Its number in the data as sent, from 0. Fitted rows that were dropped leave gaps."""
    name: str | None = _optional()
    """For a Stan job: the element of a generated quantity that this is."""
    expected: Spread
    """The outcome's expectation, whose spread is only our uncertainty about the parameters."""
    probabilities: dict[str, Figure] | None = _optional()
    """Of each level of a categorical or ordinal outcome."""


class Predictions(Documented):
    outcome: str
    levels: dict[str, float] | None = _optional()
    """Of a categorical or ordinal outcome: the number that stands for each level in figures and draws."""
    draws: int | list[Numbers]
    """If `draws` were asked for, those of the outcome: draws × rows. If not, how many lie behind each row."""
    expected_draws: list[Numbers] | None = _optional()
    """The outcome's expectation in the same draws."""
    predictions: list[Prediction]
    """One for each row, in order."""


class Average(Spread):
    """An average over rows, or a difference or slope of one."""

    mcse_mean: Figure
    probability_positive: Figure = _optional()
    """Of a contrast or a slope."""
    draws: Numbers | None = _optional()
    """If asked for. Joint across the whole answer."""


class Effect(Average):
    """Of the expected outcome. Its figures are null for unordered categories: see `levels`."""

    value: Level | None = _optional()
    reference: Level | None = _optional()
    """Of a contrast: the value whose prediction is subtracted."""
    by: dict[str, Level] | None = _optional()
    """The group of rows that it averages over."""
    probabilities: dict[str, Figure] | None = _optional()
    """Of a prediction for a categorical or ordinal outcome: the probability of each level."""
    levels: dict[str, Average] | None = _optional()
    """For such an outcome, the same estimate for the probability of each level."""


class Effects(Documented):
    outcome: str
    of: str
    values: list[Level]
    predictions: list[Effect]
    """For each group of `by` in turn, the expected outcome at each value."""
    contrasts: list[Effect]
    """Each of those after the group's first, less the first."""
    slope: Effect | None
    """The change in the expected outcome for a unit of `of`, averaged over all rows. Null for labels, and
    where the outcome moves in steps."""
    slopes: list[Effect] | None = _optional()
    """With `by`, the slope in each group."""
