"""The likelihood of each row, from stored values."""

import copy
import hashlib
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import constant
from mixwell.compiler.rewrite import chosen_rows, window
from mixwell.distributions.terms import scored_by_mass
from mixwell.distributions.vectors import nodes_of
from mixwell.model.checked import CheckedModel, Factor
from mixwell.model.rows.fingerprint import fingerprint_of
from mixwell.model.rows.independence import Rows
from mixwell.model.scoring import (
    DENSITY,
    INTERVAL_CENSORED,
    LEFT_CENSORED,
    PROBABILITY,
    RIGHT_CENSORED,
    Scoring,
)
from mixwell.numerics.arrays import Floats, Ints

_WORTH_COMPILING = 2**25  # Rows times draws: about a third of a second in NumPy.
_CENSORED = {"left": LEFT_CENSORED, "right": RIGHT_CENSORED, "interval": INTERVAL_CENSORED}
_KINDS = (DENSITY, PROBABILITY, *_CENSORED.values())


class RowLikelihood:
    """A `Pointwise`. Observations that share their rows are added up."""

    def __init__(self, model: CheckedModel) -> None:
        self._model = model
        self.rows = Rows(model, "LOO").count
        self._terms = sum(
            (line for factor in model.observations for line in factor.log_density.lines), constant(0)
        )

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(each for factor in self._model.observations for each in factor.observed())

    @cached_property
    def scoring(self) -> Scoring:
        columns = []
        for factor in _by_outcome(self._model):
            if (own := _kinds(factor, self.rows)) is None:
                return Scoring([])
            # A vector of densities is one density, as a multivariate distribution would give it.
            columns.append(own[:1] if (own == own[0]).all() else own)
        distinct, codes = np.unique(np.concatenate(columns), axis=1, return_inverse=True)
        names = ["+".join(_KINDS[kind] for kind in row) for row in distinct.T]
        return Scoring(sorted(names), [names[code] for code in codes.ravel().tolist()])

    def log_likelihood(self, values: Floats, start: int, stop: int) -> Floats:
        terms = value_of(window([self._terms], start, stop)[0], self._model.given(values))
        shape = (len(values), stop - start)
        return terms if terms.shape == shape else np.broadcast_to(terms, shape).copy()

    def by_row(self, values: Floats, most_rows: int) -> Iterator[Floats]:
        if self.rows * len(values) < _WORTH_COMPILING or self._terms.size < self.rows:
            for start in range(0, self.rows, most_rows):
                yield np.ascontiguousarray(
                    self.log_likelihood(values, start, min(start + most_rows, self.rows)).T
                )
            return
        from mixwell.model.rows.native_terms import native_blocks

        for block in native_blocks(self._terms, self._model.given(values), len(values)):
            step = max(most_rows // 2, 1)  # Smaller blocks cost nothing here, and stay in the cache.
            yield from np.split(block, range(step, len(block), step))

    def only(self, rows: Ints) -> "RowLikelihood":
        some = copy.copy(self)
        some.rows, some._terms = len(rows), chosen_rows([self._terms], rows)[0]
        return some


def scoring_fingerprint(model: CheckedModel) -> str:
    """Equal for models that score each observation alike. Their rows need not be independent."""
    digest = hashlib.sha256()
    for factor in _by_outcome(model):
        kinds = _kinds(factor, factor.rows.size if factor.rows else 1)
        if kinds is not None and (kinds == kinds.flat[0]).all():
            kinds = kinds[:1, :1]
        digest.update(b"varies" if kinds is None else kinds.tobytes())
    return digest.hexdigest()


def uncensored_fingerprint(outcomes: Iterable[tuple[Floats, bool]]) -> str:
    """The `scoring_fingerprint` of outcomes that are each discrete throughout, or continuous."""
    ordered = sorted(outcomes, key=lambda outcome: fingerprint_of([outcome[0]]))
    kinds = [_KINDS.index(PROBABILITY if is_discrete else DENSITY) for _, is_discrete in ordered]
    return hashlib.sha256(np.array(kinds, np.int64).tobytes()).hexdigest()


def _by_outcome(model: CheckedModel) -> list[Factor]:
    """The observations in an order that does not depend on that of the statements."""
    return sorted(model.observations, key=lambda factor: fingerprint_of([factor.value.tensor.array()]))


def _kinds(factor: Factor, rows: int) -> Ints | None:
    """Indices into `_KINDS`, as the outcome's columns × rows. None if they depend on parameters."""
    bound = factor.distribution
    assert bound is not None
    columns = []
    for x, args in bound.pieces(factor.value.tensor):
        kind = scored_by_mass(bound.distribution, x, args)
        for name, flags in bound.recorded(args).items():
            if name in _CENSORED:
                kind = ops.where(nodes_of(flags)[0], _KINDS.index(_CENSORED[name]), kind)
        if kind.varies:
            return None
        columns.append(np.broadcast_to(value_of(kind), rows))
    return np.array(columns, np.int64)
