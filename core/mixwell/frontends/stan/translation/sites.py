"""Splits a program's target into statements, and its parameters into sites with at most one prior each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixwell.distributions import DISTRIBUTIONS
from mixwell.frontends.stan.translation.algebra import ADD, SUBTRACT
from mixwell.frontends.stan.translation.interpreter import Interpreter, Parameter
from mixwell.frontends.stan.translation.tape import Step, Tape, Untranslatable
from mixwell.numerics.arrays import Ints

STRUCTURES = {
    "simplex": "simplex",
    "ordered": "ordered",
    "cholesky_factor_corr": "cholesky_corr",
    "corr_matrix": "cholesky_corr",
}
# A parameter with no more columns than this keeps them, since each is likely an effect of the same groups.
_MOST_COLUMNS = 8
# A sum that is added to itself again and again has more terms than steps.
_MOST_STATEMENTS = 400


@dataclass(frozen=True, eq=False)
class Statement:
    """Some rows of a density's step or, without one, cells that are added to the target."""

    step: Step | None
    operands: list[Ints]


@dataclass(frozen=True, eq=False)
class Site:
    name: str
    parameter: Parameter
    cells: Ints
    """A vector or a matrix of the parameter's."""
    prior: Statement | None = None
    """With operands that are laid out as `cells` is."""
    has_bounds: bool = True
    """False where those of its prior's support stand in for them."""

    @property
    def bounds(self) -> dict[str, Ints]:
        limits = _limits(self.parameter) if self.has_bounds else {}
        return {side: self.part_of(bound) for side, bound in limits.items()}

    def part_of(self, whole: NDArray[Any]) -> NDArray[Any]:
        """Of an array of the parameter's shape."""
        return np.take(whole, self.cells - self.parameter.cells.flat[0])

    def start(self, given: Any) -> NDArray[Any]:
        """As model text takes it, from the parameter's."""
        start = self.part_of(np.broadcast_to(given, self.parameter.cells.shape))
        if start.size == 1:
            return start.squeeze()
        return np.linalg.cholesky(start) if self.parameter.declaration.keyword == "corr_matrix" else start


class Layout:
    def __init__(self, run: Interpreter) -> None:
        self._tape = run.tape
        self._parameters = {each.name: each for each in run.parameters}
        self._needs = {
            name: self._tape.parameters_of(*_limits(each).values()) for name, each in self._parameters.items()
        }
        self._unclaimed = {name: each.cells.ravel() for name, each in self._parameters.items()}
        self.sites: list[Site] = []
        found = (statement for cells in run.target for statement in _statements(run.tape, cells))
        if len(statements := list(islice(found, _MOST_STATEMENTS + 1))) > _MOST_STATEMENTS:
            raise Untranslatable("The target has too many terms.")
        self.statements = [statement for statement in statements if not self._takes(statement)]
        for name, cells in self._unclaimed.items():
            if cells.size:
                self._add(self._parameters[name], _arranged(self._parameters[name], cells), None)

    def _takes(self, statement: Statement) -> bool:
        """As a prior, if it can be one."""
        step, (variate, *arguments) = statement.step, statement.operands
        sources = [piece.step for piece in self._tape.pieces(variate.ravel())]
        if step is None or step.keywords or [source.kind for source in sources] != ["parameter"]:
            return False
        parameter, needs = self._parameters[name := sources[0].text], self._tape.parameters_of(*arguments)
        left = np.setdiff1d(self._unclaimed[name], variate)
        if len(left) + variate.size != len(self._unclaimed[name]) or name in self._reach(needs):
            return False
        if _structure(parameter) and variate.size < parameter.cells.size:
            return False
        # Model text would divide a prior by the share that a constraint leaves of it. Stan does not.
        if (needs or self._needs[name]) and not self._cuts_nothing_off(parameter, step):
            return False
        if variate.ndim == 1:
            cells = _arranged(parameter, np.sort(variate))
            rows = np.argsort(variate)[np.searchsorted(np.sort(variate), cells)]
            arguments = [each[rows] for each in arguments]
        else:
            cells = variate[0] if len(variate) == 1 else variate
        if cells.ndim > 2 or (
            _structure(parameter) and not np.array_equal(cells, _arranged(parameter, parameter.cells))
        ):
            return False
        self._unclaimed[name], self._needs[name] = left, self._needs[name] | needs
        self._add(parameter, cells, Statement(step, [cells, *arguments]))
        return True

    def _reach(self, names: frozenset[str]) -> frozenset[str]:
        """With all that their priors and bounds depend on."""
        reached = frozenset[str]()
        while new := names - reached:
            reached, names = reached | new, frozenset().union(*(self._needs[name] for name in new))
        return reached

    def _cuts_nothing_off(self, parameter: Parameter, step: Step) -> bool:
        support = DISTRIBUTIONS[step.text].support
        ends = {"lower": support.lower, "upper": support.upper}
        return _structure(parameter) in (None, support.structure) and all(
            np.array_equiv(self._tape.numbers(bound.ravel()), ends[side])  # type: ignore[arg-type]
            for side, bound in _limits(parameter).items()
        )

    def _add(self, parameter: Parameter, cells: Ints, prior: Statement | None) -> None:
        is_implied = prior and prior.step and self._cuts_nothing_off(parameter, prior.step)
        self.sites.append(
            Site(f"{parameter.name}.{len(self.sites)}", parameter, cells, prior, not is_implied)
        )


def _limits(parameter: Parameter) -> dict[str, Ints]:
    return {side: parameter.bounds[side] for side in ("lower", "upper") if side in parameter.bounds}


def _structure(parameter: Parameter) -> str | None:
    declaration = parameter.declaration
    if declaration.keyword != declaration.type.element and declaration.keyword not in STRUCTURES:
        raise Untranslatable(f"`{declaration.keyword}`")
    return STRUCTURES.get(declaration.keyword)


def _arranged(parameter: Parameter, cells: Ints) -> Ints:
    """Some of its cells, as a vector. All of them as a matrix, if it has few columns or a structure."""
    whole = parameter.cells
    if _structure(parameter):
        if whole.squeeze().ndim > 2 or (
            whole.ndim > 2 and _structure(parameter) == "cholesky_corr" and len(whole) > 1
        ):
            raise Untranslatable("An array of structured values has too many axes.")
        return np.atleast_1d(whole.squeeze())
    rows = max(whole.shape, default=1)
    if cells.size < whole.size or not 1 < whole.size // rows <= _MOST_COLUMNS:
        return cells
    # Of a square matrix, any way will do.
    return np.moveaxis(whole, whole.shape.index(rows), 0).reshape(rows, math.prod(whole.shape) // rows)


def _statements(tape: Tape, cells: Ints) -> Iterator[Statement]:
    """Sums are taken apart, and constants dropped."""
    for step, rows, among in tape.pieces(cells):
        if not step.parameters:
            continue
        if step.kind == "density":
            yield Statement(step, [operand[rows] for operand in step.operands])
        elif step.text in ("sum", ADD) and step.kind != "parameter":
            for operand in step.operands:
                yield from _statements(tape, operand[rows].ravel())
        elif step.text == SUBTRACT and not tape.parameters_of(step.operands[1]):
            yield from _statements(tape, step.operands[0][rows])
        else:
            yield Statement(None, [cells[among]])
