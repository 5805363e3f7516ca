"""The columns of a design matrix, each as an expression of the model language.

Factors are coded against their first level, and their interactions are split into subterms as patsy does,
so that no column repeats what earlier ones span.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from mixwell.errors import InputError, column_refusal
from mixwell.frontends.formula.code import Code, indicator, printable, product
from mixwell.frontends.formula.expansion import Side, check_count
from mixwell.frontends.formula.frame import AS_CATEGORY, ModelFrame
from mixwell.frontends.formula.syntax import Node, formula_error
from mixwell.frontends.formula.translation import label

_Coding = dict[str, bool]
"""For each factor of a subterm, whether it keeps its first level."""


@dataclass(frozen=True)
class DesignColumn:
    term: str
    level: str | None
    code: Code

    @property
    def name(self) -> str:
        return self.term + self.suffix

    @property
    def suffix(self) -> str:
        return "" if self.level is None else f"[{self.level}]"


@dataclass(frozen=True)
class Variable:
    """One operand of `:`, fitted to the training rows."""

    label: str
    columns: dict[str | None, Code]
    """By level, or by None for a single column of numbers."""
    factor: str | None = None
    """The data's column, if this is a category."""
    full_rank: bool = True
    """Whether a category keeps its first level."""


@dataclass(frozen=True)
class Subterm:
    """The columns that are all the products of some variables."""

    variables: list[Variable]

    @property
    def name(self) -> str:
        return ":".join(variable.label for variable in self.variables)

    @property
    def size(self) -> int:
        return math.prod(len(variable.columns) for variable in self.variables)

    def columns(self) -> Iterator[DesignColumn]:
        for parts in itertools.product(*(variable.columns.items() for variable in self.variables)):
            levels = [printable(level) for level, _ in parts if level is not None]
            yield DesignColumn(self.name, ", ".join(levels) or None, product(code for _, code in parts))


def subterms(side: Side, frame: ModelFrame) -> list[Subterm]:
    """A factor loses its first level wherever earlier terms already span what that level would add."""
    spanned: set[tuple[frozenset[str], frozenset[str]]] = set()
    if side.intercept:
        spanned.add((frozenset(), frozenset()))
    fitted: dict[str, Variable] = {}
    found = []
    for term in side.products:
        fitted |= {name: _variable(node, frame) for name, node in term.items() if name not in fitted}
        factors = [name for name in term if fitted[name].factor is not None]
        numeric = frozenset(term.keys() - factors)
        check_count(2 ** len(factors))
        subsets = [s for size in range(len(factors) + 1) for s in itertools.combinations(factors, size)]
        fresh = [subset for subset in subsets if (numeric, frozenset(subset)) not in spanned]
        spanned.update((numeric, frozenset(subset)) for subset in fresh)
        for coding in _merged(fresh):
            kept = [name for name in term if name in numeric or name in coding]
            found.append(Subterm([fitted[n] if coding.get(n, True) else _contrasts(fitted[n]) for n in kept]))
        check_count(len(found))
    return found


def design_columns(chosen: list[Subterm]) -> list[DesignColumn]:
    check_count(sum(subterm.size for subterm in chosen))
    return [column for subterm in chosen for column in subterm.columns()]


def column_named(node: Node) -> str:
    """The column in `g` or `C(g)`."""
    inner = node.sole_operand() if node.calls(*AS_CATEGORY) else node
    if inner.kind != "name":
        raise formula_error(f"A category or group must be a column, which `{label(inner)}` is not.", inner)
    return inner.value


def _merged(subsets: list[tuple[str, ...]]) -> list[_Coding]:
    """Two subterms that differ by one factor's contrasts become one, with all that factor's levels."""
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


def _variable(node: Node, frame: ModelFrame) -> Variable:
    if node.calls(*BASES):
        return BASES[node.value](node, frame)
    is_text = node.kind == "name" and node.value in frame.data and frame.data[node.value].is_text
    return _category(node, frame) if is_text else _numeric(node, frame)


def _category(node: Node, frame: ModelFrame) -> Variable:
    name = column_named(node)
    levels = frame.labels(name).levels
    frame.limits.enforce("max_parameters", len(levels), f"The number of levels of `{name}`", "/data")
    labels = frame.labels_code(name)
    return Variable(label(node), {level: indicator(labels, level).at(node.source) for level in levels}, name)


def _contrasts(category: Variable) -> Variable:
    """Without its first level."""
    (first, _), *others = category.columns.items()
    if not others:
        reason = f'is "{str(first)[:40]}" in every row, so it has no effect to estimate. Leave it out.'
        raise column_refusal(str(category.factor), reason)
    return replace(category, columns=dict(others), full_rank=False)


def _numeric(node: Node, frame: ModelFrame) -> Variable:
    name, code = label(node), frame.code(node)
    column = frame.data.get(node.value) if node.kind == "name" else None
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


BASES: dict[str, Callable[[Node, ModelFrame], Variable]] = dict.fromkeys(AS_CATEGORY, _category)
"""Functions that turn their argument into several columns, by name."""
