"""A model whose density has a quadratic in place of its likelihood, and carries the rows' remainder."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.equal_rows import merge_equal_rows
from mixwell.compiler.evaluate import evaluate, value_of
from mixwell.compiler.gradient import gradients
from mixwell.compiler.graph import Node, constant, fill
from mixwell.compiler.squares import design_of
from mixwell.model.checked import Factor, Role
from mixwell.model.form import Shape
from mixwell.model.graph_model import GraphModel
from mixwell.model.interface import Model
from mixwell.model.tall.expansion import ROW_COST, Derivatives, Expansion, Regression, blocks, expansion_of
from mixwell.numerics.arrays import Floats
from mixwell.numerics.blas import one_thread
from mixwell.numerics.density import Density

# With fewer distinct rows, or fewer for each coefficient, the expansion is seldom close enough.
_FEWEST_ROWS, _FEWEST_ROWS_EACH = 10_000, 500
_MOST_COEFFICIENTS = 150
_IS_LOGISTIC = {"bernoulli_logit": True, "binomial_logit": True, "poisson_log": False}
_DIFFERENCE_STEP = 1e-5


def subsampled(model: Model) -> Model:
    """For a tall regression with one mode. Only chains that heed `Density.remainder` may use the result."""
    if not isinstance(model, GraphModel) or len(model.checked.observations) != 1:
        return model
    (factor,), d = model.checked.observations, model.dimension
    assert factor.distribution
    fewest = max(_FEWEST_ROWS, _FEWEST_ROWS_EACH * d)
    if factor.distribution.distribution.name not in _IS_LOGISTIC or len(factor.distribution.batch) != 1:
        return model
    if factor.distribution.batch[0].size < fewest or d > _MOST_COEFFICIENTS:
        return model
    if (
        model.form.shape is not Shape.LOG_CONCAVE
        or merge_equal_rows(factor.log_density.node, None)[0].size < fewest
    ):
        return model
    others = [node for term in model.space.terms if term.role is not Role.LIKELIHOOD for node in term.nodes]
    prior, position = sum(map(ops.total, others), constant(0)), model.space.position
    with one_thread():
        regression = _regression(model, factor)
        expansion = regression and expansion_of(regression, partial(_derivatives, prior, position))
    return SubsampledModel(model, others, expansion) if expansion else model


def _regression(model: GraphModel, factor: Factor) -> Regression | None:
    assert factor.distribution
    *trials, predictor = (arg.node for arg in factor.distribution.args)
    rows, position = factor.distribution.batch[0].size, model.space.position
    design = design_of(fill(model.space.from_position([[predictor]])[0][0], rows), None)
    if design is None or not (design.coefficients or design.effects):
        return None

    def as_matrix(vector: Node) -> Floats:
        """A row for each element: its slopes by the position, and last its value at 0."""
        values = value_of(vector, {position: np.eye(position.size + 1, position.size)}).T
        return np.hstack([values[:, :-1] - values[:, -1:], values[:, -1:]])

    vector = ops.concat([*design.coefficients, 1])
    columns = evaluate([fill(column, rows) for column in (*design.columns, design.offset)])
    mixing = as_matrix(vector) if vector.varies else np.eye(1, position.size + 1, position.size)
    effects = [
        (value_of(each.column), as_matrix(each.source), each.indices.attribute) for each in design.effects
    ]
    matrix, offsets = np.empty((rows, position.size)), np.empty(rows)
    for block in blocks(rows):
        both = np.array([column[block] for column in columns]).T @ mixing
        for column, source, indices in effects:
            both += column[block, None] * source[indices[block]]
        matrix[block], offsets[block] = both[:, :-1], both[:, -1]
    weights = np.ones(rows) if model._row_weights is None else model._row_weights
    counts, sizes = (
        weights * value_of(node) for node in (factor.value.tensor.node, *(trials or [constant(1)]))
    )
    return Regression(matrix, offsets, counts, sizes, _IS_LOGISTIC[factor.distribution.distribution.name])


def _derivatives(log_density: Node, position: Node, point: Floats) -> Derivatives:
    steps = _DIFFERENCE_STEP * (1 + np.abs(point))
    points = np.vstack([point, point + np.diag(steps)])
    values, slopes = evaluate([log_density, *gradients(log_density, [position])], {position: points})
    slopes = np.broadcast_to(slopes, points.shape)
    curvature = (slopes[0] - slopes[1:]) / steps[:, None]
    return float(values.flat[0]), slopes[0], (curvature + curvature.T) / 2


class SubsampledModel(GraphModel):
    def __init__(self, full: GraphModel, prior: Sequence[Node], expansion: Expansion) -> None:
        from mixwell.compiler.native import NativeDensity

        super().__init__(full._compiled, full.dropped_rows, full._reword, full._row_weights)
        self._remainder = remainder = expansion.remainder
        self._test_cost = ROW_COST * expansion.tested_rows
        position = self.space.position
        offset = _times(remainder.whitening, position - constant(remainder.centre))
        quadratic = offset * (constant(expansion.gradient) - 0.5 * _times(expansion.curvature, offset))
        terms = [*prior, quadratic, constant(self._at_centre())]
        self._native = NativeDensity([(node, None) for node in terms], position, gradient=True)

    def density(self, centring: Floats, *, gradient: bool) -> Density:
        near = self._native.bind({self.space.centring: centring})
        return replace(near, cost=near.cost + self._test_cost, remainder=self._remainder)

    def _at_centre(self) -> float:
        """The log likelihood, with every constant."""
        (factor,) = self.checked.observations
        assert factor.distribution
        predictor = factor.distribution.args[-1].node
        terms = value_of(factor.log_density.node, {predictor: self._remainder.figures[0]})
        return float(terms.sum() if self._row_weights is None else terms @ self._row_weights)


def _times(matrix: Floats, vector: Node) -> Node:
    return ops.matvec([constant(column) for column in matrix.T.copy()], vector)
