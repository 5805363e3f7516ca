"""Fixed effects: the coefficients that all rows share."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mixwell.frontends.formula.code import Code, call, concatenate, data_column, listed, number, product
from mixwell.frontends.formula.expansion import Side
from mixwell.frontends.formula.parameters import Parameter
from mixwell.frontends.formula.terms.base import Context, FixedTerm
from mixwell.frontends.formula.terms.design import DesignColumn, Subterm, design_columns, subterms
from mixwell.frontends.formula.terms.scales import PRIOR_WIDTH, Scale, column_scales, distance_from_zero
from mixwell.numerics.arrays import Floats

# Past this many levels, a lookup by label is cheaper than a column for each.
_MOST_INDICATORS = 24
_MOST_MEANS_PRINTED = 500
_MEAN_DIGITS = 5
_LARGEST_INDICATOR_SD = 0.5


@dataclass(frozen=True)
class Slope:
    """One coefficient times its column."""

    coefficient: Parameter
    column: Code
    centre: Code

    def statements(self) -> Iterable[Code]:
        yield self.coefficient.declaration()

    def summands(self) -> Iterable[Code]:
        yield self.coefficient.name * self.column

    def at_centre(self) -> Code:
        return self.coefficient.name * self.centre


@dataclass(frozen=True)
class DesignMatrix:
    """Several slopes as one matrix product, which compiles to less code than their sum."""

    slopes: tuple[Slope, ...]
    vector: Code
    matrix: Code

    def statements(self) -> Iterable[Code]:
        yield from (slope.coefficient.declaration() for slope in self.slopes)
        yield listed(concatenate(self.vector, " = ["), [slope.coefficient.name for slope in self.slopes], "]")
        yield listed(concatenate(self.matrix, " = columns("), [slope.column for slope in self.slopes], ")")

    def summands(self) -> Iterable[Code]:
        yield self.matrix @ self.vector

    def at_centre(self) -> Code:
        return listed("[", [slope.centre for slope in self.slopes], concatenate("] @ ", self.vector))


@dataclass(frozen=True)
class LevelVector:
    """A factor of many levels: a vector of coefficients that is indexed by label, times any numeric part."""

    coefficients: Parameter
    multiplier: Code | None
    means: Floats
    """Of the column that each coefficient would have in a design matrix."""

    def statements(self) -> Iterable[Code]:
        yield self.coefficients.declaration()

    def summands(self) -> Iterable[Code]:
        effect = self.coefficients.name.indexed(*self.coefficients.dimensions)
        yield effect * self.multiplier if self.multiplier else effect

    def at_centre(self) -> Code:
        vector = self.coefficients.name
        if len(self.means) > _MOST_MEANS_PRINTED or not np.ptp(self.means):
            return call("sum", vector) * number(float(self.means.mean()), _MEAN_DIGITS)
        return listed("[", [number(mean, _MEAN_DIGITS) for mean in self.means], concatenate("] @ ", vector))


@dataclass(frozen=True)
class _LargeFactor:
    """A subterm that will be a `LevelVector`, before its prior is known."""

    name: str
    factor: str
    full_rank: bool
    index: Code
    multiplier: Code | None
    scale: Scale | None
    """Of the multiplier."""
    means: Floats


def fit_fixed(side: Side, context: Context) -> list[FixedTerm]:
    large, dense = [], []
    for subterm in subterms(side, context.frame):
        if factor := _as_large_factor(subterm, context):
            large.append(factor)
        else:
            dense.append(subterm)
    columns = design_columns(dense)
    scales, units = column_scales(columns, context.frame, intercept=side.intercept)
    slopes = [_fit_slope(*each, context) for each in zip(columns, scales, units, strict=True)]
    vectors = [_fit_vector(factor, _unit(factor, large, scales), context) for factor in large]
    if len(slopes) <= 1:
        return [*slopes, *vectors]
    names = context.names
    return [DesignMatrix(tuple(slopes), names.fresh("coefficients"), names.fresh("design")), *vectors]


def _fit_slope(column: DesignColumn, scale: Scale, unit: float, context: Context) -> Slope:
    prior = _default_prior(unit, context).at(column.code.source)
    coefficient = context.parameter(_visible(column.name), prior, term=column.term)
    return Slope(coefficient, column.code, scale.printed_centre)


def _fit_vector(factor: _LargeFactor, unit: float, context: Context) -> LevelVector:
    name, prior = context.names.exact(_visible(factor.name)), _default_prior(unit, context)
    coefficients = Parameter(name, prior.at(factor.index.source), (factor.index,))
    return LevelVector(context.priors.applied(coefficients, factor.name), factor.multiplier, factor.means)


def _default_prior(unit: float, context: Context) -> Code:
    return call("normal", 0, PRIOR_WIDTH * (context.spread * unit))


def _visible(name: str) -> str:
    """A name that starts with a dot would be left out of the summary."""
    return f"I({name})" if name.startswith(".") else name


def _as_large_factor(subterm: Subterm, context: Context) -> _LargeFactor | None:
    first, *others = sorted(subterm.variables, key=lambda variable: variable.factor is None)
    if first.factor is None or subterm.size <= _MOST_INDICATORS or any(None not in v.columns for v in others):
        return None
    if any(column.name in context.priors for column in subterm.columns()):
        return None
    frame = context.frame
    multiplier = product(variable.columns[None] for variable in others) if others else None
    values = frame.values(multiplier, subterm.name) if multiplier else None
    means = np.bincount(frame.labels(first.factor).codes, values)[not first.full_rank :] / frame.rows
    scale = None if values is None else Scale.of(values)
    index = data_column(first.factor) if first.full_rank else call("contrast", data_column(first.factor))
    index = index.at(next(iter(first.columns.values())).source)
    return _LargeFactor(subterm.name, first.factor, first.full_rank, index, multiplier, scale, means)


def _unit(factor: _LargeFactor, large: list[_LargeFactor], dense: list[Scale]) -> float:
    """The size of a coefficient that would move the linear predictor by 1."""
    if factor.scale:
        return 1 / factor.scale.spread
    # The levels are intercepts for this factor's slopes, and for all slopes if the model has no other.
    slopes = [other.scale for other in large if other.scale and other.factor == factor.factor]
    return distance_from_zero(slopes + (dense if factor.full_rank else [])) / _LARGEST_INDICATOR_SD
