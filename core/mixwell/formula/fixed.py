"""Coefficients that all rows share."""

from dataclasses import dataclass, field

import numpy as np

from mixwell.formula import writing
from mixwell.formula.design import Block, predictors
from mixwell.formula.frame import Frame
from mixwell.formula.scales import WIDTH, Scale, predictor_scales
from mixwell.formula.script import Script

# Past this many levels, a lookup by label is cheaper than a column for each.
_MOST_INDICATORS = 24
_MOST_MEANS_WRITTEN = 500


@dataclass
class Effects:
    """Summands of the linear predictor, and of its mean over the training rows."""

    by_row: list[str] = field(default_factory=list)
    at_means: list[str] = field(default_factory=list)


def write_fixed(blocks: list[Block], spread: float, frame: Frame, script: Script) -> Effects:
    effects = Effects()
    gathered = [block for block in blocks if _is_gathered(block, script)]
    columns = predictors([block for block in blocks if block not in gathered])
    scales, inflations = predictor_scales(columns, frame)
    names = []
    for column, scale, inflation in zip(columns, scales, inflations, strict=True):
        default = _normal(WIDTH * spread * inflation / scale.spread)
        names.append(script.parameter(_visible(column.name), default, term=column.term))
    vectors = [script.claim(_visible(block.name)) for block in gathered]
    if len(columns) == 1:
        effects.by_row.append(f"{names[0]} * {columns[0].code}")
        effects.at_means.append(f"{names[0]} * {scales[0].centre_text}")
    elif columns:
        slopes, design = script.fresh("coefficients"), script.fresh("design")
        script.write(writing.bracketed(f"{slopes} = [", names, "]"))
        script.write(writing.bracketed(f"{design} = columns(", [column.code for column in columns], ")"))
        effects.by_row.append(f"{design} @ {slopes}")
        effects.at_means.append(writing.bracketed("[", [s.centre_text for s in scales], f"] @ {slopes}"))
    for block, vector in zip(gathered, vectors, strict=True):
        _write_gather(block, vector, spread, frame, script, effects)
    return effects


def _normal(scale: float) -> str:
    return f"normal(0, {writing.number(scale)})"


def _visible(name: str) -> str:
    """A name that starts with a dot would be left out of the summary."""
    return f"I({name})" if name.startswith(".") else name


def _is_gathered(block: Block, script: Script) -> bool:
    wide = [variable for variable in block.variables if variable.factor or len(variable.parts) > 1]
    if len(wide) != 1 or not wide[0].factor or block.size <= _MOST_INDICATORS:
        return False
    plain = all(None in variable.parts for variable in block.variables if not variable.factor)
    return plain and not (any(script.gives(p.name) for p in block.predictors()))


def _write_gather(
    block: Block, vector: str, spread: float, frame: Frame, script: Script, effects: Effects
) -> None:
    factor = next(variable for variable in block.variables if variable.factor)
    assert factor.factor is not None
    slope = " * ".join(variable.parts[None] for variable in block.variables if not variable.factor)
    values = frame.values(slope, block.name) if slope else np.ones(frame.rows)
    index = writing.column(factor.factor)
    if not factor.full:
        index = f"contrast({index})"
    # An indicator's sd is at most a half.
    default = _normal(WIDTH * spread / (Scale.of(values).spread if slope else 0.5))
    script.write(f"param {vector}[{index}] ~ {script.prior([block.name], default)}")
    effects.by_row.append(f"{vector}[{index}]" + (f" * {slope}" if slope else ""))
    means = np.bincount(frame.labels(factor.factor).codes, values)[not factor.full :] / frame.rows
    if len(means) > _MOST_MEANS_WRITTEN:
        effects.at_means.append(f"sum({vector}) * {writing.number(float(means.mean()), 5)}")
    else:
        effects.at_means.append(
            writing.bracketed("[", [writing.number(m, 5) for m in means], f"] @ {vector}")
        )
