"""Checks a model's statements against its data, one after another."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from mixwell.compiler.graph import Node
from mixwell.errors import InputError, Problem
from mixwell.frontends.text.checks import check_defined, check_domains
from mixwell.frontends.text.declarations import declare, dimensions
from mixwell.frontends.text.expressions import Scope
from mixwell.frontends.text.factors import is_factor, key_of
from mixwell.frontends.text.laws import Law, law_of
from mixwell.frontends.text.parameters import Parameter
from mixwell.frontends.text.syntax import Expression, Statement, located, reach, refusal
from mixwell.frontends.text.tensors import Extent, Tensor
from mixwell.numerics.arrays import Floats
from mixwell.schema.variables import Axis, Variable, spans


@dataclass(frozen=True, eq=False)
class Term:
    """An observation, or a further log density: `target +=`, or `~` with parameters on its left."""

    statement: Statement
    source: Expression
    value: Tensor
    law: Law | None = None

    @property
    def rows(self) -> Extent | None:
        return self.law.batch[0] if self.law and self.law.batch else None

    @cached_property
    def log_density(self) -> Tensor:
        if self.law is None:
            return self.value
        return self.law.log_density(self.value, in_support=not self.value.varies)


class Program:
    """A model's checked parts, as graphs over placeholders for its parameters."""

    def __init__(self, statements: list[Statement], scope: Scope) -> None:
        self.statements, self.scope = statements, scope
        self.parameters: list[Parameter] = []
        self.observations: list[Term] = []
        self.targets: list[Term] = []
        self.results: list[tuple[Variable, Tensor]] = []
        """Parameters and reported values, in order."""
        self.dimension = 0
        self._elements = 0
        for statement in statements:
            with located(statement):
                self._add(statement)
        if not self.parameters:
            detail = "The model has no parameters. Declare one like `param mu ~ normal(0, 1)`."
            raise InputError(Problem(detail=detail, pointer="/model", line=1, column=1))
        self._share_rows()
        if scope.checks_values:
            self._check_label_order()
            check_defined(scope, self.density_sources)

    @property
    def variables(self) -> list[Variable]:
        return [variable for variable, _ in self.results]

    @cached_property
    def has_jumps(self) -> bool:
        return (
            self.has_integers
            or any(term.law and term.law.support_moves for term in (*self.observations, *self.targets))
            or any(
                p.prior and p.prior.support_moves and p.prior.distribution.name == "mixture"
                for p in self.parameters
            )
            or bool(self._jumps)
        )

    @property
    def has_integers(self) -> bool:
        return any(parameter.constraint.structure == "integer" for parameter in self.parameters)

    @property
    def has_gradient(self) -> bool:
        return not self.has_integers and not any(jump.kind == "index" for jump in self._jumps)

    def given(self, values: Floats) -> dict[Node, Floats]:
        """The parameters' placeholders, from draws laid out as `variables` says."""
        parameters = {parameter.name: parameter for parameter in self.parameters}
        return {
            node: column
            for name, span in spans(self.variables).items()
            if name in parameters
            for node, column in parameters[name].given(values[:, span]).items()
        }

    @cached_property
    def _jumps(self) -> set[Expression]:
        """Those that the density has. A jump in a reported value does no harm."""
        return self.scope.jumps and self.scope.jumps.intersection(reach(self.density_sources))

    @property
    def density_sources(self) -> list[Expression]:
        calls = [s.constraint for s in self.statements if s.constraint]
        laws = [p.prior for p in self.parameters] + [term.law for term in (*self.observations, *self.targets)]
        return [
            *(bound for call in calls for bound in call.operands),
            *(source for law in laws if law for source in law.sources),
            *(term.source for term in self.targets),
        ]

    def _add(self, statement: Statement) -> None:
        scope, source = self.scope, statement.value
        if source is None:
            self._declare(statement)
        elif statement.kind == "define":
            # A column's use decides whether it is numbers or labels.
            if is_factor(source):
                scope.reader.labels(source) if source.kind == "call" else scope.reader.axes_of(source.value)
            elif source.kind != "text":
                scope.value(source)
        elif statement.kind == "report":
            self._keep(statement.name, scope.value(source), "reported")
        elif statement.distribution is None:
            self.targets.append(Term(statement, source, scope.value(source)))
        else:
            x = scope.value(source)
            law = scope.fit(law_of(statement.distribution, scope.value), x)
            if scope.checks_values:
                check_domains(scope, law, x, source)
            (self.targets if x.varies else self.observations).append(Term(statement, source, x, law))

    def _declare(self, statement: Statement) -> None:
        axes = dimensions(self.scope, statement)
        self._elements += math.prod(axis.size for axis in axes)
        self.scope.limits.enforce("max_parameters", self._elements, "The number of parameters", "/model")
        parameter = declare(self.scope, statement, axes)
        self.parameters.append(parameter)
        self.dimension += parameter.coordinates
        self.scope.parameters[parameter.name] = parameter.tensor
        self._keep(
            parameter.name, parameter.tensor, "parameter", whole=parameter.constraint.structure == "integer"
        )

    def _keep(
        self, name: str, tensor: Tensor, kind: Literal["parameter", "reported"], whole: bool = False
    ) -> None:
        axes = tuple(
            Axis(size=axis.size, name=axis.levels.name, labels=axis.levels.labels)
            if axis.levels
            else Axis(size=axis.size)
            for axis in tensor.axes
        )
        self.results.append(
            (Variable(name=name, axes=axes, kind=kind, dtype="integer" if whole else "float"), tensor)
        )

    def _share_rows(self) -> None:
        by_size: dict[int, Extent] = {}
        for term in self.observations:
            if term.rows:
                by_size.setdefault(term.rows.size, Extent(term.rows.size)).align(term.rows)

    def _check_label_order(self) -> None:
        """With one row for each label, sorted labels fit the rows in length but not in order."""
        columns = {axes[0].root: name for name, axes in self.scope.reader.axes.items() if axes}
        for parameter in self.parameters:
            for axis in parameter.tensor.axes:
                if axis.levels and axis.root in columns:
                    codes = self.scope.grouping(axis.levels.source)[0].codes
                    if len(codes) == axis.size and (np.diff(codes) < 0).any():
                        factor = key_of(axis.levels.source)[0]
                        raise refusal(
                            parameter.statement,
                            f"`{parameter.name}` is in the sorted order of `{factor}`, but it meets "
                            f"`{columns[axis.root]}`, whose rows are in another. Write "
                            f"`{parameter.name}[{factor}]` where it is used, or sort the rows by `{factor}`.",
                        )
