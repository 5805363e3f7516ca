"""Monotonic effects of ordered predictors (Bürkner and Charpentier 2020, Br. J. Math. Stat. Psychol. 73).

The variable rises from 0 to the number of steps between its levels, by shares that are parameters. Its
coefficient is then the mean effect of a step.
"""

from dataclasses import replace

import numpy as np

from mixwell.data.spelling import number_in
from mixwell.frontends.formula.code import Code, call, concatenate, indicator, listed, number, string
from mixwell.frontends.formula.parameters import Parameter
from mixwell.frontends.formula.syntax import Node, formula_error
from mixwell.frontends.formula.translation import AS_CATEGORY, label
from mixwell.frontends.formula.variables.base import Definitions, Variable
from mixwell.frontends.formula.variables.categories import coding_of, with_levels
from mixwell.frontends.formula.variables.settings import EXACT_DIGITS, Settings

_MOST_STEPS = 100


def monotonic(node: Node, term: str, definitions: Definitions) -> Variable:
    frame, settings = definitions.frame, Settings(node, definitions.frame, "x", "levels")
    x = settings.x
    name = f"mo({label(x)})"
    term = term.replace(label(node), name)
    is_text = x.kind == "name" and frame.data[x.value].is_text
    has_labels = is_text or x.calls(*AS_CATEGORY) or "levels" in settings
    steps, levels = _of_labels(settings) if has_labels else _of_numbers(settings)
    if not 1 <= steps <= _MOST_STEPS:
        detail = f"`{name}` needs from 2 to {_MOST_STEPS + 1} levels, and has {steps + 1:,}."
        raise formula_error(f"{detail} For a smooth curve, write `s({label(x)})`.", node)
    levels = definitions.define(f"{term}_levels", levels.at(node.source))
    even = levels @ listed("[", [number(step) for step in range(1, steps + 1)], "]")
    if steps == 1:
        return Variable(name, {None: even})
    # Two monotonic variables may stand in one term.
    shares = f"{term}_shares" if term.count("mo(") == 1 else f"{term}_shares_{label(x)}"
    flat = listed("dirichlet([", [number(1)] * steps, "])").at(node.source)
    simplex = Parameter(definitions.names.exact(shares), flat, (number(steps),), "simplex")
    definitions.statements.append(definitions.priors.applied(simplex, shares).declaration())
    curve = levels @ concatenate("(", number(steps) * call("cumsum", simplex.name), ")")
    return Variable(name, {None: definitions.define(f"{term}_curve", curve, stand_in=even)})


def _of_labels(settings: Settings) -> tuple[int, Code]:
    """The number of steps, and an indicator of each level but the lowest."""
    x, frame = settings.x, settings.frame
    coding = coding_of(x, frame)
    column = frame.data[coding.column]
    is_listed = any(part.kind == "list" or part.calls("c") for part in settings.call.walk())
    if "levels" in settings:
        coding = with_levels(coding, settings.given["levels"])
    elif not (is_listed or column.has_given_order):
        if not np.isfinite([number_in(level) for level in coding.levels]).all():
            levels = ", ".join(str(string(level[:40])) for level in coding.levels[:10])
            raise formula_error(
                f"`{coding.column}` is text with no order. Give that, lowest first, as in "
                f"`mo({coding.column}, levels = c({levels}))`, or make its type an ordered one.",
                x,
            )
        coding = replace(coding, levels=tuple(sorted(coding.levels, key=number_in)))
    labels = frame.labels_code(coding.column)
    indicators = [indicator(labels, level) for level in coding.levels[1 : _MOST_STEPS + 1]]
    return len(coding.levels) - 1, listed("columns(", indicators, ")")


def _of_numbers(settings: Settings) -> tuple[int, Code]:
    """Each whole number in the range is a level, as in brms. Between levels the curve is straight."""
    x, values = settings.predictor()
    levels = np.unique(values)
    if not (levels % 1).any() and levels[-1] - levels[0] <= _MOST_STEPS:
        levels = np.arange(levels[0], levels[-1] + 1)
    knots = [number(level, EXACT_DIGITS) for level in levels[: _MOST_STEPS + 1].tolist()]
    inside = concatenate(x.as_factor(), " >= ", knots[0], " and ", x.as_factor(), " <= ", knots[-1])
    reason = f"`{label(settings.call)}` knows only the levels from {knots[0]} to {knots[-1]}."
    checked = x + call("require", inside, string(reason))
    return len(levels) - 1, listed("bspline(", [checked, listed("[", knots, "]"), number(1)], ")[:, 1:]")
