"""Evaluates a design on the training rows, and leaves out the columns that the data cannot inform."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mixwell.frontends.formula.code import FORMULA, Code, product
from mixwell.frontends.formula.design.aliasing import find_aliasing
from mixwell.frontends.formula.design.columns import DesignColumn, Subterm, design_columns, subterms
from mixwell.frontends.formula.design.left_out import LeftOut, left_out, quoted_names, too_many_aliased
from mixwell.frontends.formula.design.matrix import Indicators, Matrix
from mixwell.frontends.formula.design.scales import Scale
from mixwell.frontends.formula.expansion import MOST_TERMS, Side
from mixwell.frontends.formula.frame import ModelFrame
from mixwell.frontends.formula.syntax import formula_error
from mixwell.frontends.formula.variables.base import Definitions
from mixwell.numerics.arrays import Floats

# Past this many levels, a lookup by label is cheaper than a column for each.
_MOST_INDICATORS = 24
# With fewer, columns look alike by chance, and the prior is all that holds them.
_LEAST_ROWS_PER_COLUMN = 2
_MOST_CROSS_PRODUCTS = 20_000_000
_MOST_CENTRES_PRINTED = 500


@dataclass(frozen=True)
class ScaledColumn:
    column: DesignColumn
    scale: Scale
    unit: float
    """The coefficient with which its own part, what other columns leave of it, moves the predictor by 1.

    With a year and its square that part is far less than the sd, and a prior for the sd would bend the fit.
    """
    place: int | None
    """In the design's `dense`. None if it is aliased, and kept only because it has a prior."""


@dataclass(frozen=True)
class LargeFactor:
    """A subterm of one factor with many levels, times any numbers."""

    subterm: Subterm
    factor: str
    full_rank: bool
    multiplier: Code | None
    scale: Scale | None
    """Of the multiplier."""
    indicators: Indicators
    """With the multiplier divided by its spread."""

    @property
    def spread(self) -> float:
        return self.scale.spread if self.scale else 1

    def centres(self, shares: Floats) -> Floats:
        """Its columns' means with these shares of the rows. If they are too many to print, all the same."""
        means = self.indicators.sums(shares) * self.spread
        return means if len(means) <= _MOST_CENTRES_PRINTED else np.full(len(means), means.mean())


@dataclass(frozen=True)
class Design:
    intercept: bool
    columns: tuple[ScaledColumn, ...]
    large: tuple[LargeFactor, ...]
    left_out: tuple[LeftOut, ...]
    dense: Floats
    """Columns × rows: ones for an intercept, then the columns, scaled and, with an intercept, centred."""
    has_few_rows: bool
    """If so, units take no account of how the columns are related."""


def screen(
    side: Side,
    definitions: Definitions,
    has_prior: Callable[[str, str], bool],
    *,
    keeps_all: bool = False,
    vectors: bool = True,
) -> Design:
    """A column stays if `has_prior(term, suffix)`. Without `vectors`, no factor counts as large."""
    parts, frame = subterms(side, definitions), definitions.frame
    found = (_as_large_factor(part, frame, has_prior) for part in parts if vectors)
    large = [factor for factor in found if factor]
    while True:
        columns = design_columns([part for part in parts if all(part is not f.subterm for f in large)])
        dense, scales = _evaluate(columns, frame, side.intercept)
        compared, absorbs = _compared(large, len(dense))
        matrix = Matrix(dense, tuple(factor.indicators for factor in compared), absorbs)
        aliasing = find_aliasing(matrix)
        # A vector has an element for every level, so one that must lose some becomes single coefficients.
        broken = [
            factor
            for factor, start, stop in zip(compared, matrix.bounds, matrix.bounds[1:], strict=False)
            if not (keeps_all or has_prior(factor.subterm.name, ""))
            and any(start <= k < stop for k in aliasing.relations)
        ]
        if not broken:
            break
        if len(columns) + sum(factor.subterm.size for factor in broken) > MOST_TERMS:
            raise too_many_aliased("levels of " + quoted_names([factor.subterm.name for factor in broken]))
        large = [factor for factor in large if all(factor is not other for other in broken)]

    first, rank = int(side.intercept), matrix.bounds[-1] - len(aliasing.relations)
    has_few_rows = frame.rows < _LEAST_ROWS_PER_COLUMN * (rank - first)
    kept, dropped = [], {}
    for place, (column, scale) in enumerate(zip(columns, scales, strict=True), first):
        inflation = 1 if has_few_rows else max(1, frame.rows / aliasing.own_squares[place])
        unit, aliased = math.sqrt(inflation) / scale.spread, place in aliasing.relations
        if aliased and not (keeps_all or has_prior(column.term, column.suffix)):
            dropped[place] = aliasing.relations[place]
        else:
            kept.append(ScaledColumn(column, scale, unit, None if aliased else place))
    omitted: tuple[LeftOut, ...] = ()
    if dropped:
        levels = [(column, Scale(0, f.spread)) for f in compared for column in f.subterm.columns()]
        omitted = left_out(dropped, matrix, [*zip(columns, scales, strict=True), *levels])
    for each in omitted:
        # A relation that holds for equal steps need not hold for the steps that are estimated.
        if definitions.has_parameters(each.requirement()):
            detail = f"The data cannot tell `{each.name}` from the other terms, of which one is monotonic."
            raise formula_error(f"{detail} Remove it, or give it a prior.")
    return Design(side.intercept, tuple(kept), tuple(large), omitted, dense, has_few_rows)


