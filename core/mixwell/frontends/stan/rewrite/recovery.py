"""A version of the program that goes on after a statement of its generated quantities has failed.

Stan has no way to catch an error. So this version counts the steps that may fail, and signals each before it
takes it. After a failure the draw is replayed with the same random numbers and is told, through an extra
parameter, at which step to give that statement up. What the statement sets is then flagged as lost, and so is
whatever is computed from something lost. Nothing before the failure changes, so what is kept is not biased.
"""

from collections.abc import Mapping

from mixwell.frontends.stan.language import syntax
from mixwell.frontends.stan.language.source import Source
from mixwell.frontends.stan.language.syntax import Expression, Node, Scope
from mixwell.frontends.stan.rewrite.expressions import Mode
from mixwell.frontends.stan.rewrite.program import GENERATED, Translator, declaration_text
from mixwell.frontends.stan.trampolines import SIGNAL

LOST = "mixwell_lost"
"""The output with a flag for each of `RecoveryTranslator.names`."""
ARMED = 1e6
"""The first extra coordinate. At any other value no statement runs, so that stanli's trial runs pass."""
_FAILURES, _STEP = "mixwell_failures", "mixwell_step"
INTERNAL = (LOST, _FAILURES, _STEP)
"""The outputs that the program itself does not have."""


class RecoveryTranslator(Translator):
    """Its position is the program's, then `ARMED`, then for each of `sites` the step at which it fails, or 0.

    It signals `step SITE STEP`. A site of -1 is a statement that rejects the whole draw.
    """

    def __init__(self, source: Source, blocks: Mapping[str, Scope], mode: Mode) -> None:
        nodes = list(blocks[GENERATED].walk())
        self.names = sorted({node.name for node in nodes if isinstance(node, syntax.Declaration)})
        self.sites: list[Node] = []
        self._loops: list[Node] = []
        self._guarding = False
        empty = Scope(0, "", ())
        order = ("functions", "data", "transformed data", "parameters", "transformed parameters", GENERATED)
        super().__init__(source, {name: blocks.get(name, empty) for name in order}, mode)
        self.text = self.text.replace("@SITES@", str(len(self.sites) + 1))

    def _block(self, name: str, block: Scope) -> str:
        self._guarding = name == GENERATED
        text = super()._block(name, block)
        if name == "parameters":
            return f"{text} vector[@SITES@] {_FAILURES};"
        if name != GENERATED:
            return text
        # The last flag is set when the program is not armed.
        count = len(self.names) + 1
        start = f"array[{count}] int {LOST} = rep_array({_FAILURES}[1] != {ARMED}, {count}); int {_STEP} = 0;"
        return f"{start}\n{text}"

    def _statement(self, node: Node) -> str:
        if not self._guarding or isinstance(node, Scope):
            return super()._statement(node)
        if isinstance(node, syntax.Declaration):
            return self._declaration(node)
        heads = [child for child in node.children() if isinstance(child, Expression)]
        if isinstance(node, syntax.While):
            self._loops.append(node)
            test = f"if (!({self._translate.perhaps(node.condition).text})) break;"
            text = f"while (1) {{ {self._guard(node, heads, test, 'break;')} {self._braces(node.body)} }}"
            self._loops.pop()
            return text
        if isinstance(node, syntax.For):
            self._loops.append(node)
            text = super()._statement(node)
            self._loops.pop()
            return self._guard(node, heads, text)
        return self._guard(node, heads, super()._statement(node))

    def _declaration(self, node: syntax.Declaration) -> str:
        """Without its constraints, which a lost value would break. Its value is a guarded statement."""
        if not self._guarding:
            return super()._declaration(node)
        sizes = list(map(self._translate.perhaps, [*node.sizes, *node.sizes[-1:]][: node.type.axes]))
        self._declare(node.name, node.type, sizes)
        lost = " || ".join(self._flags(_read(list(node.sizes))))
        texts = [f"({lost}) ? 0 : ({size.text})" if lost else size.text for size in sizes]
        text = declaration_text(node.name, node.type.element, node.type.depth, texts, []) + ";"
        if lost:
            text += f" if ({lost}) {self._flags({node.name})[0]} = 1;"
        if node.value:
            target = Expression(node.offset, "name", node.name)
            text += self._statement(syntax.Assignment(node.offset, target, "=", node.value))
        return text

    def _guard(self, node: Node, heads: list[Expression], text: str, instead: str = "") -> str:
        """`heads` are the expressions that the statement evaluates before any statement inside it."""
        written = _written(node)
        if isinstance(node, syntax.If) and self._loops and _jumps(node):
            written, instead = _written(self._loops[-1]), "break;"
        skipped = [f"{LOST}[{len(self.names) + 1}]", *self._flags(_read(heads))]
        count = signal = ""
        if any(part.kind == "call" for head in heads for part in _parts(head)) or isinstance(
            node, syntax.Command
        ):
            site = -1
            if not isinstance(node, syntax.Command):
                site = len(self.sites)
                self.sites.append(node)
                # It stays given up after that step, which saves a replay for each pass of a loop.
                skipped.append(f"({_FAILURES}[{site + 2}] > 0 && {_STEP} >= {_FAILURES}[{site + 2}])")
            count, signal = f"{_STEP} += 1;", f'print("{SIGNAL}step {site} ", {_STEP});'
        flags = "".join(f"{flag} = 1; " for flag in self._flags(written))
        return f"{count} if ({' || '.join(skipped)}) {{ {flags}{instead} }} else {{ {signal} {text} }}"

    def _flags(self, names: set[str]) -> list[str]:
        return [f"{LOST}[{place}]" for place, name in enumerate(self.names, 1) if name in names]


def _parts(head: Expression) -> list[Expression]:
    return [part for part in head.walk() if isinstance(part, Expression)]


def _read(heads: list[Expression]) -> set[str]:
    return {part.text for head in heads for part in _parts(head) if part.kind == "name"}


def _written(node: Node) -> set[str]:
    return {part.name for part in node.walk() if isinstance(part, syntax.Assignment)}


def _jumps(node: Node) -> bool:
    """Whether it has a `break` or `continue` for a loop around it."""
    if isinstance(node, syntax.Command):
        return node.keyword in ("break", "continue")
    return isinstance(node, Scope | syntax.If) and any(map(_jumps, node.children()))
