"""The arithmetic in a formula, as a coefficient's name and as an expression of the model language."""

from collections.abc import Callable

from mixwell.frontends.formula.code import FORMULA, Code, call, concatenate, joined, printable, string
from mixwell.frontends.formula.syntax import Node, formula_error
from mixwell.schema.limits import Limits

# Functions that formulas have and the model language lacks.
_SHORTHANDS: dict[str, Callable[[Code], Code]] = {
    "I": lambda x: x,
    "center": lambda x: (x - call("mean", x)).as_factor(),
    "scale": lambda x: _ratio((x - call("mean", x)).as_factor(), call("sd", x)),
    "log2": lambda x: _ratio(call("log", x), call("log", 2)),
    "log10": lambda x: _ratio(call("log", x), call("log", 10)),
}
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
    if node.kind == "dot" or node.joins(":", "|", "||"):
        raise formula_error(f"`{label(node)}` is a term, and cannot stand inside a function.", node)
    if node.calls(*_SHORTHANDS):
        operand = translate(node.sole_operand(), name, limits, depth + _ADDED_BRACKETS)
        code = _SHORTHANDS[node.value](operand.as_factor())
    else:
        code = _assemble(node, [translate(operand, name, limits, depth + 1) for operand in node.operands])
    check_length(len(str(code)), limits)
    return code.at(node.source)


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
