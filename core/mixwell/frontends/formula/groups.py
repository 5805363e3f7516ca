"""Effects that vary by group. They are written centred; the compiler chooses how to sample them."""

import itertools

from mixwell.frontends.formula import writing
from mixwell.frontends.formula.design import Predictor, blocks, column_named, predictors
from mixwell.frontends.formula.frame import Frame
from mixwell.frontends.formula.scales import WIDTH, distance_from_zero, predictor_scales
from mixwell.frontends.formula.script import Script
from mixwell.frontends.formula.syntax import refusal
from mixwell.frontends.formula.terms import Group

_INTERCEPT = Predictor("1", None, "")


def write_group(group: Group, spread: float, frame: Frame, script: Script) -> list[str]:
    """Gives the summands of the linear predictor."""
    by = ":".join(group.by)
    names = [column_named(node) for node in group.by.values()]
    for name in names:
        frame.labels(name)  # Refuses what is not one label for each row.
    index = ", ".join(map(writing.column, names))
    if len(names) > 1:
        index = f"interaction({index})"

    columns, widths = _columns(group, frame)
    sigmas = []
    for column, width in zip(columns, widths, strict=True):
        if script.has(f"{column.name}|{by}"):
            detail = f"The effect `{column.name}|{by}` is there twice. A slope alone is `(0 + x | {by})`."
            raise refusal(detail)
        term = f"{column.term}|{by}_sigma"
        default = f"half_normal({writing.number(WIDTH * spread * width)})"
        sigmas.append(script.parameter(term + column.suffix, default, ": positive", term=term))
    effects = [script.claim(f"{column.name}|{by}") for column in columns]

    if group.correlated and len(columns) > 1:
        matrix = _write_correlated(by, index, columns, sigmas, script)
        for place, effect in enumerate(effects):
            script.write(f"report {effect} = {matrix}[:, {place}]")
        gathers = [f"{matrix}[{index}, {place}]" for place in range(len(columns))]
    else:
        for effect, sigma in zip(effects, sigmas, strict=True):
            script.write(f"param {effect}[{index}] ~ normal(0, {sigma})")
        gathers = [f"{effect}[{index}]" for effect in effects]
    return [" * ".join(filter(None, (gather, c.code))) for gather, c in zip(gathers, columns, strict=True)]


def _columns(group: Group, frame: Frame) -> tuple[list[Predictor], list[float]]:
    """With each column, the size of an effect that would move the linear predictor by 1."""
    columns = predictors(blocks(group.effects, frame))
    scales, widths = predictor_scales(columns, frame, intercept=group.effects.intercept)
    if not group.effects.intercept:
        return columns, widths
    return [_INTERCEPT, *columns], [distance_from_zero(scales), *widths]


def _write_correlated(
    by: str, index: str, columns: list[Predictor], sigmas: list[str], script: Script
) -> str:
    size = len(columns)
    shape = f"[{size}, {size}]: cholesky_corr"
    factor, matrix = script.fresh(f".{by}_cholesky"), script.fresh(f".{by}_effects")
    script.write(f"param {factor}{shape} ~ {script.prior([f'{by}_corr'], 'lkj_corr_cholesky(2)', shape)}")
    for (i, first), (j, second) in itertools.combinations(enumerate(columns), 2):
        name = script.claim(f"{by}_corr[{first.name}, {second.name}]")
        script.write(f"report {name} = {factor}[{i}] @ {factor}[{j}]")
    arguments = [str([0] * size), f"diag_pre_multiply([{', '.join(sigmas)}], {factor})"]
    script.write(
        writing.bracketed(f"param {matrix}[{index}, {size}] ~ multi_normal_cholesky(", arguments, ")")
    )
    return matrix
