"""Coefficients that all rows share."""

from dataclasses import dataclass, field

import numpy as np

from mixwell.frontends.formula import writing
from mixwell.frontends.formula.design import Block, blocks, predictors
from mixwell.frontends.formula.frame import Frame
from mixwell.frontends.formula.scales import WIDTH, Scale, distance_from_zero, predictor_scales
from mixwell.frontends.formula.script import Script
from mixwell.frontends.formula.terms import Side
from mixwell.numerics.arrays import Floats

# Past this many levels, a lookup by label is cheaper than a column for each.
_MOST_INDICATORS = 24
_MOST_MEANS_WRITTEN = 500
_INDICATOR_SD = 0.5  # At most.


@dataclass
class Effects:
    """Summands of the linear predictor, and of its mean over the training rows."""

    by_row: list[str] = field(default_factory=list)
    at_means: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Lookup:
    """A block with one factor of many levels: a labelled vector, times a slope if it has one."""

    name: str
    factor: str
    full: bool
    slope: str
    scale: Scale | None
    means: Floats


def write_fixed(side: Side, spread: float, frame: Frame, script: Script) -> Effects:
    lookups, dense = [], []
    for block in blocks(side, frame):
        if lookup := _as_lookup(block, frame, script):
            lookups.append(lookup)
        else:
            dense.append(block)
    columns = predictors(dense)
    scales, widths = predictor_scales(columns, frame, intercept=side.intercept)
    names = [
        script.parameter(_visible(column.name), _normal(spread * width), term=column.term)
        for column, width in zip(columns, widths, strict=True)
    ]
    vectors = [script.claim(_visible(lookup.name)) for lookup in lookups]

    effects = Effects()
    if len(columns) == 1:
        effects.by_row.append(f"{names[0]} * {columns[0].code}")
        effects.at_means.append(f"{names[0]} * {scales[0].centre_text}")
    elif columns:
        slopes, design = script.fresh("coefficients"), script.fresh("design")
        script.write(writing.bracketed(f"{slopes} = [", names, "]"))
        script.write(writing.bracketed(f"{design} = columns(", [column.code for column in columns], ")"))
        effects.by_row.append(f"{design} @ {slopes}")
        effects.at_means.append(writing.bracketed("[", [s.centre_text for s in scales], f"] @ {slopes}"))

    for lookup, vector in zip(lookups, vectors, strict=True):
        index = writing.column(lookup.factor)
        if not lookup.full:
            index = f"contrast({index})"
        prior = script.prior([lookup.name], _normal(spread * _width(lookup, lookups, scales)))
        script.write(f"param {vector}[{index}] ~ {prior}")
        effects.by_row.append(f"{vector}[{index}]" + (f" * {lookup.slope}" if lookup.slope else ""))
        effects.at_means.append(_at_means(vector, lookup.means))
    return effects


def _normal(size: float) -> str:
    return f"normal(0, {writing.number(WIDTH * size)})"


def _visible(name: str) -> str:
    """A name that starts with a dot would be left out of the summary."""
    return f"I({name})" if name.startswith(".") else name


def _as_lookup(block: Block, frame: Frame, script: Script) -> _Lookup | None:
    factor, *others = sorted(block.variables, key=lambda variable: variable.factor is None)
    if factor.factor is None or block.size <= _MOST_INDICATORS or any(None not in v.parts for v in others):
        return None
    if any(script.gives(predictor.name) for predictor in block.predictors()):
        return None
    slope = " * ".join(variable.parts[None] for variable in others)
    values = frame.values(slope, block.name) if slope else None
    means = np.bincount(frame.labels(factor.factor).codes, values)[not factor.full :] / frame.rows
    scale = None if values is None else Scale.of(values)
    return _Lookup(block.name, factor.factor, factor.full, slope, scale, means)


def _width(lookup: _Lookup, lookups: list[_Lookup], dense: list[Scale]) -> float:
    if lookup.scale:
        return 1 / lookup.scale.spread
    # The levels are intercepts for this factor's slopes, and for all slopes if the model has no other.
    slopes = [other.scale for other in lookups if other.scale and other.factor == lookup.factor]
    return distance_from_zero(slopes + (dense if lookup.full else [])) / _INDICATOR_SD


def _at_means(vector: str, means: Floats) -> str:
    if len(means) > _MOST_MEANS_WRITTEN or not np.ptp(means):
        return f"sum({vector}) * {writing.number(float(means.mean()), 5)}"
    return writing.bracketed("[", [writing.number(mean, 5) for mean in means], f"] @ {vector}")
