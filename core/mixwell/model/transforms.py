"""Transforms from unconstrained coordinates to the values that a site may take, and back.

A structure comes first and bounds second, so `ordered` combines with the bounds of a prior's support.
The coordinates of a matrix lie column after column.

The simplex uses the isometric log-ratio transform (Egozcue et al. 2003, Mathematical Geology 35), and the
Cholesky factor uses partial correlations (Lewandowski, Kurowicka and Joe 2009, J. Multivariate Anal. 100).
"""

import math
import operator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, constant, fill
from mixwell.model.tensors.algebra import cumsum, log_softmax, total
from mixwell.model.tensors.axes import Axes, TensorAxis
from mixwell.model.tensors.tensor import Tensor, elementwise
from mixwell.numerics.angles import TURN
from mixwell.numerics.arrays import Floats

Structure = Literal["ordered", "simplex", "cholesky_corr", "circular", "integer"]
Transformed = tuple[Tensor, list[Node]]
"""The value, and terms whose elements add up to the log Jacobian."""
# The sd of the log of a circular parameter's radius. A thin ring needs short steps, and a wide one is a
# funnel.
_RING_WIDTH = 0.2


@dataclass(frozen=True, eq=False)
class Constraint:
    structure: Structure | None = None
    lower: Tensor | None = None
    upper: Tensor | None = None

    @property
    def is_free(self) -> bool:
        return not (self.structure or self.lower or self.upper)

    @property
    def is_whole(self) -> bool:
        return self.structure == "integer"

    @property
    def is_circular(self) -> bool:
        """If so, its bounds are numbers one turn apart, where the circle is cut."""
        return self.structure == "circular"

    @property
    def bounds(self) -> list[Tensor]:
        return [bound for bound in (self.lower, self.upper) if bound]

    def coordinates(self, shape: tuple[int, ...]) -> int:
        if self.structure == "cholesky_corr":
            return math.comb(shape[0], 2)
        if self.is_circular:
            return 2 * math.prod(shape)
        return math.prod(shape) - (math.prod(shape[:-1]) if self.structure == "simplex" else 0)

    def constrain(self, free: Node, axes: Axes) -> Transformed:
        match self.structure:
            case "cholesky_corr":
                return _cholesky_corr(free, axes)
            case "simplex":
                return _simplex(free, axes)
            case "circular":
                assert self.lower and self.upper
                return _circular(free, axes, self.lower.node, self.upper.node)
            case "integer":
                return self._integer(shaped(free, axes))
            case "ordered":
                increasing, log_steps = _ordered(shaped(free, axes))
                value, log_jacobian = self._bounded(increasing)
                return value, log_steps + log_jacobian
        return self._bounded(shaped(free, axes))

    def unconstrain(self, values: Floats, lower: Floats, upper: Floats) -> Floats:
        """From draws × shape to draws × coordinates. Not finite where a value is out of bounds."""
        with np.errstate(all="ignore"):
            if self.structure == "cholesky_corr":
                remaining = 1 - (np.cumsum(values**2, axis=-1) - values**2)
                column, row = np.triu_indices(values.shape[-1], 1)
                return np.asarray(np.arctanh(values / np.sqrt(remaining))[:, row, column])
            if self.is_circular:
                return _on_ring(np.asarray(TURN * ((values - lower) / (upper - lower) - 0.5)))
            if self.structure == "simplex":
                ratios, root = np.log(values[..., :-1] / values[..., -1:]), math.sqrt(values.shape[-1])
                values = ratios - ratios.sum(axis=-1, keepdims=True) / (root * (root + 1))
            elif not self.is_whole and self.bounds:
                above = np.log(values - lower) if self.lower else 0
                values = np.asarray(above - (np.log(upper - values) if self.upper else 0))
            if self.structure == "ordered":
                values = np.concatenate([values[..., :1], np.log(np.diff(values))], axis=-1)
        return values.reshape(len(values), -1, order="F")

    def _bounded(self, u: Tensor) -> Transformed:
        """Each map is increasing, so it keeps an order."""
        if self.lower and self.upper:
            width = elementwise(lambda a, b: ops.maximum(b - a, 0), self.lower, self.upper)
            value = elementwise(lambda u, a, w: a + w * ops.inv_logit(u), u, self.lower, width)
            slope = elementwise(lambda u, w: ops.log(w) + u - 2 * ops.softplus(u), u, width)
            return value, list(slope.lines)
        if self.lower:
            return elementwise(lambda u, a: a + ops.exp(u), u, self.lower), list(u.lines)
        if self.upper:
            return elementwise(lambda u, b: b - ops.exp(-u), u, self.upper), [-line for line in u.lines]
        return u, []

    def _integer(self, u: Tensor) -> Transformed:
        """Outside its range the density is zero. The value is held in range there, so that it can index."""
        value = nearest = elementwise(ops.round_to_even, u)
        if self.lower:
            value = elementwise(lambda x, a: ops.maximum(x, -ops.floor(-a)), value, self.lower)
        terms = [elementwise(operator.le, value, self.upper)] if self.upper else []
        terms.append(elementwise(ops.equal, value, nearest))
        if self.upper:
            value = elementwise(lambda x, b: ops.minimum(x, ops.floor(b)), value, self.upper)
        return value, [ops.where(inside, 0, -math.inf) for term in terms for inside in term.lines]


