"""A version of the program whose generated quantities stanli can lower to its graph.

If one statement cannot be lowered, stanli interprets them all, which is ten to a hundred times slower. The
usual causes are a sum or an extreme of generated integers, and an index that is generated.
"""

from collections.abc import Mapping

from mixwell.frontends.stan.language import syntax
from mixwell.frontends.stan.language.source import Source
from mixwell.frontends.stan.language.syntax import Expression, Node, Scope
from mixwell.frontends.stan.language.terms import declarations, names_in
from mixwell.frontends.stan.rewrite.expressions import Mode
from mixwell.frontends.stan.rewrite.program import GENERATED, Translator


class LoweringTranslator(Translator):
    """Its size checks are numbered as those of `Translator`."""

    def __init__(self, source: Source, blocks: Mapping[str, Scope], mode: Mode) -> None:
        generated = blocks[GENERATED]
        self._own = {node.name for node in generated.walk() if isinstance(node, syntax.Declaration)}
        self._parameter = next(iter(declarations(blocks, "parameters").values()), None)
        self._branched = [
            node
            for node in generated.body
            if not isinstance(node, syntax.Declaration) and self._own & _names_in_indices(node)
        ]
        super().__init__(source, blocks, mode)

    def _block(self, name: str, block: Scope) -> str:
        self._translate.reduced_as_reals = self._own if name == GENERATED else set()
        return super()._block(name, block)

    def _statement(self, node: Node) -> str:
        text = super()._statement(node)
        if not (self._parameter and node in self._branched):
            return text
        # Under a condition on a parameter, stanli takes indices as they come. This one always holds.
        name = self._parameter.name
        number = f"sum(to_array_1d({name}))" if self._parameter.type.axes else name
        return f"if (is_nan({number}) < 2) {{ {text} }}"


def _names_in_indices(node: Node) -> set[str]:
    indexed = (each for each in node.walk() if isinstance(each, Expression) and each.kind == "index")
    return names_in(*(index for each in indexed for index in each.operands[1:]))
