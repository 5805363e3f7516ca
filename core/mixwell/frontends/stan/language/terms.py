"""The terms that a program adds to its log density, and which variables they describe."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from mixwell.frontends.stan.language import syntax
from mixwell.frontends.stan.language.parser import distribution_of
from mixwell.frontends.stan.language.syntax import Declaration, Expression, Node, Scope

_DENSITY = re.compile(r"_lu?p[dm]f$")
_DISCRETE = re.compile("bernoulli|nomial|poisson|categorical|ordered_|discrete_range|hypergeometric|yule")
_RESHAPES = {"to_vector", "to_row_vector", "to_array_1d"}


@dataclass(frozen=True, eq=False)
class Term:
    """A `~`, or one summand of what is added to `target`."""

    statement: Node
    expression: Expression
    is_added: bool
    """False if it is subtracted."""
    around: tuple[Node, ...]
    """The loops and conditions that it is in."""

    @property
    def is_density(self) -> bool:
        return self.is_added and (isinstance(self.statement, syntax.Tilde) or is_density(self.expression))

    @property
    def family(self) -> str:
        return distribution_of(self.expression.text)


def is_density(node: Node) -> bool:
    return isinstance(node, Expression) and node.kind == "call" and bool(_DENSITY.search(node.text))


def is_discrete(call: Expression, blocks: Mapping[str, Scope]) -> bool:
    """Of a density's call, or that of a `~`."""
    family, functions = distribution_of(call.text), blocks["functions"].body if "functions" in blocks else ()
    defined = {function.name for function in functions if isinstance(function, syntax.Function)}
    return f"{family}_lpmf" in defined or (f"{family}_lpdf" not in defined and bool(_DISCRETE.search(family)))


def names_in(*nodes: Node) -> set[str]:
    found = (each for node in nodes for each in node.walk())
    return {each.text for each in found if isinstance(each, Expression) and each.kind == "name"}


def declarations(blocks: Mapping[str, Scope], block: str) -> dict[str, Declaration]:
    body = blocks[block].body if block in blocks else ()
    return {node.name: node for node in body if isinstance(node, Declaration)}


def inputs_of(blocks: Mapping[str, Scope]) -> Callable[..., set[str]]:
    """A function from expressions to the names that they use, directly or through assignments."""
    direct = dict[str, set[str]]()
    for block in ("transformed parameters", "model"):
        for node in blocks[block].walk() if block in blocks else ():
            if isinstance(node, Declaration | syntax.Assignment) and node.value:
                direct.setdefault(node.name, set()).update(names_in(node.value))

    def inputs(*nodes: Node) -> set[str]:
        reached, new = set[str](), names_in(*nodes)
        while new:
            reached |= new
            new = {name for each in new for name in direct.get(each, ())} - reached
        return reached

    return inputs


def terms_of(blocks: Mapping[str, Scope]) -> list[Term]:
    """In order. A variable that only gathers terms for `target`, as brms's `lprior` does, is seen through."""
    bodies = [blocks[name] for name in ("transformed parameters", "model") if name in blocks]
    statements = [found for body in bodies for found in _statements(body, ())]
    terms = [
        term
        for node, around in statements
        if isinstance(node, syntax.Command) and node.keyword == "target +="
        for term in _summands(node, node.operands[0], around)
    ]
    for term in [
        term for term in terms if term.expression.kind == "name" and term.is_added and not term.around
    ]:
        uses = [(node, around) for node, around in statements if _sets(node, term.expression.text)]
        if (
            all(_only_adds(node) and node.offset < term.statement.offset for node, _ in uses)
            and len(uses) > 1
        ):
            terms.remove(term)
            for node, around in uses:
                terms += _summands(node, node.value, around) if isinstance(node, syntax.Assignment) else ()
    for node, around in statements:
        if isinstance(node, syntax.Tilde):
            terms.append(Term(node, node.call, True, around))
        elif isinstance(node, syntax.Command | syntax.Assignment | Declaration):
            calls = (each for each in node.walk() if isinstance(each, Expression) and each.kind == "call")
            terms += [Term(node, call, True, around) for call in calls if call.text.endswith("_lp")]
    return sorted(terms, key=lambda term: term.expression.offset)


def _statements(node: Node, around: tuple[Node, ...]) -> Iterator[tuple[Node, tuple[Node, ...]]]:
    if isinstance(node, Scope):
        for statement in node.body:
            yield from _statements(statement, around)
    elif isinstance(node, syntax.If | syntax.For | syntax.While):
        for body in node.children():
            yield from _statements(body, (*around, node)) if isinstance(body, Scope) else ()
    else:
        yield node, around


def _summands(statement: Node, value: Expression, around: tuple[Node, ...]) -> Iterator[Term]:
    while value.kind == "binary" and value.text in ("+", "-"):
        yield Term(statement, value.operands[1], value.text == "+", around)
        value = value.operands[0]
    yield Term(statement, value, True, around)


def _sets(node: Node, name: str) -> bool:
    return isinstance(node, Declaration | syntax.Assignment) and node.name == name


def _only_adds(node: Node) -> bool:
    if isinstance(node, Declaration):
        return node.value is not None and node.value.text in ("0", "0.0")
    return isinstance(node, syntax.Assignment) and node.operator == "+=" and node.target.kind == "name"


def variate_of(call: Expression) -> tuple[str, list[Expression]]:
    """The variable that a density describes, and its indices. No name if it describes another expression."""
    node = call.operands[0]
    while node.kind in ("group", "transpose") or (node.kind == "call" and node.text in _RESHAPES):
        node = node.operands[0]
    return indexing_of(node)


def indexing_of(node: Expression) -> tuple[str, list[Expression]]:
    """The variable that it is or indexes, if any, and its indices."""
    indices = list[Expression]()
    while node.kind == "index":
        node, indices = node.operands[0], [*node.operands[1:], *indices]
    return node.text if node.kind == "name" else "", indices


def covers(calls: Sequence[tuple[Expression, tuple[Node, ...]]], declaration: Declaration) -> bool:
    """Whether these densities, each in its loops, surely describe every element of the variable once."""
    sizes = [*map(spelling, declaration.sizes)] or ["1"]
    stretches = []
    for call, around in calls:
        loops = {loop.name: loop for loop in around if isinstance(loop, syntax.For) and _is_plain(loop)}
        ranges = []
        for index, size in zip(variate_of(call)[1], [*sizes, sizes[-1]], strict=False):
            over = loops.pop(index.text).over if index.kind == "name" and index.text in loops else index
            first, last = over.operands if over.kind == "range" else (over, over)
            ranges.append((spelling(first) or "1", spelling(last) or size))
        looped = sum(isinstance(node, syntax.For) and _is_plain(node) for node in around)
        if loops or looped < len(around) or ranges[1:] != [("1", size) for size in sizes[1 : len(ranges)]]:
            return False
        stretches.append(ranges[0] if ranges else ("1", sizes[0]))
    # The stretches of the first axis must follow one another from 1 to its size.
    ends, start = dict(stretches), "1"
    for _ in stretches[1:]:
        if not (end := ends.get(start, "")).isdigit():
            return False
        start = str(int(end) + 1)
    return ends.get(start) == sizes[0]


def _is_plain(loop: syntax.For) -> bool:
    commands = (node.keyword for node in loop.walk() if isinstance(node, syntax.Command))
    return loop.over.kind == "range" and {"break", "continue"}.isdisjoint(commands)


def spelling(node: Expression) -> str:
    """Equal for expressions that are written alike."""
    return node.text + (f"({','.join(map(spelling, node.operands))})" if node.operands else "")
