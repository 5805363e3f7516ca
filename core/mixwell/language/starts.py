"""Puts a position where the user's starting values say, and explains a position that has no density."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mixwell.arrays import Floats
from mixwell.compiler import ops
from mixwell.compiler.gradient import gradients
from mixwell.compiler.graph import Node, constant, walk
from mixwell.errors import InputError, Problem, pointer
from mixwell.language.parameters import Parameter
from mixwell.language.program import Program
from mixwell.language.space import Space
from mixwell.language.syntax import Statement, names_in, problem, suggestion

_STRUCTURES = {
    "ordered": "strictly increasing",
    "simplex": "positive shares that sum to 1",
    "cholesky_corr": "the lower Cholesky factor of a correlation matrix",
    "integer": "whole",
}


def place(space: Space, init: Mapping[str, Any], position: Floats, centring: Floats) -> Floats:
    names = [block.parameter.name for block in space.blocks]
    for name in init.keys() - set(names):
        advice = suggestion(name, names) or " Give a whole parameter's value, by its name without an index."
        raise _refusal(name, f"`{name}` is not a parameter.{advice}")
    position = position.astype(float)
    for block in space.blocks:
        parameter = block.parameter
        if parameter.name in init:
            value = _array(parameter, init[parameter.name])
            with np.errstate(all="ignore"):
                space.move(block, value, position, centring)
            reached = space.value_of(block, position[None], centring)[0]
            is_exact = parameter.constraint.structure == "integer"
            close = (
                (reached == value).all() if is_exact else np.allclose(reached, value, rtol=1e-5, atol=1e-6)
            )
            if not block.sites and not (np.isfinite(position[block.coordinates]).all() and close):
                raise _refusal(
                    parameter.name, f"The start of `{parameter.name}` must be {_allowed(parameter)}."
                )
    return position


def _refusal(name: str, detail: str) -> InputError:
    return InputError(Problem(detail=detail, pointer=pointer("sampler", "init", name)))


def _array(parameter: Parameter, given: Any) -> Floats:
    axes, shape = parameter.tensor.axes, parameter.tensor.shape
    levels = axes[0].levels if axes else None
    if levels and isinstance(given, Mapping) and given.keys() == set(levels.labels):
        given = [given[label] for label in levels.labels]
    try:
        value = np.asarray(given, float)
    except (TypeError, ValueError, OverflowError):
        value = np.array(np.nan)
    if value.shape not in ((), shape) or not np.isfinite(value).all():
        wanted = "a finite number" + (f", or an array of them of shape {shape}" if shape else "")
        by_label = ", or an object with a value for each label" if levels else ""
        raise _refusal(parameter.name, f"The start of `{parameter.name}` must be {wanted}{by_label}.")
    return np.broadcast_to(value, shape)


def _allowed(parameter: Parameter) -> str:
    constraint = parameter.constraint
    words = ("at least", "at most") if constraint.structure == "integer" else ("above", "below")
    parts = [_STRUCTURES[constraint.structure]] if constraint.structure else []
    for word, bound in zip(words, (constraint.lower, constraint.upper), strict=True):
        if bound:
            number = None if bound.rank else bound.node.number
            parts.append(f"{word} its bound" if number is None else f"{word} {number:g}")
    moving = any(bound.varies for bound in constraint.bounds)
    return " and ".join(parts) + ("; give starts for the parameters in its bounds too" if moving else "")


def explain(program: Program, space: Space, position: Floats, centring: Floats) -> Problem:
    for statement, nodes in space.terms:
        for value in space.evaluate(nodes, position, centring):
            if not np.isfinite(value).all():
                index = int(np.argmin(np.isfinite(value)))
                cause = (
                    "A value is outside the distribution's support, or too far out in its tail."
                    if value[index] == -np.inf
                    else "Constrain the parameters so that every argument stays in its domain."
                )
                return _located(
                    program, statement, len(value), index, f"log density is {value[index]}", cause
                )
    for statement, nodes in space.terms if program.has_gradient else ():
        if found := _bad_slope(space, nodes, position, centring):
            cause = "Look for a root, power or absolute value at 0."
            return _located(program, statement, *found, "gradient is not finite", cause)
    return Problem(detail="The log density overflows. Rescale the data, or give `init`.", pointer="/model")


def _bad_slope(space: Space, nodes: list[Node], position: Floats, centring: Floats) -> tuple[int, int] | None:
    """The length of the terms and the one at fault, or (1, 0) if none can be told."""
    if not any(node.varies for node in nodes):
        return None
    size = max(node.size for node in nodes)
    vectors = [
        node for node in walk(nodes) if node.varies and node.size == size and node is not space.position
    ]
    total = sum(map(ops.total, nodes), constant(0))
    slope, *adjoints = space.evaluate(gradients(total, [space.position, *vectors]), position, centring)
    if np.isfinite(slope).all():
        return None
    wrong = [int(np.argmin(np.isfinite(adjoint))) for adjoint in adjoints if not np.isfinite(adjoint).all()]
    return (size, wrong[-1]) if wrong else (1, 0)


def _located(program: Program, statement: Statement, size: int, index: int, what: str, cause: str) -> Problem:
    data = program.scope.reader.data
    columns = [
        data[name] for name in names_in(statement.expressions, "column") if data[name].shape[:1] == (size,)
    ]
    subject = "`target`" if statement.kind == "target" else f"`{statement.name}`"
    row = columns[0].row_number(index) if columns and statement.kind != "param" else None
    where = (
        f" in row {row} (counting from 0)" if row is not None else f" at index {index}" if size > 1 else ""
    )
    return problem(statement, f"For {subject}, the {what}{where}. {cause}").model_copy(update={"row": row})
