"""Expressions over a finished job: its variables and, for model text, its names and data too."""

import itertools
import json
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from mixwell.compiler.graph import Node, placeholder
from mixwell.data import Data
from mixwell.errors import InputError, Problem, data_problem, pointer, suggestion
from mixwell.frontends.text.expressions import quantity_of
from mixwell.frontends.text.grammar import unquoted
from mixwell.frontends.text.parser import parse_expression
from mixwell.frontends.text.scope import Scope
from mixwell.frontends.text.syntax import Expression, Statement, reach
from mixwell.frontends.text.text_model import TextModel
from mixwell.model.checked import Binding, CheckedModel, is_angle
from mixwell.model.columns import refuse_gaps
from mixwell.model.places import error_at
from mixwell.model.quantities import Quantity, ancestors
from mixwell.model.rows.new_columns import replaced_columns
from mixwell.model.tensors.axes import TensorAxis
from mixwell.model.tensors.tensor import Tensor
from mixwell.schema.limits import Limits
from mixwell.schema.result import LANGUAGE_VERSION
from mixwell.schema.variables import Variable, spans


@dataclass(frozen=True)
class Expressions:
    tensors: Mapping[str, Tensor]
    inputs: Mapping[Node, slice]
    """The columns of a draw that each placeholder stands for."""
    angles: Container[str]


def lower_expressions(
    texts: Mapping[str, str],
    variables: Sequence[Variable],
    model: TextModel | None,
    data: Data,
    replacements: Data,
    limits: Limits,
) -> Expressions:
    """Without a `model`, every variable is read from the draws, and indices count as the variables' do."""
    limits.enforce(
        "max_model_characters", sum(map(len, texts.values())), "The expressions' length", "/expressions"
    )
    statements: Sequence[Statement] = model.statements if model else ()
    data = model.checked.data if model else data
    defined: dict[str, Expression | None] = {} if model else dict.fromkeys(v.name for v in variables)
    defined |= {s.name: s.value for s in statements if s.kind in ("param", "define", "report")}
    defined = _elements(texts.values(), variables, defined, limits) | defined
    columns, parsed = {*data, *replacements}, {}
    for name, text in texts.items():
        with _pointing_at(name):
            parsed[name] = parse_expression(text, defined, columns, limits)
        # The job's own names come first, so that no label of an answer changes what a later one means.
        if name not in defined and name not in columns:
            defined[name] = parsed[name]
    parts = reach(parsed.values())
    read = list(dict.fromkeys(part.value for part in parts if part.kind == "column"))
    _check_replacements(replacements, read, data, model)
    table = {name: data[name] for name in read if name in data}
    table |= replaced_columns(model.checked, replacements, model.dropped_rows) if model else replacements
    table |= {part.value: replace(table[part.value], as_written=True) for part in parts if part.as_category}
    refuse_gaps(table, read, "An expression needs it.")
    scope = Scope(
        Binding(table, fixed=_learnt(model.checked) if model else ()),
        limits,
        model.language_version if model else LANGUAGE_VERSION,
        first_index=max((variable.first_index for variable in variables), default=0),
        other_labels=model.checked.labels if model else {},
    )
    reader = _VariableReader(variables, model.checked if model else None)
    tensors = {}
    for name, expression in parsed.items():
        with _pointing_at(name):
            reader.seed(scope, expression)
            tensors[name] = quantity_of(scope, expression).tensor
    circular = {variable.name for variable in variables if variable.circular}
    angles = {name for name in parsed if is_angle(tensors[name]) or _picked_from(parsed[name]) in circular}
    return Expressions(tensors, reader.inputs, angles)


def _picked_from(expression: Expression) -> str | None:
    """The parameter, if the expression is only that or some of its elements."""
    while expression.kind == "index":
        expression = expression.operands[0]
    return expression.value if expression.kind == "parameter" else None


