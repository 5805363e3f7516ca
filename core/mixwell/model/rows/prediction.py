"""The outcome of the training rows or of new ones.

Only what runs along the rows is computed anew. All else, such as `mean(x)`, keeps its training value.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixwell.compiler.evaluate import evaluate, value_of
from mixwell.compiler.graph import Node, fill
from mixwell.compiler.rewrite import window
from mixwell.data import Data
from mixwell.errors import refusal, suggestion
from mixwell.model.bound_distribution import BoundDistribution
from mixwell.model.checked import CheckedModel, Factor
from mixwell.model.places import located
from mixwell.model.quantities import columns_in
from mixwell.model.rows.independence import Rows
from mixwell.model.rows.levels import levels_of, log_probabilities
from mixwell.model.rows.new_rows import on_new_rows, outcome_distribution
from mixwell.model.rows.typical import centre, group_sites, with_any_group
from mixwell.model.tensors.axes import TensorAxis
from mixwell.model.tensors.tensor import Tensor
from mixwell.numerics.angles import mean_direction, wrapped
from mixwell.numerics.arrays import Floats

_BLOCK_ROWS = 256


@dataclass(frozen=True, eq=False)
class GraphPredictor:
    """The `Predictor` of a checked model."""

    outcome: str
    rows: int
    observed: Floats | None
    censoring: Floats | None
    """For training rows that are censored: -1 where the truth is below what was observed, 1 above, else 0."""
    draws: int
    bound: BoundDistribution
    given: Mapping[Node, Floats]
    labels: Sequence[str] = ()
    """Of its levels, if the model has numbers in their place."""
    names: Sequence[str] = ()
    upper_ends: Floats | None = None
    weights: Floats | None = None

    @property
    def is_nominal(self) -> bool:
        # With two categories, the mean of the codes is the probability of the second.
        sizes = (arg.shape[-1] for domain, arg in self.bound.domains if domain.rank)
        return self.bound.distribution.support.nominal and max(sizes) > 2

    @property
    def is_angle(self) -> bool:
        return self.bound.distribution.support.circular

    @cached_property
    def levels(self) -> Mapping[str, float]:
        return levels_of(self._block(0, 1), self.labels)

    @cached_property
    def trials(self) -> Floats | None:
        """Of each row, if the outcome counts successes."""
        trials = dict(zip(self.bound.distribution.arguments, self.bound.args, strict=True)).get("trials")
        return None if trials is None or trials.varies else np.broadcast_to(trials.array(), self.rows)

    def draw(self, start: int, stop: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        arrays, draw = self._block(start, stop).arrays(self.given), self.bound.distribution.draw
        assert draw is not None
        with np.errstate(all="ignore"):
            drawn = draw(rng, (self.draws, stop - start), *arrays)
        return self._uncut(drawn, arrays), self._mean(arrays, stop - start)

    def expected(self, start: int, stop: int) -> Floats:
        return self._mean(self._block(start, stop).arrays(self.given), stop - start)

    def probabilities(self, start: int, stop: int) -> Iterator[Floats]:
        if self.levels:
            block = self._block(start, stop)
            lines = [line for arg in block.args for line in arg.lines if line.varies]
            given = {**self.given, **dict(zip(lines, evaluate(lines, self.given), strict=True))}
            for node in log_probabilities(block, list(self.levels.values())):
                yield np.broadcast_to(np.exp(value_of(node, given)), (self.draws, stop - start))

    def _block(self, start: int, stop: int) -> BoundDistribution:
        block = TensorAxis(stop - start)
        args = tuple(
            Tensor(tuple(window(arg.columns, start, stop)), (block, *arg.axes[1:]))
            if arg.rank > domain.rank
            else arg
            for domain, arg in self.bound.domains
        )
        return replace(self.bound, args=args, batch=(block,))

    def _mean(self, arrays: list[Floats], rows: int) -> Floats:
        mean = self.bound.distribution.mean
        with np.errstate(all="ignore"):
            means = np.broadcast_to(mean(*arrays) if mean else np.nan, (self.draws, rows)).astype(float)
        return self._uncut(means, arrays)

    def _uncut(self, values: Floats, arrays: list[Floats]) -> Floats:
        """Angles within half a turn of their row's mean direction, so that they can be averaged."""
        if not self.is_angle:
            return values
        distribution = self.bound.distribution
        means = np.broadcast_to(distribution.mean(*arrays), values.shape) if distribution.mean else values
        return wrapped(values, mean_direction(means))


