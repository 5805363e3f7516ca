"""Effects that vary by group. They are printed centred; the sampler chooses how far to centre them."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mixwell.frontends.formula.code import Code, call, concatenate, joined, listed
from mixwell.frontends.formula.design.columns import DesignColumn
from mixwell.frontends.formula.design.matrix import Indicators
from mixwell.frontends.formula.design.screening import screen
from mixwell.frontends.formula.expansion import Group
from mixwell.frontends.formula.frame import ModelFrame
from mixwell.frontends.formula.parameters import Parameter
from mixwell.frontends.formula.syntax import formula_error
from mixwell.frontends.formula.terms.base import Context, Term
from mixwell.frontends.formula.variables.categories import coding_of
from mixwell.numerics.distinct import distinct

_INTERCEPT = DesignColumn("1", None, concatenate("1"))
_LKJ_SHAPE = 2


@dataclass(frozen=True)
class Effect:
    """An intercept or a slope, with a value for each group."""

    name: Code
    sd: Parameter
    column: Code | None
    """None for an intercept."""

    def summand(self, by_row: Code) -> Code:
        return by_row * self.column if self.column else by_row


@dataclass(frozen=True)
class IndependentEffects:
    index: Code
    effects: tuple[Effect, ...]

    def statements(self) -> Iterable[Code]:
        yield from (effect.sd.declaration() for effect in self.effects)
        for effect in self.effects:
            prior = call("normal", 0, effect.sd.name).at(self.index.source)
            yield Parameter(effect.name, prior, (self.index,)).declaration()

    def summands(self) -> Iterable[Code]:
        return (e.summand(e.name.indexed(self.index).at(self.index.source)) for e in self.effects)


@dataclass(frozen=True)
class CorrelatedEffects:
    index: Code
    effects: tuple[Effect, ...]
    cholesky: Parameter
    """The factor of the effects' correlation matrix."""
    matrix: Code
    """The name of all effects together, groups × effects."""
    correlations: Mapping[tuple[int, int], Code]
    """The name of each pair's."""

    def statements(self) -> Iterable[Code]:
        factor, size = self.cholesky.name, len(self.effects)
        yield from (effect.sd.declaration() for effect in self.effects)
        yield self.cholesky.declaration()
        for (i, j), name in self.correlations.items():
            yield concatenate("report ", name, " = ", factor.indexed(str(i)) @ factor.indexed(str(j)))
        sds = concatenate("[", joined(", ", (effect.sd.name for effect in self.effects)), "]")
        start = concatenate("param ", self.matrix.indexed(self.index, str(size)), " ~ multi_normal_cholesky(")
        arguments = [concatenate(str([0] * size)), call("diag_pre_multiply", sds, factor)]
        yield listed(start, arguments, ")").at(self.index.source)
        for place, effect in enumerate(self.effects):
            yield concatenate("report ", effect.name, " = ", self.matrix.indexed(":", str(place)))

    def summands(self) -> Iterable[Code]:
        for place, effect in enumerate(self.effects):
            yield effect.summand(self.matrix.indexed(self.index, str(place)).at(self.index.source))


def fit_group(group: Group, context: Context) -> Term:
    by, index, names = group.name, _index(group, context.frame), context.names
    columns, scales = _columns(group, context)
    effects = tuple(_fit_effect(*each, by, context) for each in zip(columns, scales, strict=True))
    if not group.correlated or len(effects) <= 1:
        return IndependentEffects(index, effects)
    prior, size = call("lkj_corr_cholesky", _LKJ_SHAPE).at(index.source), concatenate(str(len(effects)))
    cholesky = Parameter(names.fresh(f".{by}_cholesky"), prior, (size, size), "cholesky_corr")
    cholesky = context.priors.applied(cholesky, f"{by}_corr")
    correlations = {
        (i, j): names.exact(f"{by}_corr[{first.name}, {second.name}]")
        for (i, first), (j, second) in itertools.combinations(enumerate(columns), 2)
    }
    return CorrelatedEffects(index, effects, cholesky, names.fresh(f".{by}_effects"), correlations)


def _index(group: Group, frame: ModelFrame) -> Code:
    factors = [frame.labels_code(coding_of(node, frame).column).at(node.source) for node in group.by.values()]
    return factors[0] if len(factors) == 1 else call("interaction", *factors).at(factors[0].source)


def intercept_name(group: Group) -> str:
    return f"{_INTERCEPT.name}|{group.name}"


def membership(group: Group, frame: ModelFrame) -> Indicators:
    """A column for each group that occurs."""
    first, *others = (frame.labels(coding_of(node, frame).column) for node in group.by.values())
    codes = first.codes.astype(np.int64)
    for labels in others:
        codes = distinct(codes * len(labels.levels) + labels.codes)[1]
    return Indicators(codes, np.ones(frame.rows), int(codes.max()) + 1)


def _columns(group: Group, context: Context) -> tuple[list[DesignColumn], list[float]]:
    """With each column, the scale of the default prior for its effects' sd."""

    def has_prior(term: str, suffix: str) -> bool:
        return any(f"{term}|{group.name}_sigma{end}" in context.priors for end in (suffix, ""))

    design, sizes = screen(group.effects, context.definitions, has_prior, vectors=False), context.pilot.sizes
    context.left_out.extend(replace(each, name=f"{each.name}|{group.name}") for each in design.left_out)
    columns = [each.column for each in design.columns]
    # Slopes may differ among groups by as much as the slope that they share.
    scales = [context.prior_sd(each.unit, sizes.get(each.column.name, 0)) for each in design.columns]
    if not design.intercept:
        return columns, scales
    # An intercept lies where predictors are 0, which may be far from the data.
    reaches = (
        context.prior_sd(1 / each.scale.spread, sizes.get(each.column.name, 0)) * each.scale.centre
        for each in design.columns
    )
    own = context.prior_sd(1, sizes.get(intercept_name(group), 0))
    return [_INTERCEPT, *columns], [math.hypot(own, *reaches), *scales]


def _fit_effect(column: DesignColumn, scale: float, by: str, context: Context) -> Effect:
    name, term = f"{column.name}|{by}", f"{column.term}|{by}_sigma"
    if name in context.names:
        raise formula_error(f"The effect `{name}` is there twice. A slope alone is `(0 + x | {by})`.")
    sd = context.parameter(term + column.suffix, call("half_normal", scale), "positive", term)
    return Effect(context.names.exact(name), sd, None if column is _INTERCEPT else column.code)