def _as_large_factor(
    subterm: Subterm, frame: ModelFrame, has_prior: Callable[[str, str], bool]
) -> LargeFactor | None:
    first, *others = sorted(subterm.variables, key=lambda variable: variable.factor is None)
    if first.factor is None or subterm.size <= _MOST_INDICATORS or any(None not in v.columns for v in others):
        return None
    if first.contrasts and not first.full_rank:  # The model language's `contrast` omits the first level.
        return None
    # One prior serves a whole vector, so a level that has its own makes them single coefficients.
    if any(has_prior(column.name, "") for column in subterm.columns()):
        return None
    multiplier = product(variable.columns[None] for variable in others) if others else None
    values = frame.values(multiplier, subterm.name) if multiplier else np.ones(frame.rows)
    scale = Scale.of_bulk(values) if multiplier else None
    codes = frame.labels(first.factor).codes.astype(np.int64) - (not first.full_rank)
    values = np.where(codes < 0, 0, values / (scale.spread if scale else 1))
    indicators = Indicators(np.maximum(codes, 0), values, subterm.size)
    return LargeFactor(subterm, first.factor, first.full_rank, multiplier, scale, indicators)


def _evaluate(columns: list[DesignColumn], frame: ModelFrame, intercept: bool) -> tuple[Floats, list[Scale]]:
    frame.limits.enforce("max_array_elements", frame.rows * len(columns), "The design's size", FORMULA)
    dense, scales = np.empty((intercept + len(columns), frame.rows)), []
    dense[: int(intercept)] = 1
    for line, column in zip(dense[int(intercept) :], columns, strict=True):
        values = frame.values(column.code, column.name)
        scale = Scale.of_bulk(values)
        np.divide(scale.centre if scale.is_constant else values, scale.spread, out=line)
        line -= intercept * (scale.centre / scale.spread)
        scales.append(scale)
    return dense, scales


def _compared(large: list[LargeFactor], columns: int) -> tuple[list[LargeFactor], bool]:
    """The factors that are small enough to check, and whether the last is absorbed, at little cost.

    Absorbed columns count as the earliest, so they must not be able to span the intercept or be empty.
    """
    plain = [factor for factor in large if factor.multiplier is None]
    absorbed = sorted(plain, key=lambda factor: -factor.subterm.size)[:1]
    most = min(MOST_TERMS, _MOST_CROSS_PRODUCTS // (absorbed[0].subterm.size if absorbed else 1))
    compared = []
    for factor in large:
        if not (absorbed and factor is absorbed[0]) and columns + factor.subterm.size <= most:
            columns += factor.subterm.size
            compared.append(factor)
    return compared + absorbed, bool(absorbed)
