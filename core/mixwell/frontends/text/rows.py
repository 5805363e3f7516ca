"""Which values run along the rows, and whether the rows stand alone as LOO, bagging and prediction assume."""

from collections.abc import Iterable
from functools import cached_property

from mixwell.errors import InputError, Problem
from mixwell.frontends.text.functions import REDUCTIONS
from mixwell.frontends.text.program import Program, Term
from mixwell.frontends.text.syntax import Expression, Statement, dependents, names_in, reach, refusal
from mixwell.frontends.text.tensors import Extent


class Rows:
    """The rows of a model's observations. `purpose` names the feature that is refused if they do not suit."""

    def __init__(self, program: Program, purpose: str) -> None:
        self.program, self.scope, self.purpose = program, program.scope, purpose
        if not program.observations:
            detail = (
                f"{purpose} needs rows, and the model has no observation such as `y ~ normal(mu, sigma)`."
            )
            raise InputError(Problem(detail=detail, pointer="/model"))
        first, *others = program.observations
        for other in others:
            if _length(other) != _length(first):
                lengths = f"{_length(first)} rows in line {first.statement.line} and {_length(other)} here"
                raise self.refusal(other.statement, f"its observations have different lengths: {lengths}")
        self.count = _length(first)
        self._root = first.rows.root if first.rows else None
        self.columns = [name for name, axes in self.scope.reader.axes.items() if self.run_along(axes[:1])]
        """Those whose first axis is the rows."""
        self.sources = reach(part for term in program.observations for part in term.statement.expressions)
        """All that the observations are computed from."""
        self._check_targets()
        self._check_independence()

    def run_along(self, axes: Iterable[Extent]) -> bool:
        return any(axis.root is self._root for axis in axes)

    def has_rows(self, expression: Expression) -> bool:
        return self.run_along(self.scope.axes(expression))

    def refusal(self, place: Expression | Statement, reason: str) -> InputError:
        return refusal(place, f"{self.purpose} would be wrong for this model, because {reason}.")

    @cached_property
    def reductions(self) -> list[Expression]:
        """Anywhere in the model, the expressions that add up over the rows."""
        return [expression for expression in self.scope.tensors if self._reduces(expression)]

    def check_free_length(self, expressions: Iterable[Expression]) -> None:
        """Refuses what runs along the rows without getting its length from them."""
        for expression in expressions:
            if self.has_rows(expression) and not any(map(self.has_rows, expression.operands)):
                name = f"`{expression.value}`"
                if expression.kind == "parameter":
                    advice = "declare it by a column that names the rows, and index it by that column"
                    raise self.refusal(expression, f"{name} has an element for each row; {advice}")
                if expression.kind != "column":
                    raise self.refusal(expression, "this has one element for each row, in a fixed number")
                if expression.value not in self.columns:
                    raise self.refusal(expression, f"the rows run along the second axis of {name}")

    def _reduces(self, expression: Expression) -> bool:
        if expression.kind == "operator" and expression.value == "@":
            return self.run_along(self.scope.axes(expression.operands[0])[-1:])
        if not expression.calls(*REDUCTIONS):
            return False
        return self.run_along(self._axes_worked_on(expression))

    def _axes_worked_on(self, call: Expression) -> tuple[Extent, ...]:
        axis, axes = self.scope.axis_of(call), self.scope.axes(call.operands[0])
        if axis is None:
            return axes[-1:] if call.value == "softmax" else axes
        return (axes[axis],)

    def _mixes(self, expression: Expression) -> bool:
        """Whether a row of the result depends on some other row of the operand."""
        if expression.calls("cumsum", "softmax"):
            return self.run_along(self._axes_worked_on(expression))
        if expression.kind == "index":
            return any(item in self._row_indices for item in expression.operands[1:])
        if expression.calls("concat"):
            return any(map(self.has_rows, expression.operands))
        return self._reduces(expression) and self.has_rows(expression)

    @cached_property
    def _row_indices(self) -> set[Expression]:
        return {lookup.index for lookup in self.scope.lookups if self.run_along([lookup.axis])}

    def _check_targets(self) -> None:
        data = self.scope.reader.data

        def is_row_data(part: Expression) -> bool:
            return part.kind == "column" and self.count > 1 and data[part.value].shape[:1] == (self.count,)

        targets = self.program.targets
        using = dependents(
            reach(part for term in targets for part in term.statement.expressions), is_row_data
        )
        for term in targets:
            if using.intersection(term.statement.expressions):
                name = next(filter(is_row_data, reach(term.statement.expressions))).value
                form = "a `~` with parameters on its left" if term.law else "`target +=`"
                advice = "write that part as an observation, `y ~ ...`"
                raise self.refusal(term.statement, f"{form} uses the rows of `{name}`; {advice}")

    def _check_independence(self) -> None:
        """What parameters alone do, such as a random walk, ties no rows."""
        for term in self.program.observations:
            if term.rows is None and term.value.rank:
                raise self.refusal(term.statement, "the rows are described jointly, as one vector")
        outcomes = set(names_in([term.source for term in self.program.observations], "column"))
        with_outcome = dependents(self.sources, lambda part: part.kind == "column" and part.value in outcomes)
        with_data = dependents(
            self.sources, lambda part: part.kind == "column" and bool(self.scope.axes(part))
        )
        for expression in self.sources:
            worked_on = expression.operands[:1] if expression.kind == "index" else expression.operands
            if expression not in self.scope.tensors or with_data.isdisjoint(worked_on):
                continue
            if self._mixes(expression) or self._shifts(expression):
                raise self.refusal(expression, "its rows depend on other rows here")
            if (
                expression in with_outcome
                and self._reduces(expression)
                and self.scope.tensors[expression].varies
            ):
                raise self.refusal(expression, "each row depends on the outcomes of all the others here")

    def _shifts(self, expression: Expression) -> bool:
        """Whether a slice of something longer, such as a lag, stands for the rows."""
        if expression.kind != "index" or not self.has_rows(expression):
            return False
        return not any(map(self.has_rows, expression.operands)) and any(
            item.kind == "slice" for item in expression.operands[1:]
        )


def _length(observation: Term) -> int:
    return observation.rows.size if observation.rows else 1
