"""Tells group effects, which are draws from a population, from fixed ones."""

from collections.abc import Iterable

from mixwell.frontends.text.factors import is_factor
from mixwell.frontends.text.program import Program
from mixwell.frontends.text.rows import Rows
from mixwell.frontends.text.syntax import Expression, names_in, reach
from mixwell.frontends.text.tensors import Extent


def population_draws(program: Program) -> set[str]:
    """The parameters whose prior depends on others, or that are a standard draw which another scales."""
    scaled = _scaled(program)
    return {
        parameter.name
        for parameter in program.parameters
        if parameter.prior
        and (parameter.prior.varies or (parameter.name in scaled and parameter.constraint.is_free))
        and not any(axis.levels and axis.levels.baseline is not None for axis in parameter.tensor.axes)
    }


def pooled_by_targets(program: Program) -> set[str]:
    """Those that further log densities may tie to other parameters, as a hierarchical prior would."""
    names = names_in([part for term in program.targets for part in term.statement.expressions], "parameter")
    return set(names) if len(names) > 1 else set()


def _scaled(program: Program) -> set[str]:
    tensors = program.scope.tensors
    # The parameters of which each expression is a plain multiple.
    factors: dict[Expression, set[str]] = {}
    scaled: set[str] = set()
    for expression in reach(tensors):
        each = [factors.get(operand, set()) for operand in expression.operands]
        operator = expression.value if expression.kind == "operator" else None
        if expression.kind == "parameter":
            factors[expression] = {expression.value} if tensors[expression].rank else set()
        elif (
            expression.kind == "index"
            or expression.calls("transpose")
            or (operator == "-" and len(each) == 1)
        ):
            factors[expression] = each[0]
        elif operator in ("*", "@", "/") or expression.calls("diag_pre_multiply"):
            left, right = each[0], set() if operator == "/" else each[1]
            factors[expression] = left | right
            for own, other in zip((left - right, right - left), expression.operands[::-1], strict=True):
                scaled |= own if tensors[other].varies else set()
    return scaled


def check_exchangeable(rows: Rows, axis: Extent, expressions: Iterable[Expression]) -> None:
    """Refuses whatever would not hold if the labelled `axis` had other groups."""
    assert axis.levels
    scope, groups = rows.scope, f"the groups of `{axis.levels.name}`"
    ordering = {p.name for p in rows.program.parameters if p.constraint.structure in ("ordered", "simplex")}

    def on_axis(expression: Expression) -> bool:
        return any(own.root is axis.root for own in scope.axes(expression))

    for expression in filter(on_axis, expressions):
        if expression.calls("cumsum", "softmax") or (
            expression.kind == "parameter" and expression.value in ordering
        ):
            raise rows.refusal(expression, f"{groups} depend on each other here")
        if expression.kind != "parameter" and not any(map(on_axis, expression.operands)):
            what = f"`{expression.value}`" if expression.kind == "column" else "this"
            advice = "; give it as a column with a value in each row" if is_factor(expression) else ""
            raise rows.refusal(expression, f"{what} has a value for each of {groups} only{advice}")
