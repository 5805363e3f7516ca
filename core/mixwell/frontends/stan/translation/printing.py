"""Writes a tape as model text, with a column of data for each constant and each index.

Only the cells that are asked for are computed. So a column of a product is a sum of its factors' columns, and
the text has the form that a person would give it.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixwell.frontends.stan.translation.densities import ranks_of
from mixwell.frontends.stan.translation.sites import STRUCTURES, Layout, Site, Statement
from mixwell.frontends.stan.translation.tape import Step, Tape, Untranslatable
from mixwell.numerics.arrays import Floats, Ints
from mixwell.numerics.distinct import distinct

# Each column of a matrix, and each line of the text, is code of its own.
_MOST_COLUMNS, _MOST_LINES = 32, 400
_WRAPPERS = {"lower": "truncated", "upper": "truncated", "left": "censored", "right": "censored"}


class _Term(NamedTuple):
    text: str
    is_scalar: bool
    """If so, it stands for every cell that was asked for."""


class Printer:
    def __init__(self, tape: Tape, layout: Layout) -> None:
        self.columns: dict[str, Floats] = {}
        self._tape, self._lines = tape, list[str]()
        self._terms: dict[bytes, _Term] = {}
        self._names: dict[str, str] = {}
        self._declared: set[Site] = set()
        # A parameter's cells move to a step for each column of each site.
        self._moved = np.arange(max(site.cells.max() for site in layout.sites) + 1)
        self._site_columns: dict[Step, tuple[Site, int]] = {}
        for site in layout.sites:
            for number, column in enumerate(np.atleast_2d(site.cells.T)):
                self._site_columns[step := Step("parameter", site.name)] = site, number
                self._moved[column] = tape.record(step, column.shape)
        for site in layout.sites:
            self._declare(site)
        for statement in layout.statements:
            self._state(statement)

    @property
    def text(self) -> str:
        return "\n".join(self._lines)

    def constant_or_report(self, cells: Ints) -> Floats | str:
        numbers = self._tape.numbers(cells.ravel())
        return self.report(cells) if numbers is None else numbers

    def report(self, cells: Ints) -> str:
        """The name of a report that has these cells, or the one number that they all are."""
        term, name = self._term(cells.ravel()), f"r{len(self._lines)}"
        self._write(f"report {name} = {term.text}")
        return name

    def _write(self, line: str) -> None:
        if len(self._lines) >= _MOST_LINES:
            raise Untranslatable("The text is too long.")
        self._lines.append(line)

    def _declare(self, site: Site) -> None:
        if site in self._declared:
            return
        self._declared.add(site)
        shape = str(list(site.cells.shape)) if site.cells.size > 1 else ""
        constraint = STRUCTURES.get(site.parameter.declaration.keyword)
        if site.bounds:
            name = "interval" if len(site.bounds) > 1 else next(iter(site.bounds))
            constraint = f"{name}({', '.join(map(self._stretching, site.bounds.values()))})"
        prior = f" ~ {self._distribution(site.prior)}" if site.prior else ""
        self._write(f"param `{site.name}`{shape}{f': {constraint}' if constraint else ''}{prior}")

    def _state(self, statement: Statement) -> None:
        variate = statement.operands[0]
        if statement.step is None:
            self._write(f"target += {self._whole(variate)}")
        else:
            self._write(f"{self._variate(statement.step, variate)} ~ {self._distribution(statement)}")

    def _variate(self, step: Step, cells: Ints) -> str:
        return self._whole(cells[0] if len(cells) == 1 and ranks_of(step.text)[0] else cells)

    def _distribution(self, statement: Statement) -> str:
        step = statement.step
        assert step
        arguments = self._arguments(step, statement.operands[1:])
        count = len(arguments) - len(step.keywords)
        text = f"{step.text}({', '.join(arguments[:count])})"
        given = [f"{name}={each}" for name, each in zip(step.keywords, arguments[count:], strict=True)]
        return f"{_WRAPPERS[step.keywords[0]]}({text}, {', '.join(given)})" if given else text

    def _arguments(self, step: Step, operands: Sequence[Ints]) -> list[str]:
        ranks = [*ranks_of(step.text)[1:], 0, 0]
        return [
            self._whole(cells[0] if (cells == cells[0]).all() else cells) if rank else self._stretching(cells)
            for cells, rank in zip(operands, ranks, strict=False)
        ]

    def _stretching(self, cells: Ints) -> str:
        """As small as it can be, for a place where it stretches to the shape of `cells`."""
        if cells.ndim == 1:
            return self._term(cells).text
        terms = [self._term(column) for column in cells.T]
        if not all(term.is_scalar for term in terms):
            return self._whole(cells)
        return terms[0].text if len(set(terms)) == 1 else self._whole(cells[0])

    def _whole(self, cells: Ints) -> str:
        """Of the shape of `cells`, except that a single cell is a scalar."""
        if cells.size > 1 and (numbers := self._tape.numbers(cells.ravel())) is not None:
            return self._column(numbers.reshape(cells.shape))
        if cells.ndim == 1:
            text, is_scalar = self._term(cells)
            return (
                f"({text} + {self._column(np.zeros(len(cells)))})" if is_scalar and len(cells) > 1 else text
            )
        for site in self._declared:
            if np.array_equal(site.cells, cells):
                return f"`{site.name}`"
        if cells.ndim > 2 or cells.shape[1] > _MOST_COLUMNS:
            raise Untranslatable("A matrix is too wide, or each row has its own.")
        return self._defined(f"columns({', '.join(map(self._whole, cells.T))})")

    def _term(self, cells: Ints) -> _Term:
        if (key := cells.tobytes()) not in self._terms:
            self._terms[key] = self._gathered(cells)
        return self._terms[key]

    def _gathered(self, cells: Ints) -> _Term:
        if (numbers := self._tape.numbers(cells)) is not None:
            if (numbers == numbers[0]).all() and math.isfinite(numbers[0]):
                return _Term(f"({float(numbers[0])!r})", True)
            return _Term(self._column(numbers if len(numbers) > 1 else numbers[0]), len(numbers) == 1)
        cells = np.where(cells < len(self._moved), self._moved.take(cells, mode="clip"), cells)
        parts, places, length = [], np.empty(len(cells), np.int64), 0
        for step, rows, among in self._tape.pieces(cells):
            if step.kind == "parameter":
                term, size = self._site_column(*self._site_columns[step])
            else:
                needed, rows = distinct(rows)
                term, size = self._computed(step, needed), len(needed)
            places[among] = length + (0 if term.is_scalar else rows)
            length += 1 if term.is_scalar else size
            parts.append(term.text)
        vector = parts[0] if len(parts) == 1 else f"concat({', '.join(parts)})"
        if length == 1:
            return _Term(vector, True)
        if (places == places[0]).all():
            return _Term(f"{vector}[{places[0]}]", True)
        is_in_order = np.array_equal(places, np.arange(length))
        return _Term(vector if is_in_order else self._defined(f"{vector}[{self._column(places)}]"), False)

    def _site_column(self, site: Site, number: int) -> tuple[_Term, int]:
        self._declare(site)
        text = f"`{site.name}`" + (f"[:, {number}]" if site.cells.ndim > 1 else "")
        return _Term(text, site.cells.size == 1), len(site.cells)

    def _computed(self, step: Step, rows: Ints) -> _Term:
        """Those rows of a step, in order."""
        if step.kind == "constant":
            return self._term(self._tape.constant(step.operands[0][rows]))
        if step.kind == "linear":
            matrix, vector = step.operands
            product = f"{self._column(matrix[rows])} @ {self._whole(vector)}"
            return _Term(self._defined(product if len(rows) > 1 else f"({product})[0]"), len(rows) == 1)
        operands = [operand[rows] for operand in step.operands]
        if step.kind == "density":
            if step.is_term:
                raise Untranslatable("Model text has no expression for this density.")
            arguments = [self._variate(step, operands[0]), *self._arguments(step, operands[1:])]
            return _Term(self._defined(f"{step.text}_lpdf({', '.join(arguments)})"), len(rows) == 1)
        template = step.text
        if step.kind == "reduction":
            if len(rows) == 1 or step.text != "sum":
                over = (
                    self._whole(operands[0][0]) if len(rows) == 1 else f"{self._whole(operands[0])}, axis=1"
                )
                return _Term(self._defined(f"{step.text}({over})"), len(rows) == 1)
            if len(operands := list(operands[0].T)) > _MOST_COLUMNS:
                raise Untranslatable("Each of many rows is a long sum.")
            template = " + ".join(["{}"] * len(operands))
        terms = [self._term(operand) for operand in operands]
        text = template.format(*(term.text for term in terms))
        return _Term(self._defined(text), all(term.is_scalar for term in terms))

    def _defined(self, expression: str) -> str:
        if expression not in self._names:
            self._names[expression] = f"t{len(self._names)}"
            self._write(f"{self._names[expression]} = {expression}")
        return self._names[expression]

    def _column(self, numbers: NDArray[Any]) -> str:
        for name, column in self.columns.items():
            if np.array_equal(column, numbers):
                return name
        self.columns[name := f"d{len(self.columns)}"] = np.asarray(numbers, float)
        return name
