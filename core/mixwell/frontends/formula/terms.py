"""The algebra of terms: what `+ - : * / ^` and `|` expand to."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from mixwell.errors import LimitError, Problem
from mixwell.frontends.formula.syntax import FORMULA, Node, refusal
from mixwell.frontends.formula.writing import label, sole_operand

MOST_TERMS = 2_000

Term = dict[str, Node]
"""A product of variables, by their labels."""
_Terms = dict[frozenset[str], Term]


@dataclass
class Side:
    """The right of `~`, or the left of `|`."""

    intercept: bool = True
    terms: list[Term] = field(default_factory=list)
    """Lower orders first."""
    offsets: list[Node] = field(default_factory=list)
    groups: list["Group"] = field(default_factory=list)


@dataclass(frozen=True)
class Group:
    effects: Side
    by: Term
    correlated: bool


def expand(node: Node, others: Sequence[str]) -> Side:
    """`others` are the columns that a dot stands for."""
    side = Side()
    terms: _Terms = {}
    for adds, part in _summands(node):
        if part.kind == "number" and float(part.value) in (0, 1):
            side.intercept = adds == (float(part.value) == 1)
        elif adds and part.calls("offset"):
            side.offsets.append(sole_operand(part))
        elif adds and part.kind == "brackets" and part.operands[0].joins("|", "||"):
            side.groups += _groups(part.operands[0])
        else:
            _add(terms, _terms(part, others), adds)
    side.terms = sorted(terms.values(), key=len)
    return side


def check_count(count: int) -> None:
    if count > MOST_TERMS:
        detail = f"The formula expands to more than {MOST_TERMS:,} terms or columns. Use fewer interactions."
        raise LimitError(Problem(detail=detail, pointer=FORMULA))


def _summands(node: Node, adds: bool = True) -> Iterable[tuple[bool, Node]]:
    if node.joins("+", "-"):
        for sign, operand in zip(("+", *node.operators), node.operands, strict=True):
            yield from _summands(operand, adds == (sign == "+"))
    elif node.kind == "unary" and node.value != "not":
        yield from _summands(node.operands[0], adds == (node.value == "+"))
    elif node.kind == "brackets" and _sets_intercept(node.operands[0]):
        yield from _summands(node.operands[0], adds)
    else:
        yield adds, node


def _sets_intercept(node: Node) -> bool:
    return any(part.kind == "number" for _, part in _summands(node))


def _groups(bar: Node) -> list[Group]:
    effects = expand(bar.operands[0], ())
    if effects.offsets or effects.groups or not (effects.intercept or effects.terms):
        raise refusal("Left of `|` stand the terms that vary by group, as in `(1 + x | g)`.", bar)
    return [Group(effects, by, bar.operators[0] == "|") for by in _terms(bar.operands[1], ()).values()]


def _terms(node: Node, others: Sequence[str]) -> _Terms:
    if node.kind == "name" or (node.kind == "call" and not node.calls("offset")):
        return _keyed([{label(node): node}])
    if node.kind == "dot" and others:
        return _keyed(
            {label(name): name} for name in (Node("name", other, node.position) for other in others)
        )
    if node.kind == "brackets":
        return _terms(node.operands[0], others)
    if node.joins("+", "-"):
        terms: _Terms = {}
        for adds, part in _summands(node):
            _add(terms, _terms(part, others), adds)
        return terms
    if node.joins("*", "/", ":"):
        terms = _terms(node.operands[0], others)
        for sign, operand in zip(node.operators, node.operands[1:], strict=True):
            terms = _combine(terms, sign, _terms(operand, others))
        return terms
    if node.joins("^", "**"):
        return _power(node, _terms(node.operands[0], others))
    if node.joins("|", "||") or node.calls("offset"):
        example = "offset(log(t))" if node.kind == "call" else "(1 | g)"
        raise refusal(f"`{label(node)}` must be added by itself, as in `y ~ x + {example}`.", node)
    raise refusal(f"`{label(node)}` is not a term. Put arithmetic inside I(), as in `I(2 * x)`.", node)


def _combine(left: _Terms, sign: str, right: _Terms) -> _Terms:
    outer = list(left.values())
    if sign == "/":
        outer = [{name: node for term in outer for name, node in term.items()}]
    products = _keyed(a | b for a, b in itertools.product(outer, right.values()))
    if sign == ":":
        return products
    return _keyed([*left.values(), *(right.values() if sign == "*" else ()), *products.values()])


def _power(node: Node, base: _Terms) -> _Terms:
    exponent = node.operands[1]
    # R would quietly read `x^2` as `x`.
    if len(base) < 2 or exponent.kind != "number" or not 1 <= float(exponent.value) <= 20:
        raise refusal(f"In a formula `^` crosses terms. For a power, write `I({label(node)})`.", node)
    terms = base
    for _ in range(int(float(exponent.value)) - 1):
        terms = _combine(terms, "*", base)
    return terms


def _add(terms: _Terms, more: _Terms, adds: bool) -> None:
    for key, term in more.items():
        if adds:
            terms.setdefault(key, term)
        else:
            terms.pop(key, None)
    check_count(len(terms))


def _keyed(terms: Iterable[Term]) -> _Terms:
    keyed: _Terms = {}
    for term in terms:
        keyed.setdefault(frozenset(term), term)
        check_count(len(keyed))
    return keyed
