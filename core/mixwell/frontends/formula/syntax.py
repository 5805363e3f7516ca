"""Formulas and priors as trees. As in R, one grammar serves both terms and arithmetic."""

import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, cast

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken

from mixwell.errors import InputError, Problem
from mixwell.frontends.formula import unsupported
from mixwell.frontends.formula.code import FORMULA, Source
from mixwell.schema.limits import Limits

_GRAMMAR = r"""
formula: (bar | event) "~" bar
event: (NAME | QUOTED) SQUARE (TEXT | NAME | NUMBER) "]"
prior: either

?bar: either | either BAR either                   -> chain
?either: both | both (OR both)+                    -> chain
?both: negation | negation (AND negation)+         -> chain
?negation: comparison | NOT negation               -> unary
?comparison: sum | sum COMPARISON sum              -> chain
?sum: product | product (SIGN product)+            -> chain
?product: cross | cross (TIMES cross)+             -> chain
?cross: signed | signed (COLON signed)+            -> chain
?signed: power | SIGN signed                       -> unary
?power: atom | atom POWER signed                   -> chain
?atom: (NAME | QUOTED)                             -> name
    | NUMBER                                       -> number
    | TEXT                                         -> text
    | DOT                                          -> dot
    | OPEN bar ")"                                 -> brackets
    | SQUARE either ("," either)* "]"              -> list
    | NAME "(" (argument ("," argument)*)? ")"     -> call
?argument: either | NAME "=" either                -> keyword

NAME: /\.?[^\W\d][\w.]*/
QUOTED: /`([^`\n]|``)+`/
NUMBER: /([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?/
TEXT: /"[^"\n]*"|'[^'\n]*'/
OR: "or"
AND: "and"
NOT: "not"
BAR: /\|\|?/
COMPARISON.1: /[<>=!]=|[<>]/
SIGN: /[-+]/
TIMES: /\*(?!\*)|\//
POWER: /\^|\*\*/
COLON: ":"
DOT: "."
OPEN: "("
SQUARE: "["
PACKAGE.2: /(splines|stats|base|mgcv|brms)::/
%ignore PACKAGE
%ignore /\s+/
"""

HORSESHOE = "horseshoe"

Kind = Literal["name", "number", "text", "dot", "brackets", "list", "call", "keyword", "unary", "chain"]


@dataclass(frozen=True, eq=False)
class Node:
    kind: Kind
    value: str
    position: int
    """Its first character in the text, from 1."""
    operands: tuple["Node", ...] = ()
    operators: tuple[str, ...] = ()
    """In a chain, those between the operands. All have one precedence."""
    depth: int = 0
    pointer: str = FORMULA
    """The field of the request that it stands in."""

    @property
    def source(self) -> Source:
        return Source(self.pointer, self.position)

    def calls(self, *names: str) -> bool:
        return self.kind == "call" and self.value in names

    def joins(self, *operators: str) -> bool:
        return self.kind == "chain" and self.operators[0] in operators

    def sole_operand(self) -> "Node":
        if len(self.operands) != 1 or self.operands[0].kind == "keyword":
            raise formula_error(f"`{self.value}()` takes one argument.", self)
        return self.operands[0]

    def arguments(self, *names: str, required: int = 1) -> dict[str, "Node"]:
        """A call's operands by name. As in R, those without one take the names that are left, in order."""
        usage = f"`{self.value}()` takes {', '.join(f'`{name}`' for name in names)}."
        found: dict[str, Node] = {}
        for operand in self.operands:
            if operand.kind == "keyword":
                if operand.value not in names:
                    raise formula_error(f"The argument `{operand.value}` is not supported. {usage}", operand)
                if operand.value in found:
                    raise formula_error(f"The argument `{operand.value}` is given twice.", operand)
                found[operand.value] = operand.operands[0]
        unnamed = [operand for operand in self.operands if operand.kind != "keyword"]
        left = [name for name in names if name not in found]
        if len(unnamed) > len(left):
            raise formula_error(f"There are too many arguments. {usage}", unnamed[len(left)])
        found.update(zip(left, unnamed, strict=False))
        for name in names[:required]:
            if name not in found:
                raise formula_error(f"`{self.value}()` needs the argument `{name}`.", self)
        return found

    def renamed(self, aliases: Mapping[str, str]) -> "Node":
        """A call, with these names of arguments replaced."""
        operands = (
            replace(each, value=aliases.get(each.value, each.value)) if each.kind == "keyword" else each
            for each in self.operands
        )
        return replace(self, operands=tuple(operands))

    def walk(self) -> Iterator["Node"]:
        yield self
        for operand in self.operands:
            yield from operand.walk()


