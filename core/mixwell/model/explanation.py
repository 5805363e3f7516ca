"""Finds the statement and the row at fault where positions have no finite density or gradient.

At any one position, valid rows may be out of the support too. The row at fault is out at all of them.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.gradient import gradients
from mixwell.compiler.graph import Node, constant, walk
from mixwell.errors import Problem
from mixwell.model.checked import CheckedModel, Factor
from mixwell.model.places import problem_at
from mixwell.model.quantities import columns_in
from mixwell.model.sites import Site
from mixwell.model.unconstrained import DensityTerm, UnconstrainedSpace
from mixwell.numerics.arrays import Floats

# Positions are thinned so that about this many elements of terms are evaluated, but not below the fewest.
_MOST_ELEMENTS = 2**22
_FEWEST_POSITIONS = 32
# They are evaluated in batches of about this many elements, to bound the memory.
_BATCH_ELEMENTS = 2**18

_OUTSIDE_SUPPORT = "A value is outside the distribution's support, or too far out in its tail."
_OUTSIDE_DOMAIN = "Constrain the parameters so that every argument stays in its domain."
_FAULTS = (
    (np.isneginf, "log density is -inf", _OUTSIDE_SUPPORT),
    (np.isnan, "log density is nan", _OUTSIDE_DOMAIN),
    (np.isposinf, "log density is inf", _OUTSIDE_DOMAIN),
)
_BAD_GRADIENT = ("gradient is not finite", "A derivative overflows: rescale the data.")

Evaluate = Callable[[Sequence[Node]], Iterator[list[Floats]]]
"""For each batch of positions, the nodes' values as positions × elements."""


class _Suspect(NamedTuple):
    failures: int
    """At how many positions it is not finite."""
    origin: Site | Factor
    size: int
    element: int
    what: str
    cause: str


def explain(model: CheckedModel, space: UnconstrainedSpace, positions: Floats, centring: Floats) -> Problem:
    """Blames what fails at the most positions. Of equals, the first that was written."""
    elements = space.position.size + sum(node.size for term in space.terms for node in term.nodes)
    count = min(len(positions), max(_MOST_ELEMENTS // elements, _FEWEST_POSITIONS))
    chosen = positions[np.linspace(0, len(positions) - 1, count).astype(np.int64)]
    batches = np.array_split(chosen, min(count, math.ceil(count * elements / _BATCH_ELEMENTS)))

    def values_of(nodes: Sequence[Node]) -> Iterator[list[Floats]]:
        for batch in batches:
            values = zip(nodes, space.evaluate(nodes, batch, centring), strict=True)
            yield [np.broadcast_to(value, (len(batch), node.size)) for node, value in values]

    suspects = [suspect for term in space.terms for suspect in _in_density(term, values_of)]
    if all(suspect.failures < count for suspect in suspects):
        suspects += [
            _in_gradient(term, space.position, values_of)
            for term in space.terms
            if any(node.varies for node in term.nodes)
        ]
    worst = max(suspects, key=lambda suspect: suspect.failures, default=None)
    if worst is None or not worst.failures:
        return Problem(
            detail="The log density overflows. Rescale the data, or give `init`.", pointer="/model"
        )
    return _problem(model, worst)


def _in_density(term: DensityTerm, values_of: Evaluate) -> Iterator[_Suspect]:
    """For each of the term's nodes, the element that fails most often, with its commonest fault."""
    counts = [np.zeros((len(_FAULTS), node.size), np.int64) for node in term.nodes]
    for values in values_of(term.nodes):
        for own, value in zip(counts, values, strict=True):
            own += [is_fault(value).sum(axis=0) for is_fault, _, _ in _FAULTS]
    for own in counts:
        index = int(own.sum(axis=0).argmax())
        _, what, cause = _FAULTS[own[:, index].argmax()]
        yield _Suspect(int(own[:, index].sum()), term.origin, own.shape[1], index, what, cause)


def _in_gradient(term: DensityTerm, position: Node, values_of: Evaluate) -> _Suspect:
    """Counts only positions where the term itself is finite. Its vectors' adjoints show the element."""
    size = max(node.size for node in term.nodes)
    vectors = [
        node for node in walk(term.nodes) if node.varies and node.size == size and node is not position
    ]
    log_density = sum(map(ops.total, term.nodes), constant(0))
    failures, counts = 0, np.zeros(size, np.int64)
    for value, slope, *adjoints in values_of([log_density, *gradients(log_density, [position, *vectors])]):
        failed = np.isfinite(value[:, 0]) & ~np.isfinite(slope).all(axis=1)
        wrong = np.zeros((len(value), size), bool)
        # The last vector to go wrong is nearest the term, before the fault spreads to other elements.
        for adjoint in adjoints:
            wrong = np.where(np.isfinite(adjoint).all(axis=1, keepdims=True), wrong, ~np.isfinite(adjoint))
        failures, counts = failures + int(failed.sum()), counts + wrong[failed].sum(axis=0)
    return _Suspect(failures, term.origin, size if counts.any() else 1, int(counts.argmax()), *_BAD_GRADIENT)


def _problem(model: CheckedModel, suspect: _Suspect) -> Problem:
    _, origin, size, index, what, cause = suspect
    names = columns_in(origin.sources) if isinstance(origin, Factor) else []
    columns = [model.data[name] for name in names if model.data[name].shape[:1] == (size,)]
    row = columns[0].row_number(index) if columns else None
    where = (
        f" in row {row} (counting from 0)" if row is not None else f" at index {index}" if size > 1 else ""
    )
    detail = f"For `{origin.name}`, the {what}{where}. {cause}"
    return problem_at(origin.place, detail).model_copy(update={"row": row})
