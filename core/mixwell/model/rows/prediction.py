"""The outcome of the training rows or of new ones.

Only what runs along the rows is computed anew. All else, such as `mean(x)`, keeps its training value.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import Node, fill
from mixwell.compiler.rewrite import window
from mixwell.data import Data
from mixwell.model.bound_distribution import BoundDistribution
from mixwell.model.checked import CheckedModel, Factor
from mixwell.model.places import located
from mixwell.model.quantities import columns_in
from mixwell.model.rows.independence import Rows
from mixwell.model.rows.new_rows import on_new_rows, outcome_distribution
from mixwell.model.tensors.axes import TensorAxis
from mixwell.model.tensors.tensor import Tensor
from mixwell.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Outcomes:
    """A `Predictor`."""

    outcome: str
    rows: int
    observed: Floats | None
    censoring: Floats | None
    """For training rows that are censored: -1 where the truth is below what was observed, 1 above, else 0."""
    draws: int
    bound: BoundDistribution
    given: Mapping[Node, Floats]

    @property
    def is_nominal(self) -> bool:
        # With two categories, the mean of the codes is the probability of the second.
        sizes = (arg.shape[-1] for domain, arg in self.bound.domains if domain.rank)
        return self.bound.distribution.support.nominal and max(sizes) > 2

    def draw(self, start: int, stop: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        block = TensorAxis(stop - start)
        args = tuple(
            Tensor(tuple(window(arg.columns, start, stop)), (block, *arg.axes[1:]))
            if arg.rank > domain.rank
            else arg
            for domain, arg in self.bound.domains
        )
        arrays = replace(self.bound, args=args).arrays(self.given)
        distribution, shape = self.bound.distribution, (self.draws, block.size)
        assert distribution.draw is not None
        with np.errstate(all="ignore"):
            expected = distribution.mean(*arrays) if distribution.mean else np.nan
            return distribution.draw(rng, shape, *arrays), np.broadcast_to(expected, shape).astype(float)


def predictor(model: CheckedModel, values: Floats, data: Data | None, rng: np.random.Generator) -> Outcomes:
    rows = Rows(model, "Prediction")
    factor = _predicted(rows, data)
    given = model.given(values)
    if data is not None:
        bound, given = on_new_rows(rows, factor, data, given, len(values), rng)
        return Outcomes(factor.name, bound.batch[0].size, None, None, len(values), bound, given)
    count, bound = rows.count, outcome_distribution(factor)
    with located(bound.place):
        bound = bound.over(Tensor((fill(0, count),), (TensorAxis(count),)))
    observed, censoring = _as_recorded(factor, count)
    return Outcomes(factor.name, count, observed, censoring, len(values), bound, given)


def _as_recorded(factor: Factor, count: int) -> tuple[Floats, Floats | None]:
    """The outcome and its `censoring`. An interval's middle stands for its row."""
    bound, observed = factor.distribution, np.broadcast_to(value_of(factor.value.tensor.node), count)
    assert bound
    recorded = bound.recorded(bound.args)
    if "left" not in recorded or any(arg.varies for arg in recorded.values()):
        return observed, None
    given = {name: np.broadcast_to(value_of(arg.node), count) for name, arg in recorded.items()}
    if "interval" in given:
        middle = (observed + given["upper"]) / 2
        middle = np.ceil(middle) if bound.distribution.support.whole else middle
        observed = np.where(given["interval"], middle, observed)
    return observed, given["right"] - given["left"]


def _predicted(rows: Rows, data: Data | None) -> Factor:
    """The only observation, or the only one whose outcome the new data lacks."""
    factors = list(rows.model.observations)
    if len(factors) > 1 and data is not None:
        factors = [
            factor for factor in factors if not set(columns_in([factor.value])) <= set(data)
        ] or factors
    if len(factors) > 1:
        reason = "it has several outcomes; send new rows that lack only the one to predict"
        raise rows.unsuitable(factors[1].place, reason)
    (factor,) = factors
    assert factor.distribution is not None
    if len(factor.distribution.batch) > 1 or factor.distribution.distribution.support.rank:
        raise rows.unsuitable(factor.place, "each row's outcome is a vector, and a prediction is one number")
    return factor
