"""Which variables each is computed from, as far as a program's text shows. Order is ignored."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from mixwell.frontends.stan.language import syntax
from mixwell.frontends.stan.language.syntax import Assignment, Declaration, Expression, Node, Scope
from mixwell.frontends.stan.language.terms import names_in


@dataclass(frozen=True)
class Step:
    """A statement that holds no other."""

    statement: Node
    block: str
    conditions: tuple[Expression, ...]
    """Of the loops and branches that it is in."""

    @property
    def sets(self) -> str | None:
        return self.statement.name if isinstance(self.statement, Declaration | Assignment) else None

    @property
    def reads(self) -> set[str]:
        return names_in(self.statement, *self.conditions)

    @property
    def calls(self) -> list[Expression]:
        return [
            node for node in self.statement.walk() if isinstance(node, Expression) and node.kind == "call"
        ]

    @property
    def is_random(self) -> bool:
        return any(call.text.endswith("_rng") for call in self.calls)


class Dependence:
    def __init__(self, blocks: Mapping[str, Scope]) -> None:
        self.steps = [step for name, block in blocks.items() for step in _steps(block, name, ())]
        self._inputs: dict[str, set[str]] = {}
        for step in self.steps:
            if step.sets:
                self._inputs.setdefault(step.sets, set()).update(step.reads)

    def behind(self, names: Iterable[str]) -> set[str]:
        """These, and all that they are computed from."""
        reached, new = set[str](), set(names)
        while new:
            reached |= new
            new = {name for each in new for name in self._inputs.get(each, ())} - reached
        return reached


def _steps(node: Node, block: str, conditions: tuple[Expression, ...]) -> Iterator[Step]:
    if not isinstance(node, Scope | syntax.If | syntax.For | syntax.While):
        yield Step(node, block, conditions)
        return
    conditions += tuple(child for child in node.children() if isinstance(child, Expression))
    for child in node.children():
        if not isinstance(child, Expression):
            yield from _steps(child, block, conditions)