def _elements(
    texts: Iterable[str],
    variables: Sequence[Variable],
    defined: Mapping[str, Expression | None],
    limits: Limits,
) -> dict[str, Expression | None]:
    """Those that are written in backticks as a summary names them, such as `g[b]`."""
    written = {unquoted(name) for text in texts for name in re.findall(r"`(?:[^`\n]|``)+`", text)}
    found: dict[str, Expression | None] = {}
    for variable in variables:
        if 0 < len(variable.axes) <= 2 and any(name.startswith(variable.name + "[") for name in written):
            indices = [
                [json.dumps(label, ensure_ascii=False) for label in axis.labels or ()]
                or [str(variable.first_index + k) for k in range(axis.size)]
                for axis in variable.axes
            ]
            for name, index in zip(variable.element_names(), itertools.product(*indices), strict=True):
                if name in written:
                    text = f"`{variable.name.replace('`', '``')}`[{', '.join(index)}]"
                    found[name] = parse_expression(text, defined, (), limits)
    return found


@contextmanager
def _pointing_at(name: str) -> Iterator[None]:
    """A fault in the text points at its expression, and one in the data at its column."""

    def moved(problem: Problem) -> Problem:
        detail = f"In `{name}`: {problem.detail}"
        if not problem.pointer.startswith("/model"):
            return problem.model_copy(update={"detail": detail, "line": None})
        return Problem(detail=detail, pointer=pointer("expressions", name))

    try:
        yield
    except InputError as error:
        raise type(error)(*map(moved, error.problems)) from None


def _check_replacements(replacements: Data, read: Sequence[str], data: Data, model: TextModel | None) -> None:
    """Data that would change nothing is a misspelling or a misunderstanding."""
    for name in replacements:
        if name in data and name not in read and not model:
            detail = (
                f"A Stan program is not run again here, so a new `{name}` would change none of its variables."
            )
            raise InputError(data_problem(name, f"{detail} Ask for predictions to run it on new data."))
        if name not in data and name not in read:
            detail = f"`{name}` is not in the job's data, and no expression uses it.{suggestion(name, data)}"
            raise InputError(data_problem(name, detail))


def _learnt(model: CheckedModel) -> list[Quantity]:
    """Summaries of the data that the fit used, such as `mean(x)`. They give the parameters their meaning."""
    return [
        quantity._replace(numbers=_apart(quantity.tensor))
        for quantity in ancestors(model.density_sources)
        if quantity.reduced and not quantity.varies and not _keeps_rows(quantity)
    ]


def _keeps_rows(quantity: Quantity) -> bool:
    """Whether it runs along the first axis of a column, as `X @ w` does."""
    firsts = {part.axes[0].root for part in ancestors([quantity]) if part.column is not None and part.axes}
    return any(axis.root in firsts for axis in quantity.axes)


def _apart(tensor: Tensor) -> Tensor:
    """On axes of its own. An expression that joined two of the model's axes would change the model."""
    return replace(tensor, axes=tuple(TensorAxis(axis.size, axis.levels) for axis in tensor.axes))


class _VariableReader:
    """Makes a placeholder for each variable that an expression uses."""

    def __init__(self, variables: Sequence[Variable], model: CheckedModel | None) -> None:
        self._variables, self._spans = {v.name: v for v in variables}, spans(variables)
        self._sites = {site.name: site for site in model.sites} if model else {}
        self._tensors: dict[str, Tensor] = {}
        self.inputs: dict[Node, slice] = {}

    def seed(self, scope: Scope, expression: Expression) -> None:
        for each in reach([expression], lambda e: () if e in scope.numbers else e.operands):
            if each.kind == "parameter" and each not in scope.numbers:
                tensor = self._tensors.get(each.value) or self._tensor(each)
                self._tensors[each.value] = tensor
                scope.numbers[each] = Quantity(each, each.serial, tensor.axes, tensor, site=each.value)

    def _tensor(self, written: Expression) -> Tensor:
        variable, span = self._variables[written.value], self._spans[written.value]
        if len(variable.shape) > 2 or not variable.size:
            detail = f"`{variable.name}` has the shape {variable.shape}"
            raise error_at(written, f"{detail}, and an expression takes a number, a vector or a matrix.")
        if site := self._sites.get(variable.name):
            axes = _apart(site.tensor).axes
        else:
            axes = tuple(TensorAxis(axis.size) for axis in variable.axes)
        width = variable.shape[1] if len(axes) == 2 else 1
        lines = tuple(placeholder(variable.name, variable.size // width) for _ in range(width))
        self.inputs |= {line: slice(span.start + j, span.stop, width) for j, line in enumerate(lines)}
        return Tensor(lines, axes)
