"""Variables: what a term's operands become, as one or several columns fitted to the training rows."""

from collections.abc import Callable

from mixwell.errors import InputError
from mixwell.frontends.formula.code import call, number
from mixwell.frontends.formula.expansion import check_count
from mixwell.frontends.formula.syntax import Node
from mixwell.frontends.formula.translation import AS_CATEGORY, label
from mixwell.frontends.formula.variables import bases
from mixwell.frontends.formula.variables.base import Definitions, Variable
from mixwell.frontends.formula.variables.categories import category
from mixwell.frontends.formula.variables.monotonic import monotonic

BASES: dict[str, Callable[[Node, Definitions], Variable]] = {
    **dict.fromkeys(AS_CATEGORY, category),
    "bs": bases.bspline,
    "ns": bases.natural_spline,
    "poly": bases.polynomial,
    "fourier": bases.fourier,
}
"""Functions that turn their first argument into columns, by name. A new one joins `translation.CURVES`."""


def variable_of(node: Node, term: str, definitions: Definitions) -> Variable:
    """`term` is the product that it stands in. Each term has a monotonic curve of its own, as in brms."""
    key = (label(node), term if node.calls("mo") else "")
    if key not in definitions.variables:
        definitions.variables[key] = _fitted(node, term, definitions)
    return definitions.variables[key]


def _straight_part(smooth: Node, definitions: Definitions) -> Variable:
    """With no penalty, it is a coefficient like any other. A number in `by` gets the curve's mean too."""
    given = smooth.arguments("x", "by")
    x, name = definitions.frame.code(given["x"]), f"s({label(given['x'])})"
    slope = x - call("mean", x)
    if "by" in given and not variable_of(given["by"], "", definitions).factor:
        return Variable(name, {"mean": number(1), "slope": slope})
    return Variable(f"{name}_slope", {None: slope})


def _fitted(node: Node, term: str, definitions: Definitions) -> Variable:
    if node.calls("mo"):
        return monotonic(node, term, definitions)
    if node.calls("s"):
        return _straight_part(node, definitions)
    if node.calls(*BASES):
        return BASES[node.value](node, definitions)
    frame = definitions.frame
    column = frame.data.get(node.value) if node.kind == "name" else None
    if column is not None and column.is_text:
        return category(node, definitions)
    name, code = label(node), frame.code(node)
    if column is None:
        return Variable(name, {None: code})
    try:
        column.numbers()
    except InputError as error:
        (problem,) = error.problems
        detail = f"{problem.detail} If it holds categories, write `C({name})`."
        raise InputError(problem.model_copy(update={"detail": detail})) from None
    if len(column.shape) == 2:
        check_count(column.shape[1])
        return Variable(name, {str(k): code.indexed(":", str(k)) for k in range(column.shape[1])})
    return Variable(name, {None: code})
