"""Finds the statement and the row at fault where a position has no density or no gradient."""

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.gradient import gradients
from mixwell.compiler.graph import Node, constant, walk
from mixwell.errors import Problem
from mixwell.frontends.text.program import Program
from mixwell.frontends.text.space import Space
from mixwell.frontends.text.syntax import Statement, names_in, problem
from mixwell.numerics.arrays import Floats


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
