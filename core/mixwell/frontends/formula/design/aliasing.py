"""Finds the columns that earlier ones span. R calls them aliased, and leaves their coefficients out."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from mixwell.frontends.formula.design.matrix import Matrix
from mixwell.numerics.arrays import Floats

TOLERANCE = 1e-6
"""A column is aliased if the others leave less than this share of its length."""
# A smaller share of a column's length is rounding error, and no part of its relation to the others.
_NEGLIGIBLE = 1e-9
# The relative error of a cross product; and the share of a column's squares that such errors cannot reach.
_ROUNDING, _SMALL_PIVOT = 1e-14, 1e-2


@dataclass(frozen=True)
class Aliasing:
    relations: dict[int, Floats]
    """For each aliased column, the coefficients with which the others add up to it."""
    own_squares: Floats
    """For each column that is not absorbed, the sum of the squares of what all the others leave of it."""


def find_aliasing(matrix: Matrix) -> Aliasing:
    """By a Cholesky factorisation that passes over each column whose pivot vanishes."""
    gram = matrix.gram()
    squares, size = np.diag(gram.own), len(gram.own)
    factor, kept = np.zeros((size, size)), list[int]()
    earlier: dict[int, int] = {}
    most = matrix.dense.shape[1] - len(gram.absorbed)  # Rounding must not raise the rank past the rows.
    for index in range(size):
        rank = len(kept)
        rest = gram.reduced[index:, index] - factor[index:, :rank] @ factor[index, :rank]
        least = TOLERANCE**2 * squares[index]
        if rank and least < rest[0] < _SMALL_PIVOT * squares[index]:
            # Earlier columns that nearly cancel take large coefficients, which magnify the rounding.
            coefficients = solve_triangular(factor[kept, :rank].T, factor[index, :rank])
            least += _ROUNDING * (np.abs(coefficients) @ np.sqrt(squares[kept])) ** 2
        if rank < most and rest[0] > least > 0:
            factor[index:, rank] = rest / np.sqrt(rest[0])
            kept.append(index)
        else:
            earlier[index] = rank
    triangle = factor[kept, : len(kept)]
    inverse = solve_triangular(triangle, np.eye(len(kept)), lower=True) if kept else triangle
    own_squares = np.full(size, np.inf)
    own_squares[kept] = 1 / np.square(inverse).sum(axis=0)

    lengths, relations = np.sqrt(np.concatenate([squares, gram.absorbed])), {}
    for index, rank in earlier.items():
        explicit = np.zeros(size)
        explicit[kept] = factor[index, :rank] @ inverse[:rank]
        relation = np.concatenate([explicit, gram.projection[:, index] - gram.projection @ explicit])
        relations[index] = np.where(np.abs(relation) * lengths > _NEGLIGIBLE * lengths[index], relation, 0)
    return Aliasing(relations, own_squares)