def formula_error(detail: str, node: Node | None = None, pointer: str = FORMULA) -> InputError:
    source = node.source if node else Source(pointer)
    return InputError(Problem(detail=detail, pointer=source.pointer, column=source.column))


def parse_formula(text: str, limits: Limits, pointer: str = FORMULA) -> tuple[Node, Node]:
    """The two sides of `~`."""
    advice = (
        "A formula reads like `y ~ x + (1 | g)`, with backticks around a name that holds spaces or signs."
    )
    left, right = (_placed(side, pointer) for side in _parse(text, "formula", pointer, advice, limits))
    for node in (*left.walk(), *right.walk()):
        if node.kind == "call" and (detail := unsupported.about_function(node.value)):
            raise formula_error(detail, node)
    return left, right


def _placed(node: Node, pointer: str) -> Node:
    if node.pointer == pointer:
        return node
    return replace(node, operands=tuple(_placed(each, pointer) for each in node.operands), pointer=pointer)


def parse_prior(text: str, pointer: str, limits: Limits) -> Node:
    advice = "A prior is one distribution with numbers for arguments, such as `normal(0, 1)`."
    (prior,) = _parse(text, "prior", pointer, advice, limits)
    if prior.value == HORSESHOE and prior.kind in ("name", "call"):
        return _placed(replace(prior, kind="call"), pointer)
    named = any(node.kind == "name" and node.value not in ("pi", "inf") for node in prior.walk())
    if prior.kind != "call" or named:
        raise formula_error(advice, pointer=pointer)
    return prior


def _parse(text: str, start: str, pointer: str, advice: str, limits: Limits) -> list[Node]:
    limits.enforce("max_model_characters", len(text), f"The {start}'s length in characters", pointer)
    try:
        nodes = cast(list[Node], _parser().parse(unicodedata.normalize("NFC", text), start=start))
    except UnexpectedInput as error:
        found = error.token if isinstance(error, UnexpectedToken) else getattr(error, "char", "")
        position = (error.pos_in_stream or 0) + 1
        what = f"has an unexpected `{found[:40]}` at character {position}" if found else "ends too soon"
        advice = (start == "formula" and unsupported.about_text(text)) or advice
        problem = Problem(detail=f"The {start} {what}. {advice}", pointer=pointer, column=position)
        raise InputError(problem) from None
    limits.enforce("max_model_nesting", max(node.depth for node in nodes), f"The {start}'s depth", pointer)
    return nodes


def _node(kind: Kind, token: Token, operands: list[Node], value: str | None = None) -> Node:
    depth = 1 + max((operand.depth for operand in operands), default=0)
    position = (token.start_pos or 0) + 1
    return Node(kind, str(token) if value is None else value, position, tuple(operands), depth=depth)


class _Rules(Transformer[Token, Any]):
    """Applied as each rule is reduced, so that parsing never recurses."""

    def __default__(self, data: str, children: Any, meta: Any) -> Any:
        if data.startswith("_"):  # Lark's own rules, for repetition.
            return super().__default__(data, children, meta)  # type: ignore[no-untyped-call]
        if data in ("formula", "prior"):
            return children
        return _node(cast(Kind, str(data)), children[0], children[1:])

    def name(self, parts: Any) -> Node:
        (token,) = parts
        name = token[1:-1].replace("``", "`") if token.type == "QUOTED" else token
        return _node("name", token, [], " ".join(name.split()))

    def text(self, parts: Any) -> Node:
        return _node("text", parts[0], [], parts[0][1:-1])

    def event(self, parts: Any) -> Node:
        """Bambi's `y['yes']`, as `y == 'yes'`."""
        column, _, level = parts
        label = self.text([level]) if level.type == "TEXT" else _node("text", level, [])
        return self.chain([self.name([column]), "==", label])

    def chain(self, parts: Any) -> Node:
        operands, operators = tuple(parts[::2]), tuple(map(str, parts[1::2]))
        depth = 1 + max(operand.depth for operand in operands)
        return Node("chain", "", operands[0].position, operands, operators, depth)


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", start=["formula", "prior"], transformer=_Rules())
