"""The expected outcome averaged over a population, and its derivative."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mixwell.analysis.effects.population import Population
from mixwell.analysis.rows import row_ranges
from mixwell.data import Column, from_python
from mixwell.errors import InputError, Problem, pointer
from mixwell.model.interface import Model, Predictor
from mixwell.numerics.angles import uncut
from mixwell.numerics.arrays import Floats
from mixwell.schema.spec import Level

_STEP = 1e-5  # Of a derivative, relative to the column's sd or, if that is smaller, to the row's own value.
_STEP_TOLERANCE = 0.01  # A slope that changes by more when the step is doubled has met a jump.
_ROUNDING = 1e-6  # So much of a change over one sd of the column may be rounding error.
_LEAST_SCALE = 1e-3  # A row's value counts as at least this many sds, where it sets the step.
_PROBED_DRAWS = 4


@dataclass(frozen=True)
class Averager:
    """Averages the expected outcome over a population, with one column replaced."""

    model: Model
    values: Floats
    population: Population
    seed: int
    group_effects: bool = True
    outcome: str | None = None

    def predictor(self, column: Column) -> Predictor:
        # The same seed each time, so that a new group has the same effects at every value.
        data, rng = {**self.population.data, self.population.of: column}, np.random.default_rng(self.seed)
        return self.model.predictor(
            self.values, data, rng, group_effects=self.group_effects, outcome=self.outcome
        )

    def at(self, values: Sequence[Level], place: int) -> Predictor:
        """With every row at one of the values."""
        name = self.population.of
        column = from_python({name: list(values)})[name].take(np.full(self.population.rows, place))
        try:
            return self.predictor(replace(column, rows=None))
        except InputError as error:
            raise type(error)(*(_about_value(each, name, place) for each in error.problems)) from None

    def averages(self, predictor: Predictor, factors: Floats | float = 1.0) -> Floats:
        """Draws × groups × (the expectation, then each level's probability), with each row's own factor.

        The average of angles is their mean direction.
        """
        if not predictor.is_angle:
            return self._sums(predictor, partial(_expectations, predictor), factors)
        sums = self._sums(predictor, partial(_unit_vectors, predictor), factors, width=2)
        return uncut(np.arctan2(sums[:, :, 1:], sums[:, :, :1]))

    def changes(self, after: Predictor, before: Predictor, factors: Floats) -> Floats:
        """As `averages`, of each row's difference."""

        def differences(start: int, stop: int) -> Iterator[Floats]:
            ends = (_expectations(predictor, start, stop) for predictor in (after, before))
            return (difference(new, old, after.is_angle) for new, old in zip(*ends, strict=True))

        return self._sums(after, differences, factors)

    def _sums(
        self,
        predictor: Predictor,
        blocks: Callable[[int, int], Iterable[Floats]],
        factors: Floats | float,
        width: int = 1,
    ) -> Floats:
        """`blocks` gives `width` arrays for a range of rows, and then one for each level."""
        population, weights = self.population, self.population.weights * factors
        totals = np.zeros((len(self.values), len(population.labels), width + len(predictor.levels)))
        for start, stop in row_ranges(population.rows, len(self.values)):
            groups, places = np.unique(population.groups[start:stop], return_inverse=True)
            shares = np.where(places[:, None] == np.arange(len(groups)), weights[start:stop, None], 0)
            for k, block in enumerate(blocks(start, stop)):
                totals[:, groups, k] += block @ shares
        if predictor.is_nominal:
            totals[:, :, 0] = np.nan
        return totals


def _expectations(predictor: Predictor, start: int, stop: int) -> Iterator[Floats]:
    yield predictor.expected(start, stop)
    yield from predictor.probabilities(start, stop)


def _unit_vectors(predictor: Predictor, start: int, stop: int) -> tuple[Floats, Floats]:
    angles = predictor.expected(start, stop)
    return np.cos(angles), np.sin(angles)


def difference(after: Floats, before: Floats, is_angle: bool) -> Floats:
    """Of draws. Between angles it is the shorter way round."""
    return uncut(after - before) if is_angle else after - before


def _about_value(problem: Problem, name: str, place: int) -> Problem:
    if problem.column != name:
        return problem
    return Problem(detail=f"At `values[{place}]`: {problem.detail}", pointer=pointer("values", place))


def average_slopes(averager: Averager, values: Sequence[Level]) -> Floats | None:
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
    scale = _STEP_TOLERANCE * np.nanmax(np.abs(fine), initial=0) + _ROUNDING / _spread(population)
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
    h = step * np.where(x == 0, sd, np.clip(np.abs(x), _LEAST_SCALE * sd, sd))
    low, high = (np.maximum(x - h, least), np.minimum(x + h, most)) if least < most else (x - h, x + h)
    above, below = (averager.predictor(Column(population.of, end)) for end in (high, low))
    return averager.changes(above, below, 1 / (high - low))
