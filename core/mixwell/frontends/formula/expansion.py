"""What `+ - : * / ^` and `|` expand to, after Wilkinson and Rogers (1973) and lme4."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from mixwell.errors import LimitError, Problem
from mixwell.frontends.formula.code import FORMULA
from mixwell.frontends.formula.syntax import Node, formula_error
from mixwell.frontends.formula.translation import CURVES, label

MOST_TERMS = 2_000
_HIGHEST_ORDER = 20

Product = dict[str, Node]
"""A product of variables, by their labels."""
_Terms = dict[frozenset[str], Product]


@dataclass(frozen=True)
class Vocabulary:
    dot: Sequence[str]
    """The columns that `.` stands for."""
    specials: Collection[str]
    """The functions, such as `offset`, that are terms of their own kind and cannot be crossed."""


@dataclass
class Side:
    """The right of `~`, or the left of `|`."""

    intercept: bool = True
    products: list[Product] = field(default_factory=list)
    """Lower orders first."""
    specials: dict[str, list[Node]] = field(default_factory=dict)
    """The calls of each special function."""
    groups: list["Group"] = field(default_factory=list)

    def variables(self) -> Iterator[Node]:
        """Every expression that reads the data."""
        for product in self.products:
            yield from product.values()
        yield from itertools.chain(*self.specials.values())
        for group in self.groups:
            yield from group.effects.variables()
            yield from group.by.values()


@dataclass(frozen=True)
class Group:
    effects: Side
    by: Product
    correlated: bool

    @property
    def name(self) -> str:
        return ":".join(self.by)


def expand(node: Node, vocabulary: Vocabulary) -> Side:
    side = Side()
    terms: _Terms = {}
    for adds, part in _summands(node):
        if part.kind == "number" and float(part.value) in (0, 1):
            side.intercept = adds == (float(part.value) == 1)
        elif adds and not side.intercept and label(part) == "Intercept" and "Intercept" not in vocabulary.dot:
            side.intercept = True  # brms's `0 + Intercept`, whose prior is not centred. A given one never is.
        elif adds and part.calls(*vocabulary.specials):
            side.specials.setdefault(part.value, []).append(part)
            _add(terms, _unpenalised(part), adds)
        elif adds and part.kind == "brackets" and part.operands[0].joins("|", "||"):
            side.groups += _groups(part.operands[0], replace(vocabulary, dot=()))
        else:
            _add(terms, _terms(part, vocabulary), adds)
    side.products = sorted(terms.values(), key=len)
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


def _unpenalised(special: Node) -> _Terms:
    """What a smooth adds to the fixed effects: its slope, for each level of `by` or times `by`."""
    unnamed = [each for each in special.operands if each.kind != "keyword"]
    named = {each.value: each.operands[0] for each in special.operands if each.kind == "keyword"}
    x, kind = named.get("x", unnamed[0] if unnamed else None), named["bs"].value if "bs" in named else "tp"
    if not special.calls("s") or x is None or kind not in ("tp", "cr"):
        return {}
    slope, by = replace(special, operands=(x,)), named.get("by")
    if by is None:
        return _keyed([{label(slope): slope}])
    return _keyed([{label(slope): replace(special, operands=(x, by)), label(by): by}])


def _groups(bar: Node, vocabulary: Vocabulary) -> list[Group]:
    effects = expand(bar.operands[0], vocabulary)
    if effects.specials or effects.groups or not (effects.intercept or effects.products):
        raise formula_error("Left of `|` stand the terms that vary by group, as in `(1 + x | g)`.", bar)
    return [
        Group(effects, by, bar.operators[0] == "|") for by in _terms(bar.operands[1], vocabulary).values()
    ]


def _terms(node: Node, vocabulary: Vocabulary) -> _Terms:
    if node.kind == "name" or (node.kind == "call" and not node.calls(*vocabulary.specials)):
        return _keyed([{label(node): node}])
    if node.kind == "dot" and vocabulary.dot:
        return _keyed(
            {label(name): name}
            for name in (replace(node, kind="name", value=other) for other in vocabulary.dot)
        )
    if node.kind == "brackets":
        return _terms(node.operands[0], vocabulary)
    if node.joins("+", "-"):
        terms: _Terms = {}
        for adds, part in _summands(node):
            _add(terms, _terms(part, vocabulary), adds)
        return terms
    if node.joins("*", "/", ":"):
        terms = _terms(node.operands[0], vocabulary)
        for sign, operand in zip(node.operators, node.operands[1:], strict=True):
            terms = _combine(terms, sign, _terms(operand, vocabulary))
        return terms
    if node.joins("^", "**"):
        return _power(node, _terms(node.operands[0], vocabulary))
    if node.joins("|", "||") or node.calls(*vocabulary.specials):
        example = label(node) if node.kind == "call" else "(1 | g)"
        detail = f"`{label(node)}` must be added by itself, as in `y ~ x + {example}`."
        if node.calls(*CURVES):
            detail += f" For a curve in each group, write `g + {node.value}(x, by = g)`."
        raise formula_error(detail, node)
    raise formula_error(f"`{label(node)}` is not a term. Put arithmetic inside I(), as in `I(2 * x)`.", node)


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
    if len(base) < 2 or exponent.kind != "number" or not 1 <= float(exponent.value) <= _HIGHEST_ORDER:
        raise formula_error(f"In a formula `^` crosses terms. For a power, write `I({label(node)})`.", node)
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


def _keyed(terms: Iterable[Product]) -> _Terms:
    keyed: _Terms = {}
    for term in terms:
        keyed.setdefault(frozenset(term), term)
        check_count(len(keyed))
    return keyed
