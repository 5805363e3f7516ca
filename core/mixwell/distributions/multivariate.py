"""Distributions of vectors and matrices."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.evaluate import evaluate
from mixwell.compiler.graph import Node, constant, fill
from mixwell.distributions.base import (
    POSITIVE,
    SIMPLEX,
    VECTOR,
    Columns,
    Distribution,
    Domain,
    Value,
)
from mixwell.distributions.special import LOG_ROOT_2_PI, log_of
from mixwell.distributions.vectors import elements, is_constant, sum_over
from mixwell.numerics.arrays import Floats


def _dirichlet(x: Value, alpha: Value) -> Node:
    normaliser = ops.lgamma(sum_over(lambda a: a, alpha)) - sum_over(ops.lgamma, alpha)
    return sum_over(lambda share, a: (a - 1) * log_of(share), x, alpha) + normaliser


def _draw_dirichlet(rng: np.random.Generator, shape: tuple[int, ...], alpha: Floats) -> Any:
    from scipy.special import softmax

    # In logs, since gamma draws of a small shape underflow together.
    size = (*shape, alpha.shape[-1])
    return softmax(np.log(rng.standard_gamma(alpha + 1, size)) - rng.standard_exponential(size) / alpha, -1)


def _entry(matrix: Columns, row: int, column: int) -> Node:
    return ops.part(fill(matrix[column], len(matrix)), row)


def _log_diagonal(matrix: Columns) -> Node:
    return ops.log(ops.concat([_entry(matrix, k, k) for k in range(len(matrix))]))


def _lkj_corr_cholesky(factor: Columns, eta: Node) -> Node:
    """Lewandowski, Kurowicka and Joe 2009, with the Jacobian from the correlations to their factor."""
    size = len(factor)
    if size == 1:
        return constant(0)
    later_rows = constant(np.arange(size - 2, -1, -1))  # For each row but the first.
    kernel = (later_rows + 2 * (eta - 1)) * ops.part(_log_diagonal(factor), 1, size - 1)
    normaliser = ops.lgamma(eta + (size - 1) / 2) - ops.lgamma(eta + 0.5 * later_rows)
    return ops.total(kernel + normaliser) - size * (size - 1) / 4 * math.log(math.pi)


def _multi_normal_cholesky(x: Value, mean: Value, factor: Columns) -> Node:
    normaliser = -ops.total(_log_diagonal(factor)) - len(factor) * LOG_ROOT_2_PI
    if isinstance(x, Node) and isinstance(mean, Node):
        return ops.total(-0.5 * ops.square(_whiten(x - mean, factor))) + normaliser
    whitened: list[Node] = []
    for row, (value, centre) in enumerate(zip(elements(x), elements(mean), strict=True)):
        expected = sum((_entry(factor, row, k) * z for k, z in enumerate(whitened)), centre)
        whitened.append((value - expected) * (1 / _entry(factor, row, row)))
    return sum((-0.5 * ops.square(z) for z in whitened), normaliser)


def _whiten(residual: Node, factor: Columns) -> Node:
    """Solves factor @ z = residual for one vector, with a graph that grows only as its length."""
    size = len(factor)
    columns = [fill(column, size) for column in factor]
    if is_constant(factor) and np.diagonal(matrix := np.array(evaluate(columns)).T).all():
        from scipy.linalg import solve_triangular

        inverse = solve_triangular(matrix, np.eye(size), lower=True, check_finite=False)
        return ops.matvec([constant(column.copy()) for column in inverse.T], residual)
    solved = []
    for k, column in enumerate(columns):
        solved.append(ops.part(residual, 0) / ops.part(column, k))
        if rest := size - k - 1:
            residual = ops.part(residual, 1, rest) - ops.part(column, k + 1, rest) * solved[-1]
    return ops.concat(solved)


DEFINITIONS = (
    Distribution(
        "dirichlet",
        {"alpha": replace(POSITIVE, description="a vector of positive numbers", rank=1)},
        replace(SIMPLEX, description="positive shares that sum to 1", open_lower=True),
        _dirichlet,
        draw=_draw_dirichlet,
        mean=lambda alpha: alpha / alpha.sum(axis=-1, keepdims=True),
        summary="The mean is alpha / sum(alpha).",
    ),
    Distribution(
        "lkj_corr_cholesky",
        {"eta": POSITIVE},
        Domain("the lower Cholesky factor of a correlation matrix", rank=2, structure="cholesky_corr"),
        _lkj_corr_cholesky,
        draw=None,  # The argument does not tell the matrix's size.
        summary="Flat over correlation matrices at eta = 1. Larger eta favours weak correlations.",
    ),
    Distribution(
        "multi_normal_cholesky",
        {
            "mean": VECTOR,
            "L": Domain("lower triangular with a positive diagonal", rank=2, structure="cholesky"),
        },
        VECTOR,
        _multi_normal_cholesky,
        draw=lambda rng, shape, mean, factor: (
            mean + np.matvec(factor, rng.standard_normal((*shape, factor.shape[-1])))
        ),
        mean=lambda mean, factor: mean,
        summary="The covariance is L @ transpose(L).",
    ),
)
