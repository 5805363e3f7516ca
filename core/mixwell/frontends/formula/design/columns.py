"""The columns of a design matrix, each as an expression of the model language.

Interactions of factors are split into subterms as patsy does, so that none repeats what earlier ones span.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from mixwell.frontends.formula.code import Code, printable, product
from mixwell.frontends.formula.expansion import Side, check_count
from mixwell.frontends.formula.variables import variable_of
from mixwell.frontends.formula.variables.base import Definitions, Variable
from mixwell.frontends.formula.variables.categories import with_contrasts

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


def subterms(side: Side, definitions: Definitions) -> list[Subterm]:
    """A factor loses its first level wherever earlier terms already span what that level would add."""
    spanned: set[tuple[frozenset[str], frozenset[str]]] = set()
    if side.intercept:
        spanned.add((frozenset(), frozenset()))
    found = []
    for term in side.products:
        fitted = {name: variable_of(node, ":".join(term), definitions) for name, node in term.items()}
        factors = [name for name in term if fitted[name].factor is not None]
        numeric = frozenset(term.keys() - factors)
        check_count(2 ** len(factors))
        subsets = [s for size in range(len(factors) + 1) for s in itertools.combinations(factors, size)]
        fresh = [subset for subset in subsets if (numeric, frozenset(subset)) not in spanned]
        spanned.update((numeric, frozenset(subset)) for subset in fresh)
        for coding in _merged(fresh):
            kept = [name for name in term if name in numeric or name in coding]
            found.append(
                Subterm([fitted[n] if coding.get(n, True) else with_contrasts(fitted[n]) for n in kept])
            )
        check_count(len(found))
    return found


def design_columns(chosen: list[Subterm]) -> list[DesignColumn]:
    check_count(sum(subterm.size for subterm in chosen))
    return [column for subterm in chosen for column in subterm.columns()]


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
