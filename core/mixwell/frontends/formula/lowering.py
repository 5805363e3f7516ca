"""A formula and its data become model text."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mixwell.data import Data
from mixwell.frontends.formula import writing
from mixwell.frontends.formula.families import FAMILIES, SCORED_ORDINAL, Family
from mixwell.frontends.formula.fixed import write_fixed
from mixwell.frontends.formula.frame import Frame
from mixwell.frontends.formula.groups import write_group
from mixwell.frontends.formula.outcome import Outcome, read_outcome
from mixwell.frontends.formula.scales import WIDTH, Scale, outcome_scale
from mixwell.frontends.formula.script import Script
from mixwell.frontends.formula.syntax import Node, parse_formula, refusal
from mixwell.frontends.formula.terms import Side, expand
from mixwell.schema.limits import Limits
from mixwell.schema.spec import Formula


def lower(formula: Formula, data: Data, missing: str, limits: Limits) -> str:
    """Priors are scaled to the complete rows. The text is the same whatever `missing` is: the language
    refuses or drops the other rows."""
    left, right = parse_formula(formula.formula, limits)
    on_left = {node.value for node in left.walk() if node.kind == "name"}
    side = expand(right, [name for name in data if name not in on_left])
    ordinal = formula.family == "ordinal"
    if ordinal:  # Its thresholds take the intercept's place.
        side = replace(side, intercept=True)
    if not (side.intercept or side.terms or side.groups):
        raise refusal("The formula has no terms. For an intercept alone, write `y ~ 1`.", right)
    if any(list(term) == [writing.label(left)] for term in side.terms):
        raise refusal(f"`{writing.label(left)}` is on both sides of `~`.", left)

    frame = Frame([left, *_nodes(side)], data, limits)
    outcome = read_outcome(left, formula, frame)
    family = SCORED_ORDINAL if outcome.scores else FAMILIES[formula.family]
    offsets = [frame.code(Node("call", "I", node.position, (node,))) for node in side.offsets]
    offset = sum((frame.values(code, "offset", stretch=True) for code in offsets), np.zeros(frame.rows))
    scale = outcome_scale(outcome, family, offset)
    # Without an intercept, the other terms must reach the outcome's level too.
    spread = scale.spread if side.intercept else math.hypot(scale.spread, scale.centre)

    script = Script(formula.priors, limits)
    script.write(f"# {writing.printable(' '.join(formula.formula.split()))}, family {formula.family}")
    level = script.claim("threshold" if ordinal else "Intercept") if side.intercept else ""
    fixed = write_fixed(side, spread, frame, script)
    summands = fixed.by_row
    if ordinal:
        shape = f"[{len(outcome.levels) - 1}]: ordered"
        _write_level(level, shape, Scale(float(offset.mean()), 2), [f"+ {m}" for m in fixed.at_means], script)
    elif side.intercept:
        _write_level(level, "", scale, [f"- {m}" for m in fixed.at_means], script)
        summands.insert(0, level)
    for group in side.groups:
        summands += write_group(group, spread, frame, script)
    slots = _write_family_parameters(family, outcome, spread, script)

    mu = script.fresh("mu")
    script.write(f"{mu} = {writing.summed([*summands, *offsets] or ['0'])}")
    slots["scores"] = writing.bracketed("[", [writing.number(score, 17) for score in outcome.scores], "]")
    likelihood = family.likelihood.format(mu=mu, threshold=level, trials=outcome.trials, **slots)
    script.write(f"{_write_outcome(outcome, script)} ~ {likelihood}")
    return script.text()


def _nodes(side: Side) -> Iterator[Node]:
    for term in side.terms:
        yield from term.values()
    yield from side.offsets
    for group in side.groups:
        yield from _nodes(group.effects)
        yield from group.by.values()


def _write_level(name: str, shape: str, scale: Scale, shifts: list[str], script: Script) -> None:
    """The default prior is for the predictors' means, where the data says most and sampling is easiest."""
    prior = script.prior(
        [name], f"normal({scale.centre_text}, {writing.number(WIDTH * scale.spread)})", shape
    )
    if script.gives(name) or not shifts:
        script.write(f"param {name}{shape} ~ {prior}")
        return
    centred = script.fresh(f".{name}_centred")
    script.write(f"param {centred}{shape} ~ {prior}")
    script.write(f"report {name} = {' '.join([centred, *shifts])}")


def _write_family_parameters(
    family: Family, outcome: Outcome, spread: float, script: Script
) -> dict[str, str]:
    slots = {}
    for name, default in family.parameters.items():
        # A predictor may be called `sigma` or `alpha`.
        shown = f"{outcome.label}_{name}" if script.has(name) else name
        constraint = "" if name in family.signed else ": positive"
        slots[name] = script.parameter(shown, default.format(spread=writing.number(spread)), constraint)
    return slots


def _write_outcome(outcome: Outcome, script: Script) -> str:
    if not outcome.recoded:
        return outcome.code
    name = script.fresh(f"{outcome.label}_rank")
    key = ", ".join(f"{rank} is {writing.printable(level)}" for rank, level in enumerate(outcome.levels))
    script.write(f"{name} = {outcome.code}  # {key}")
    return name
