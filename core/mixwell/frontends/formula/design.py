"""From terms to the columns of a design matrix, each as an expression of the model language."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from mixwell.errors import InputError, column_refusal
from mixwell.frontends.formula import writing
from mixwell.frontends.formula.frame import Frame
from mixwell.frontends.formula.syntax import Node, refusal
from mixwell.frontends.formula.terms import Side, Term, check_count

_AS_CATEGORY = ("C", "factor", "as.factor")

_Coding = dict[str, bool]
"""For each factor of a block, whether it keeps its first level."""


@dataclass(frozen=True)
class Predictor:
    """One column of the design."""

    term: str
    level: str | None
    code: str

    @property
    def name(self) -> str:
        return self.term + self.suffix

    @property
    def suffix(self) -> str:
        return "" if self.level is None else f"[{self.level}]"


@dataclass(frozen=True)
class Variable:
    label: str
    parts: dict[str | None, str]
    """The code of each of its columns, by level."""
    factor: str | None = None
    """The data column, if this is a category."""
    full: bool = True


@dataclass(frozen=True)
class Block:
    """The columns that are all the products of some variables."""

    variables: list[Variable]

    @property
    def name(self) -> str:
        return ":".join(variable.label for variable in self.variables)

    @property
    def size(self) -> int:
        return math.prod(len(variable.parts) for variable in self.variables)

    def predictors(self) -> Iterator[Predictor]:
        for parts in itertools.product(*(variable.parts.items() for variable in self.variables)):
            levels = [writing.printable(level) for level, _ in parts if level is not None]
            yield Predictor(self.name, ", ".join(levels) or None, " * ".join(code for _, code in parts))


def blocks(side: Side, frame: Frame) -> list[Block]:
    """A factor loses its first level wherever earlier terms already span what that level would add."""
    spanned: set[tuple[frozenset[str], frozenset[str]]] = set()
    if side.intercept:
        spanned.add((frozenset(), frozenset()))
    found = []
    for term in side.terms:
        factors = {name: column for name, node in term.items() if (column := _factor(node, frame))}
        numeric = frozenset(term.keys() - factors)
        check_count(2 ** len(factors))
        subsets = [s for size in range(len(factors) + 1) for s in itertools.combinations(factors, size)]
        fresh = [subset for subset in subsets if (numeric, frozenset(subset)) not in spanned]
        spanned.update((numeric, frozenset(subset)) for subset in fresh)
        found += [_block(term, factors, coding, frame) for coding in _merged(fresh)]
        check_count(len(found))
    return found


def predictors(chosen: list[Block]) -> list[Predictor]:
    check_count(sum(block.size for block in chosen))
    return [predictor for block in chosen for predictor in block.predictors()]


def column_named(node: Node) -> str:
    """The column in `g` or `C(g)`."""
    inner = writing.sole_operand(node) if node.calls(*_AS_CATEGORY) else node
    if inner.kind != "name":
        raise refusal(f"A category or group must be a column, which `{writing.label(inner)}` is not.", inner)
    return inner.value


def _factor(node: Node, frame: Frame) -> str | None:
    is_text = node.kind == "name" and node.value in frame.data and frame.data[node.value].is_text
    return column_named(node) if is_text or node.calls(*_AS_CATEGORY) else None


def _merged(subsets: list[tuple[str, ...]]) -> list[_Coding]:
    """A block and its product with one more reduced factor together span the product with all its levels."""
    codings = [dict.fromkeys(subset, False) for subset in subsets]
    index = 0
    while index < len(codings):
        short = codings[index]
        longer = (c for c in codings[index + 1 :] if len(c) == len(short) + 1 and short.items() <= c.items())
        long = next(longer, None)
        if long is None:
            index += 1
        else:
            (added,) = long.keys() - short
            long[added] = True
            del codings[index]
            index = 0
    return codings


def _block(term: Term, factors: dict[str, str], coding: _Coding, frame: Frame) -> Block:
    variables = []
    for label, node in term.items():
        if label not in factors:
            variables.append(_numeric(label, node, frame))
        elif label in coding:
            variables.append(_category(label, factors[label], coding[label], frame))
    return Block(variables)


def _category(label: str, column: str, full: bool, frame: Frame) -> Variable:
    levels = frame.labels(column).levels
    frame.limits.enforce("max_parameters", len(levels), f"The number of levels of `{column}`", "/data")
    if len(levels) < 2 and not full:
        reason = f'is "{levels[0][:40]}" in every row, so it has no effect to estimate. Leave it out.'
        raise column_refusal(column, reason)
    parts: dict[str | None, str] = {level: writing.has_level(column, level) for level in levels[not full :]}
    return Variable(label, parts, column, full)


def _numeric(label: str, node: Node, frame: Frame) -> Variable:
    code = frame.code(node)
    column = frame.data.get(node.value) if node.kind == "name" else None
    if column is None:
        return Variable(label, {None: code})
    try:
        column.numbers()
    except InputError as error:
        (problem,) = error.problems
        detail = f"{problem.detail} If it holds categories, write `C({label})`."
        raise InputError(problem.model_copy(update={"detail": detail})) from None
    if len(column.shape) == 2:
        check_count(column.shape[1])
        return Variable(label, {str(index): f"{code}[:, {index}]" for index in range(column.shape[1])})
    return Variable(label, {None: code})
