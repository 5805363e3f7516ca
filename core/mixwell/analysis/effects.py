"""What a column does to the expected outcome: average predictions, contrasts and slopes.

Each row is given each value in turn, and the expected outcomes are averaged within each draw. See
Arel-Bundock, Greifer and Heiss (2024), "How to interpret statistical models using marginaleffects for R and
Python".
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixwell.analysis.population import Population, default_values, population_of
from mixwell.analysis.rows import row_ranges
from mixwell.analysis.selection import predictive_draws
from mixwell.analysis.spreads import chosen_draws, headers
from mixwell.analysis.summary import summary_rows
from mixwell.data import Column, Data, from_python
from mixwell.errors import InputError, Problem, pointer, refusal
from mixwell.model.interface import Model, Predictor
from mixwell.numerics.arrays import Floats, Ints
from mixwell.schema.limits import Limits
from mixwell.schema.questions import Average, EffectOptions
from mixwell.schema.spec import Level
from mixwell.storage.draws import Draws

_OPERATIONS = 4  # What a row's expected outcome costs in one draw, as a count of sums.
_BINDING_OPERATIONS = 100_000  # And what binding the model to new rows does.
_STEP = 1e-5  # Of a derivative, relative to the column's sd or, if that is smaller, to the row's own value.
_STEP_TOLERANCE = 0.01  # A slope that changes by more when the step is doubled has met a jump.
_PROBED_DRAWS = 4


@dataclass(frozen=True)
class Averager:
    """Averages the expected outcome over a population, with one column replaced."""

    model: Model
    values: Floats
    population: Population
    seed: int
    group_effects: bool = True

    def predictor(self, column: Column) -> Predictor:
        # The same seed each time, so that a new group has the same effects at every value.
        data, rng = {**self.population.data, self.population.of: column}, np.random.default_rng(self.seed)
        return self.model.predictor(self.values, data, rng, group_effects=self.group_effects)

    def at(self, values: Sequence[Level], place: int) -> Predictor:
        """With every row at one of the values."""
        name = self.population.of
        column = from_python({name: list(values)})[name].take(np.full(self.population.rows, place))
        try:
            return self.predictor(replace(column, rows=None))
        except InputError as error:
            raise type(error)(*(_about_value(each, name, place) for each in error.problems)) from None

    def sums(self, predictor: Predictor, factors: Floats | float = 1.0) -> Floats:
        """Draws × groups × (the expectation, then each level's probability), with each row's own factor."""
        population, weights = self.population, self.population.weights * factors
        totals = np.zeros((len(self.values), len(population.labels), 1 + len(predictor.levels)))
        for start, stop in row_ranges(population.rows, len(self.values)):
            groups, places = np.unique(population.groups[start:stop], return_inverse=True)
            shares = np.where(places[:, None] == np.arange(len(groups)), weights[start:stop, None], 0)
            blocks = (predictor.expected(start, stop), *predictor.probabilities(start, stop))
            for k, block in enumerate(blocks):
                totals[:, groups, k] += block @ shares
        if predictor.is_nominal:
            totals[:, :, 0] = np.nan
        return totals


def effects(
    model: Model, draws: Draws, data: Data | None, options: EffectOptions, seed: int, limits: Limits
) -> dict[str, Any]:
    """The fields of an `Effects`, over the rows of `data` or, with None, the fitted ones."""
    population = population_of(model, data, options.of, options.by, options.weights)
    values = options.values or default_values(population.fitted, population.is_number)
    chains = predictive_draws(draws, options.draws)
    posterior = chains.reshape(-1, chains.shape[2])
    averager = Averager(model, posterior, population.without(options.of), seed, options.group_effects)
    first = averager.at(values, 0)
    _check_size(averager, population, len(values), len(first.levels), options, limits)
    describer = _Describer(
        options, len(chains), chosen_draws(options.draws, len(posterior), seed), list(first.levels)
    )
    reference, predictions, contrasts = averager.sums(first), [], []
    if not first.levels and np.isnan(reference).all():
        raise refusal(
            f"`{first.outcome}` has no expected value under this model. Ask for predictions' medians."
        )
    for place, value in enumerate(values):
        sums = averager.sums(averager.at(values, place)) if place else reference
        predictions.append(describer.rows(sums, population.labels, {"value": value}, signed=False))
        if place:
            labels = {"value": value, "reference": values[0]}
            contrasts.append(describer.rows(sums - reference, population.labels, labels))
    answer: dict[str, Any] = {
        "outcome": first.outcome,
        "of": options.of,
        "values": values,
        "predictions": [row for group in zip(*predictions, strict=True) for row in group],
        "contrasts": [row for group in zip(*contrasts, strict=True) for row in group],
        "slope": None,
    }
    if (slopes := _slopes(replace(averager, population=population), values)) is not None:
        overall = np.einsum("dgk,g->dk", slopes, population.shares)[:, None]
        (answer["slope"],) = describer.rows(overall, [{}], {})
        if options.by:
            answer["slopes"] = describer.rows(slopes, population.labels, {})
    return answer


def _about_value(problem: Problem, name: str, place: int) -> Problem:
    if problem.column != name:
        return problem
    return Problem(detail=f"At `values[{place}]`: {problem.detail}", pointer=pointer("values", place))


def _check_size(
    averager: Averager, whole: Population, values: int, levels: int, options: EffectOptions, limits: Limits
) -> None:
    cells, draws = 2 * values * len(whole.labels) * (1 + levels), len(averager.values)
    slope_rows = 2 * whole.rows * (1 if whole.of in whole.data else values) * whole.is_number
    rows = (values * averager.population.rows + slope_rows) * (1 + levels)
    operations = draws * (rows + 2 * cells) * _OPERATIONS + values * _BINDING_OPERATIONS
    limits.enforce_output(cells * (len(headers(options)) + (options.draws or 0)), operations)
    held = draws * len(whole.labels) * (1 + levels)
    limits.enforce("max_array_elements", held, "The number of draws of the groups' averages", "/by")


def _slopes(averager: Averager, values: Sequence[Level]) -> Floats | None:
    """At each row's own value or, without one, at each of `values`. None if there is no derivative."""
    population = averager.population
    if not population.is_number:
        return None
    if population.of in population.data:
        places = [np.broadcast_to(population.data[population.of].numbers(), population.rows)]
    else:
        numbers = from_python({"values": list(values)})["values"].numbers()
        places = [np.full(population.rows, number) for number in numbers]
    probe = replace(averager, values=averager.values[:_PROBED_DRAWS])
    try:
        fine, coarse = (sum(_derivative(probe, x, step) for x in places) for step in (_STEP, 2 * _STEP))
    except InputError:  # A count of trials, or an index, has no values between the whole ones.
        return None
    scale = _STEP_TOLERANCE * np.nanmax(np.abs(fine), initial=0) + 1e-6 / _spread(population)
    if (np.abs(fine - coarse) > scale).any() or not np.nan_to_num(fine).any():
        return None
    return np.asarray(sum(_derivative(averager, x, _STEP) for x in places) / len(places))


def _spread(population: Population) -> float:
    return float(population.fitted.numbers().std()) or 1.0


def _derivative(averager: Averager, x: Floats, step: float) -> Floats:
    """By central differences, which turn one-sided at the ends of the range, where a model may end too."""
    population, sd = averager.population, _spread(averager.population)
    fitted = population.fitted.numbers()
    least, most = min(x.min(), fitted.min()), max(x.max(), fitted.max())
    h = step * np.where(x == 0, sd, np.clip(np.abs(x), 1e-3 * sd, sd))
    low, high = (np.maximum(x - h, least), np.minimum(x + h, most)) if least < most else (x - h, x + h)
    above, below = (
        averager.sums(averager.predictor(Column(population.of, end)), 1 / (high - low)) for end in (high, low)
    )
    return above - below


@dataclass(frozen=True)
class _Describer:
    options: EffectOptions
    chains: int
    chosen: Ints
    levels: list[str]

    def rows(
        self, sums: Floats, groups: Sequence[Mapping[str, Level]], labels: dict[str, Any], signed: bool = True
    ) -> list[dict[str, Any]]:
        """An `Effect` for each group."""
        flat = sums.reshape(len(sums), -1)
        rows = summary_rows([""] * flat.shape[1], flat.reshape(self.chains, -1, flat.shape[1]), self.options)
        averages = [{key: row[key] for key in Average.model_fields if key in row} for row in rows]
        for average, draws in zip(averages, flat.T, strict=True):
            if signed and not np.isnan(draws).any():
                average["probability_positive"] = float((draws > 0).mean())
            if self.options.draws:
                average["draws"] = draws[self.chosen]
        found, width = [], sums.shape[2]
        for k, group in enumerate(groups):
            own, *others = averages[k * width : (k + 1) * width]
            by_level = dict(zip(self.levels, others, strict=True))
            found.append(labels | ({"by": group} if group else {}) | own)
            if by_level and not signed:
                found[-1]["probabilities"] = {level: each["mean"] for level, each in by_level.items()}
            if by_level:
                found[-1]["levels"] = by_level
        return found