def predictor(
    model: CheckedModel,
    values: Floats,
    data: Data | None,
    rng: np.random.Generator,
    group_effects: bool = True,
) -> GraphPredictor:
    rows = Rows(model, "Prediction" if group_effects else "Prediction for the typical group")
    factor = predicted_factor(rows, data)
    given, typical = model.given(values), [] if group_effects else group_sites(rows)
    for site in typical:
        given |= site.given(centre(rows, site, len(values), given))
    if data is not None:
        if typical:
            data = with_any_group(rows, outcome_distribution(factor).sources, typical, data, given)
        bound, given = on_new_rows(rows, factor, data, given, len(values), rng, typical)
        return GraphPredictor(factor.name, bound.batch[0].size, None, None, len(values), bound, given)
    count, bound = rows.count, outcome_distribution(factor)
    with located(bound.place):
        bound = bound.over(Tensor((fill(0, count),), (TensorAxis(count),)))
    observed = np.broadcast_to(value_of(factor.value.tensor.node), count)
    outcomes = GraphPredictor(factor.name, count, observed, None, len(values), bound, given)
    if outcomes.is_angle:
        # Observed angles are compared with their replicates, so they must lie in the same turn.
        blocks = (outcomes.draw(at, min(at + _BLOCK_ROWS, count), rng) for at in range(0, count, _BLOCK_ROWS))
        centres = [mean_direction(np.where(np.isnan(means), drawn, means)) for drawn, means in blocks]
        outcomes = replace(outcomes, observed=wrapped(observed, np.concatenate(centres)))
    return _as_recorded(outcomes, factor)


def _as_recorded(outcomes: GraphPredictor, factor: Factor) -> GraphPredictor:
    """With the training rows' censoring and weights."""
    assert factor.distribution
    recorded = factor.distribution.recorded(factor.distribution.args)
    if any(arg.varies for arg in recorded.values()):
        return outcomes
    given = {name: np.broadcast_to(value_of(arg.node), outcomes.rows) for name, arg in recorded.items()}
    return replace(
        outcomes,
        censoring=given["right"] + given.get("interval", 0) - given["left"] if "left" in given else None,
        upper_ends=np.where(given["interval"], given["upper"], np.inf) if "interval" in given else None,
        weights=given.get("weights"),
    )


def of_one_outcome(model: CheckedModel, outcome: str) -> CheckedModel:
    """Without the other observations, whose rows need then not be the same."""
    named = {factor.name: factor for factor in model.observations}
    if outcome not in named:
        raise refusal(f"The model has no outcome `{outcome}`.{suggestion(outcome, named)}", "/outcome")
    others = set(model.observations) - {named[outcome]}
    return replace(model, parts=tuple(part for part in model.parts if part not in others))


def predicted_factor(rows: Rows, data: Data | None) -> Factor:
    """The only observation, or the only one whose outcome the new data lacks."""
    factors = list(rows.model.observations)
    if len(factors) > 1 and data is not None:
        factors = [
            factor for factor in factors if not set(columns_in([factor.value])) <= set(data)
        ] or factors
    if len(factors) > 1:
        reason = "it has several outcomes; name one as `outcome`, or send new rows that lack only that one"
        raise rows.unsuitable(factors[1].place, reason)
    (factor,) = factors
    assert factor.distribution is not None
    if len(factor.distribution.batch) > 1 or factor.distribution.distribution.support.rank:
        raise rows.unsuitable(factor.place, "each row's outcome is a vector, and a prediction is one number")
    return factor
