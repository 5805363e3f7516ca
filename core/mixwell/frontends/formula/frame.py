"""The model frame, as R calls it: the complete rows of the columns that a formula uses."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mixwell.data import Column, Data, Labels, spelling
from mixwell.errors import InputError, Problem, column_refusal, suggestion
from mixwell.frontends.formula.code import Code, Source, call, concatenate, data_column, number
from mixwell.frontends.formula.syntax import Node, formula_error
from mixwell.frontends.formula.translation import AS_CATEGORY, CURVES, TRUTHS, label, translate
from mixwell.frontends.text.expressions import evaluate_text
from mixwell.frontends.text.grammar import unquoted
from mixwell.numerics.arrays import Floats
from mixwell.schema.limits import Limits

# These read their first argument and their `by` from the rows. The others are settings, such as `k = 20`.
_WITH_SETTINGS = (*AS_CATEGORY, *CURVES, "scale")
_ROW_ARGUMENTS = ("x", "t", "data", "object", "by")
_MOST_COLUMNS_SHOWN = 20


class ModelFrame:
    def __init__(self, roots: list[Node], data: Data, limits: Limits) -> None:
        self.limits = limits
        nodes = [node for root in roots for node in _read_from_rows(root)]
        used = {}
        for node in (node for node in nodes if node.kind == "name"):
            if node.value in data:
                used[node.value] = data[node.value]
            elif node.value not in ("pi", *TRUTHS) or node in roots:
                raise formula_error(_unknown(node.value, data), node)
        gaps = {name: column.missing for name, column in used.items() if column.shape}
        if not gaps:
            raise formula_error("The outcome must be a column, with one value for each row.")
        first = next(iter(gaps))
        incomplete = np.zeros(len(gaps[first]), bool)
        for name, missing in gaps.items():
            if len(missing) != len(incomplete):
                lengths = f"has {len(missing):,} rows, but `{first}` has {len(incomplete):,}."
                raise column_refusal(name, lengths)
            if missing.size and missing.all():
                raise column_refusal(name, "has no values: every row is missing.")
            incomplete |= missing.any(axis=tuple(range(1, missing.ndim)))
        kept = np.flatnonzero(~incomplete)
        if not kept.size:
            raise formula_error(
                "The data has no row that holds every value the formula uses.", pointer="/data"
            )
        self.rows = len(kept)
        self.data = used | {name: used[name].take(kept) for name in gaps if incomplete.any()}
        self._first = self.data[first]
        self._sent, self._as_written = data, set[str]()
        self._defined: dict[str, Column] = {}
        for wrapper in (node for node in nodes if node.calls(*AS_CATEGORY)):
            for node in _row_arguments(wrapper):
                if node.kind == "name" and node.value in self.data:
                    self.take_as_written(node.value)

    def take_as_written(self, name: str) -> None:
        """Lets a column keep labels that look like two spellings of one."""
        self._as_written.add(name)
        self.data[name] = replace(self.data[name], as_written=True)

    def labels_code(self, name: str) -> Code:
        """A column as labels. Model text is told to take them as written only if it would refuse them."""
        if name in self._as_written:
            levels = replace(self._sent[name], as_written=True).labels().levels
            if spelling.two_spellings(levels):
                return call("C", data_column(name))
        return data_column(name)

    def code(self, node: Node) -> Code:
        return translate(node, self._name, self.limits)

    def values(self, code: Code, label: str, *, broadcast: bool = False) -> Floats:
        """One finite number for each row. With `broadcast`, a scalar serves for all."""
        values = self._evaluate(code, label, self.data | self._defined)
        if broadcast and not values.shape:
            values = np.full(self.rows, values)
        if values.shape != (self.rows,):
            raise formula_error(
                f"`{label}` has the shape {values.shape}, where the rows need {(self.rows,)}."
            )
        wrong = np.flatnonzero(~np.isfinite(values))
        if wrong.size:
            row = self.row_number(wrong[0])
            detail = f"`{label}` is {values[wrong[0]]} in row {row} (counting from 0). It must be finite."
            raise InputError(Problem(detail=detail, pointer="/data", row=row))
        return values

    def row_number(self, row: int) -> int:
        """Its number among the rows as they were sent."""
        return self._first.row_number(row)

    def define(self, name: Code, code: Code, label: str) -> None:
        """Lets later expressions use `name`."""
        key = unquoted(str(name))
        self._defined[key] = Column(key, self._evaluate(code, label, self.data | self._defined))

    def constant(self, node: Node) -> Floats:
        """A setting's value. It may come from the data, as a vector of knots does."""
        data = dict(self._sent) | self.data
        for name in node.walk():
            if name.kind == "name" and name.value not in data and name.value != "pi":
                detail = f"`{name.value}` is not in the data. Write a setting's numbers into the formula."
                raise formula_error(detail, name)
        code = translate(
            node, lambda name: data_column(name) if name in data else concatenate(name), self.limits
        )
        return self._evaluate(code, label(node), data)

    def is_column(self, node: Node) -> bool:
        return node.kind == "name" and node.value in self._sent and bool(self._sent[node.value].shape)

    def labels(self, name: str) -> Labels:
        if name not in self.data:
            raise formula_error(_unknown(name, self.data))
        if len(self.data[name].shape) != 1:
            raise column_refusal(name, f"has the shape {self.data[name].shape}, not one label for each row.")
        return self.data[name].labels()

    def _name(self, name: str) -> Code:
        if name in self.data:
            return data_column(name)
        return number(TRUTHS[name]) if name in TRUTHS else concatenate(name)

    def _evaluate(self, code: Code, label: str, data: Data) -> Floats:
        try:
            return evaluate_text(str(code), data, self.limits)
        except InputError as error:
            source, lead = code.source or Source(), f"In `{label}`: "
            raise type(error)(*(relocated(problem, source, lead) for problem in error.problems)) from None


def _row_arguments(node: Node) -> list[Node]:
    if not node.calls(*_WITH_SETTINGS):
        return list(node.operands)
    named = {each.value: each.operands[0] for each in node.operands if each.kind == "keyword"}
    read = [named[name] for name in _ROW_ARGUMENTS if name in named]
    has_first = len(read) > ("by" in named)
    return read if has_first else [each for each in node.operands if each.kind != "keyword"][:1] + read


def _read_from_rows(node: Node) -> Iterator[Node]:
    yield node
    for operand in _row_arguments(node):
        yield from _read_from_rows(operand)


def relocated(problem: Problem, source: Source, lead: str = "") -> Problem:
    """A problem of printed text, moved to that text's source. One that names a place in the data keeps it."""
    if problem.pointer.startswith("/data"):
        return problem.model_copy(update={"line": None})
    if problem.pointer != "/model":
        return problem
    return Problem(
        detail=lead + problem.detail, pointer=source.pointer, column=source.column, row=problem.row
    )


def _unknown(name: str, data: Data) -> str:
    known = ", ".join(f"`{known[:40]}`" for known in list(data)[:_MOST_COLUMNS_SHOWN])
    known += ", …" * (len(data) > _MOST_COLUMNS_SHOWN)
    advice = suggestion(name, data) or (f" It has {known}." if any(data) else " It has no columns at all.")
    return f"The data has no column `{name}`.{advice}"
