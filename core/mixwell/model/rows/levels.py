"""The levels of a categorical or ordinal outcome, and the probability of each."""

from collections.abc import Sequence

import numpy as np

from mixwell.compiler.evaluate import evaluate
from mixwell.compiler.graph import Node, fill
from mixwell.data.spelling import label_of
from mixwell.model.bound_distribution import BoundDistribution
from mixwell.model.tensors.tensor import Tensor


def levels_of(bound: BoundDistribution, labels: Sequence[str]) -> dict[str, float]:
    """The number that stands for each level, by its label. Empty for an outcome that has no levels.

    `labels` are those of a formula, if it has any. Else each number is its own label.
    """
    numbers = _numbers(bound) or [float(rank) for rank in range(len(labels))]
    return dict(zip(labels if len(labels) == len(numbers) else map(label_of, numbers), numbers, strict=True))


def log_probabilities(bound: BoundDistribution, numbers: Sequence[float]) -> list[Node]:
    """For each level, a term for each row."""
    (rows,) = bound.batch
    return [bound.log_density(Tensor((fill(number, rows.size),), bound.batch)).node for number in numbers]


def _numbers(bound: BoundDistribution) -> list[float]:
    support = bound.distribution.support
    vectors = [(domain, arg) for domain, arg in bound.domains if domain.rank]
    if support.among:
        _, args = next(bound.pieces(Tensor((fill(0, bound.batch[0].size),), bound.batch)))
        nodes = support.among(*args)
        values = [] if any(node.varies for node in nodes) else evaluate(nodes)
        return [float(each[0]) for each in values] if all(np.ptp(each) == 0 for each in values) else []
    cutpoints = [arg.shape[-1] for domain, arg in vectors if domain.structure == "ordered"]
    if not (support.nominal or (support.whole and cutpoints)) or not callable(support.upper):
        return []
    _, args = next(bound.pieces(Tensor((fill(0, bound.batch[0].size),), bound.batch)))
    last = float(evaluate([support.upper(*args)])[0].max())
    return [float(rank) for rank in range(int(last) + 1)] if np.isfinite(last) else []
