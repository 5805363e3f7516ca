"""What penalised curves share: a basis, and weights for all rows or for each level of a category."""

from collections.abc import Iterable
from dataclasses import dataclass

from mixwell.frontends.formula.code import Code, printable
from mixwell.frontends.formula.design.scales import Scale
from mixwell.frontends.formula.expansion import check_count
from mixwell.frontends.formula.syntax import Node, formula_error
from mixwell.frontends.formula.terms.base import Context
from mixwell.frontends.formula.translation import label
from mixwell.frontends.formula.variables import variable_of


@dataclass(frozen=True)
class Curves:
    declarations: tuple[Code, ...]
    curves: tuple[Code, ...]

    def statements(self) -> Iterable[Code]:
        return self.declarations

    def summands(self) -> Iterable[Code]:
        return self.curves


@dataclass(frozen=True)
class Copy:
    """One of a term's curves. Each has weights of its own, which are no group effects."""

    term: str
    suffix: str = ""
    """Its level, in brackets."""
    multiplier: Code | None = None
    unit: float = 1
    """The height of the curve that moves the linear predictor by about 1."""

    def times(self, curve: Code) -> Code:
        return self.multiplier * curve.bracketed() if self.multiplier else curve


def copies(call: Node, x: Node, by: Node | None, context: Context) -> list[Copy]:
    """One curve, times `by` if that is a number, or one for each level of `by`."""
    term = f"{call.value}({label(x)})"
    if by is None:
        return [Copy(term)]
    variable = variable_of(by, label(by), context.definitions)
    term = f"{term}:{variable.label}"
    if variable.factor:
        check_count(len(variable.columns))
        return [Copy(term, f"[{printable(str(level))}]", code) for level, code in variable.columns.items()]
    if None not in variable.columns:
        raise formula_error("`by` is one column, of categories or of numbers.", by)
    values = context.frame.values(variable.columns[None], variable.label)
    return [Copy(term, "", variable.columns[None], 1 / Scale.of_bulk(values).spread)]


def check_one_predictor(call: Node) -> None:
    first, *others = [operand for operand in call.operands if operand.kind != "keyword"] or [call]
    if others:
        one, other = f"{call.value}({label(first)}", label(others[0])
        raise formula_error(
            f"`{call.value}()` of several predictors is not supported, and its settings need their names, as "
            f"in `k = 20`. Write `{one}) + {call.value}({other})`, `{one}, by = {other})`, or for a surface "
            f"`bs({label(first)}, df = 5) * bs({other}, df = 5)`.",
            others[0],
        )
