"""Fixed effects: the coefficients that all rows share."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from mixwell.frontends.formula.code import Code, call, concatenate, listed, number
from mixwell.frontends.formula.design.columns import DesignColumn
from mixwell.frontends.formula.design.screening import Design, LargeFactor, ScaledColumn, screen
from mixwell.frontends.formula.expansion import Side
from mixwell.frontends.formula.parameters import EVERY_COEFFICIENT, Parameter
from mixwell.frontends.formula.terms.base import Context, FixedTerm
from mixwell.frontends.formula.terms.horseshoe import Horseshoe
from mixwell.frontends.formula.variables.base import Definitions
from mixwell.numerics.arrays import Floats

_MEAN_DIGITS = 5
_LARGEST_INDICATOR_SD = 0.5


@dataclass(frozen=True)
class Shrunk:
    """A coefficient that is an element of a horseshoe's vector."""

    name: Code
    element: Code

    def declaration(self) -> Code:
        return concatenate("report ", self.name, " = ", self.element)


@dataclass(frozen=True)
class Slope:
    """One coefficient times its column."""

    coefficient: Parameter | Shrunk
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
        if (self.means == self.means[0]).all():
            return call("sum", vector) * number(self.means[0], _MEAN_DIGITS)
        return listed("[", [number(mean, _MEAN_DIGITS) for mean in self.means], concatenate("] @ ", vector))


def screen_fixed(side: Side, definitions: Definitions) -> Design:
    priors = definitions.priors
    return screen(
        side,
        definitions,
        lambda term, suffix: term in priors or term + suffix in priors,
        keeps_all=EVERY_COEFFICIENT in priors,
        vectors=not priors.has_horseshoe,
    )


def fit_fixed(design: Design, context: Context) -> list[FixedTerm]:
    context.left_out.extend(design.left_out)
    shrunk = _shrunk(design, context)
    slopes = [_fit_slope(column, shrunk.get(column.column.name), context) for column in design.columns]
    vectors = [_fit_vector(factor, _unit(factor, design), context) for factor in design.large]
    # Only columns of data make a fast matrix.
    curved = [slope for slope in slopes if context.definitions.has_parameters(slope.column)]
    plain = tuple(slope for slope in slopes if not context.definitions.has_parameters(slope.column))
    if len(plain) <= 1:
        return [*slopes, *vectors]
    names = context.names
    return [DesignMatrix(plain, names.fresh("coefficients"), names.fresh("design")), *curved, *vectors]


def _prior_names(column: DesignColumn) -> tuple[str, ...]:
    return _visible(column.name), column.term, EVERY_COEFFICIENT


def _shrunk(design: Design, context: Context) -> dict[str, Code]:
    """By name, the coefficients that have a horseshoe prior."""
    members: dict[Horseshoe, list[ScaledColumn]] = {}
    read = cache(lambda prior: Horseshoe.of(prior, context))
    for each in design.columns:
        if prior := context.priors.horseshoe(*_prior_names(each.column)):
            members.setdefault(read(prior), []).append(each)
    elements: dict[str, Code] = {}
    for horseshoe, columns in members.items():
        vector = horseshoe.declare([context.spread / each.scale.spread for each in columns], context)
        elements |= {each.column.name: vector.indexed(str(k)) for k, each in enumerate(columns)}
    return elements


def _fit_slope(scaled: ScaledColumn, shrunk: Code | None, context: Context) -> Slope:
    column, pilot = scaled.column, context.pilot
    name, centre = (
        context.names.exact(_visible(column.name)),
        scaled.scale.printed(pilot.centres[column.name][0]),
    )
    if shrunk:
        return Slope(Shrunk(name, shrunk), column.code, centre)
    prior = call("normal", 0, context.prior_sd(scaled.unit, pilot.sizes.get(column.name, 0)))
    coefficient = context.priors.applied(Parameter(name, prior.at(column.code.source)), *_prior_names(column))
    return Slope(coefficient, column.code, centre)


def _fit_vector(factor: LargeFactor, unit: float, context: Context) -> LevelVector:
    name, source = factor.subterm.name, next(factor.subterm.columns()).code.source
    labels = context.frame.labels_code(factor.factor)
    index = labels if factor.full_rank else call("contrast", labels)
    prior = call("normal", 0, context.prior_sd(unit, context.pilot.sizes.get(name, 0)))
    vector = Parameter(context.names.exact(_visible(name)), prior.at(source), (index.at(source),))
    return LevelVector(
        context.priors.applied(vector, name, EVERY_COEFFICIENT),
        factor.multiplier,
        context.pilot.centres[name],
    )


def _visible(name: str) -> str:
    """A name that starts with a dot would be left out of the summary."""
    return f"I({name})" if name.startswith(".") else name


def _unit(factor: LargeFactor, design: Design) -> float:
    """The size of a coefficient that would move the linear predictor by 1."""
    if factor.scale:
        return 1 / factor.scale.spread
    # The levels are intercepts for this factor's slopes, and for all slopes if the model has no other. An
    # intercept lies where predictors are 0, which may be far from the data.
    scales = [other.scale for other in design.large if other.scale and other.factor == factor.factor]
    scales += [column.scale for column in design.columns if factor.full_rank]
    return math.hypot(1, *(scale.centre / scale.spread for scale in scales)) / _LARGEST_INDICATOR_SD
