"""Trees and values as text. Whatever a user wrote is quoted or rebuilt here, so that it stays text."""

import json
import re
from collections.abc import Callable, Sequence

from mixwell.frontends.formula.syntax import FORMULA, Node, refusal
from mixwell.schema.limits import Limits

_PLAIN_NAME = re.compile(r"[^\W\d]\w*")
_RESERVED = {"and", "or", "not", "param", "report", "target", "data", "pi", "inf"}
_WIDTH = 100
# What formulas have and the model language lacks.
_SHORTHANDS = {
    "I": "{0}",
    "center": "({0} - mean({0}))",
    "scale": "(({0} - mean({0})) / sd({0}))",
    "log2": "(log({0}) / log(2))",
    "log10": "(log({0}) / log(10))",
}


def quote(name: str) -> str:
    plain = _PLAIN_NAME.fullmatch(name) and name not in _RESERVED
    return name if plain else f"`{name.replace('`', '``')}`"


def column(name: str) -> str:
    return f"data.{quote(name)}"


def has_level(name: str, level: str) -> str:
    return f"({column(name)} == {json.dumps(level, ensure_ascii=False)})"


def printable(text: str) -> str:
    """On one line, for use in a name or a comment."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def number(value: float, digits: int = 3) -> str:
    return repr(float(f"{value:.{digits}g}") + 0.0).removesuffix(".0")


def bracketed(start: str, items: Sequence[str], end: str) -> str:
    """On one line if it fits."""
    line = start + ", ".join(items) + end
    if len(line) <= _WIDTH:
        return line
    lines = [""]
    for item in items:
        if lines[-1] and len(lines[-1]) + len(item) > _WIDTH:
            lines.append("")
        lines[-1] += f" {item},"
    return start + "".join(f"\n   {line}" for line in lines).removesuffix(",") + "\n" + end


def summed(items: Sequence[str]) -> str:
    line = " + ".join(items)
    if len(line) <= _WIDTH or len(items) == 1:
        return line
    return "(\n    " + "\n    + ".join(item.replace("\n", "\n    ") for item in items) + "\n)"


def label(node: Node) -> str:
    """As it stands in a coefficient's name."""
    if node.kind in ("name", "text"):
        return printable(node.value if node.kind == "name" else f"'{node.value}'")
    return _assemble(node, [label(operand) for operand in node.operands])


def code(node: Node, name: Callable[[Node], str], limits: Limits) -> str:
    """As an expression of the model language. `name` says what a name stands for."""
    if node.kind == "name":
        return name(node)
    if node.kind == "text":
        return json.dumps(node.value, ensure_ascii=False)
    if node.kind == "dot" or node.joins(":", "|", "||"):
        raise refusal(f"`{label(node)}` is a term, and cannot stand inside a function.", node)
    operands = [code(operand, name, limits) for operand in node.operands]
    if node.calls(*_SHORTHANDS):
        operand = sole_operand(node)
        enclosed = f"({operands[0]})" if operand.kind in ("chain", "unary") else operands[0]
        text = _SHORTHANDS[node.value].format(enclosed)
    else:
        text = _assemble(node, operands)
    check_length(len(text), limits)
    return text


def sole_operand(call: Node) -> Node:
    if len(call.operands) != 1:
        raise refusal(f"`{call.value}()` takes one argument.", call)
    return call.operands[0]


def check_length(characters: int, limits: Limits) -> None:
    what = "The length of the model text that the formula becomes"
    limits.enforce("max_model_characters", characters, what, FORMULA)


def _assemble(node: Node, operands: list[str]) -> str:
    match node.kind:
        case "call":
            return f"{node.value}({', '.join(operands)})"
        case "list":
            return f"[{', '.join(operands)}]"
        case "brackets":
            return f"({operands[0]})"
        case "unary":
            return f"not {operands[0]}" if node.value == "not" else node.value + operands[0]
        case "chain":
            joints = [sign if sign in ("^", ":") else f" {sign} " for sign in node.operators]
            return "".join(map(str.__add__, ["", *joints], operands))
    return node.value