def shaped(free: Node, axes: Axes) -> Tensor:
    rows = axes[0].size if axes else 1
    return Tensor(tuple(ops.part(free, start, rows) for start in range(0, free.size, rows)), axes)


def _circular(free: Node, axes: Axes, lower: Node, upper: Node) -> Transformed:
    """The angle of a point near a ring, which has no ends. Its radius is lognormal and independent."""
    size = free.size // 2
    x, y = ops.part(free, 0, size), ops.part(free, size, size)
    stretch = (upper - lower) / TURN
    # The radius's density and the Jacobian, as one square, which is -inf and not NaN at the origin.
    gap = ops.log(x * x + y * y) / (2 * _RING_WIDTH) + 2 * _RING_WIDTH
    log_constant = ops.log(stretch) + 2 * _RING_WIDTH**2 - math.log(_RING_WIDTH * math.sqrt(TURN))
    return shaped((lower + upper) / 2 + stretch * ops.atan2(y, x), axes), [
        log_constant - 0.5 * ops.square(gap)
    ]


def _on_ring(angles: Floats) -> Floats:
    """With radii drawn from their distribution, so that draws of the angles become draws of the points."""
    angles = angles.reshape(len(angles), -1, order="F")
    radii = np.random.default_rng(0).lognormal(0, _RING_WIDTH, angles.shape)
    return np.hstack([radii * np.cos(angles), radii * np.sin(angles)])


def _ordered(u: Tensor) -> Transformed:
    if u.shape[-1] == 1:
        return u, []
    if u.rank == 2:
        first, *log_steps = u.lines
        return cumsum(Tensor((first, *map(ops.exp, log_steps)), u.axes), axis=1), log_steps
    log_step = ops.part(u.node, 1, u.node.size - 1)
    return cumsum(Tensor((ops.concat([ops.part(u.node, 0), ops.exp(log_step)]),), u.axes)), [log_step]


def _simplex(free: Node, axes: Axes) -> Transformed:
    """The softmax of logits whose contrasts are orthonormal in the coordinates: no share is special."""
    size = axes[-1].size
    u = shaped(free, (*axes[:-1], TensorAxis(size - 1)))
    lines = (*u.lines, total(u, u.rank - 1).node * (-1 / (math.sqrt(size) + 1)))
    logs = log_softmax(Tensor(lines if u.rank == 2 else (ops.concat(lines),), axes))
    return elementwise(ops.exp, logs), [*logs.lines, constant(free.size / (size - 1) * math.log(size) / 2)]


def _cholesky_corr(free: Node, axes: Axes) -> Transformed:
    """From partial correlations: each takes its share of the length that its row has left."""
    size = axes[0].size
    log_left = fill(0, size)
    columns, log_jacobian = [], []
    start = 0
    for column, below in enumerate(range(size - 1, -1, -1)):
        pieces = [*([fill(0, column)] if column else []), ops.exp(ops.part(log_left, 0))]
        if below:
            u, log_left = ops.part(free, start, below), ops.part(log_left, 1, below)
            log_sech = math.log(2) + u - ops.softplus(2 * u)
            pieces.append(ops.tanh(u) * ops.exp(log_left))
            log_jacobian.append(2 * log_sech + log_left)
            log_left += log_sech
            start += below
        columns.append(ops.concat(pieces))
    return Tensor(tuple(columns), axes), log_jacobian
