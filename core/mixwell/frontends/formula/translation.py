"""The arithmetic in a formula, as a coefficient's name and as an expression of the model language."""

from collections.abc import Callable
from dataclasses import replace

from mixwell.frontends.formula.code import FORMULA, Code, call, concatenate, joined, printable, string
from mixwell.frontends.formula.syntax import Node, formula_error
from mixwell.schema.limits import Limits

# Functions that make terms, and have no value as numbers.
AS_CATEGORY = ("C", "T", "S", "factor", "as.factor", "ordered", "as.ordered", "relevel")
CURVES = ("bs", "ns", "poly", "fourier", "mo", "s", "gp", "hsgp")
# Functions that formulas have and the model language lacks.
_SHORTHANDS: dict[str, Callable[[Code], Code]] = {
    **dict.fromkeys(("I", "as.numeric", "as.Date"), lambda x: x),
    "center": lambda x: (x - call("mean", x)).as_factor(),
    **dict.fromkeys(
        ("scale", "standardize"), lambda x: _ratio((x - call("mean", x)).as_factor(), call("sd", x))
    ),
}
# R's names for functions of the model language.
_RENAMED = {"ifelse": "where", "pmax": "maximum", "pmin": "minimum", "plogis": "inv_logit", "qlogis": "logit"}
TRUTHS = {"TRUE": True, "True": True, "FALSE": False, "False": False}
# The most levels of brackets that a shorthand, or a statement, puts around an expression.
_ADDED_BRACKETS = 3


def label(node: Node) -> str:
    """As it stands in a coefficient's name."""
    if node.kind in ("name", "text"):
        return printable(node.value if node.kind == "name" else f"'{node.value}'")
    return str(_assemble(node, [concatenate(label(operand)) for operand in node.operands]))


def translate(node: Node, name: Callable[[str], Code], limits: Limits, depth: int = _ADDED_BRACKETS) -> Code:
    """`name` says what a name stands for. `depth` counts the brackets that may enclose the result."""
    limits.enforce("max_model_nesting", depth, "The formula's depth", FORMULA)
    if node.kind in ("name", "text"):
        return (name if node.kind == "name" else string)(node.value).at(node.source)
    if node.kind == "dot" or node.joins(":", "|", "||") or node.calls(*AS_CATEGORY, *CURVES):
        raise formula_error(f"`{label(node)}` is a term, and cannot stand inside a function.", node)
    if node.calls("scale") and len(node.operands) > 1:
        node = _plain_scaling(node)
    if node.calls("c"):
        node = replace(node, kind="list")
    if node.kind == "call":
        node = replace(node, value=_RENAMED.get(node.value, node.value.removeprefix("np.")))
    if node.calls(*_SHORTHANDS):
        operand = translate(node.sole_operand(), name, limits, depth + _ADDED_BRACKETS)
        code = _SHORTHANDS[node.value](operand.as_factor())
    else:
        code = _assemble(node, [translate(operand, name, limits, depth + 1) for operand in node.operands])
    check_length(len(str(code)), limits)
    return code.at(node.source)


def truth_of(node: Node) -> bool:
    """Of a setting, where R's `T` and `F` cannot be columns."""
    truth = (TRUTHS | {"T": True, "F": False}).get(node.value)
    if truth is None or node.kind != "name":
        raise formula_error(f"`{label(node)[:40]}` must be TRUE or FALSE.", node)
    return truth


def _plain_scaling(node: Node) -> Node:
    """`scale(x, scale = FALSE)` is `center(x)`."""
    given = node.arguments("x", "center", "scale")
    centres, scales = (name not in given or truth_of(given[name]) for name in ("center", "scale"))
    if not centres:
        raise formula_error("`scale()` always centres. Write `I(x / sd(x))`.", node)
    return replace(node, value="scale" if scales else "center", operands=(given["x"],))


def check_length(characters: int, limits: Limits) -> None:
    what = "The length of the model text that the formula becomes"
    limits.enforce("max_model_characters", characters, what, FORMULA)


def _ratio(numerator: Code, denominator: Code) -> Code:
    return concatenate("(", numerator, " / ", denominator, ")")


def _assemble(node: Node, operands: list[Code]) -> Code:
    match node.kind:
        case "call":
            return call(node.value, *operands)
        case "keyword":
            return concatenate(f"{node.value}=", operands[0])
        case "list":
            return concatenate("[", joined(", ", operands), "]")
        case "brackets":
            return concatenate("(", operands[0], ")")
        case "unary":
            sign = "not " if node.value == "not" else node.value
            return concatenate(sign, operands[0], needs_brackets=True)
        case "chain":
            signs = ["", *(sign if sign in ("^", ":") else f" {sign} " for sign in node.operators)]
            parts = (part for pair in zip(signs, operands, strict=True) for part in pair)
            return concatenate(*parts, needs_brackets=True)
    return concatenate(node.value)
