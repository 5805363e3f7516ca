"""The grammar of model text, and how its rules become statements."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer
from lark.lark import PostLex

from mixwell.frontends.text.syntax import Expression, Kind, Statement
from mixwell.model.places import error_at

GRAMMAR = r"""
start: statement? (_END statement?)*

?statement: _PARAM name [dimensions] [":" atom] ["~" atom]  -> param
    | _REPORT name "=" either                                -> report
    | name "=" either                                        -> define
    | name "+=" either                                       -> target
    | either TILDE atom                                      -> observe
dimensions: LSQB either ("," either)* "]"

?either: both | either OR both                  -> binary
?both: negation | both AND negation             -> binary
?negation: comparison | NOT negation            -> unary
?comparison: sum | sum COMPARISON sum           -> binary
?sum: product | sum SIGN product                -> binary
?product: signed | product TIMES signed         -> binary
?signed: power | SIGN signed                    -> unary
?power: atom | atom POWER signed                -> binary
?atom: name
    | NUMBER                                    -> number
    | TEXT                                      -> text
    | COLUMN                                    -> column
    | "(" either ")"
    | LSQB either ("," either)* ","? "]"        -> list
    | NAME "(" (argument ("," argument)* ","?)? ")" -> call
    | atom LSQB item ("," item)* "]"            -> index
?argument: either | NAME "=" either             -> keyword
?item: either | [either] COLON [either] [":" [either]] -> slice
name: NAME | QUOTED

NAME: /\.?[^\W\d]\w*(\.\w+)*/
QUOTED: /`([^`\n]|``)+`/
COLUMN.2: /data\.(\w+(\.\w+)*|`([^`\n]|``)+`)/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
TEXT: /"([^"\\\n]|\\.)*"|'[^'\n]*'/
OR: "or"
AND: "and"
NOT: "not"
COMPARISON.1: /[<>=!]=|[<>]/
SIGN: /-|\+(?!=)/
TIMES: /\*(?!\*)|[\/@]/
POWER: /\^|\*\*/
TILDE: "~"
COLON: ":"
LSQB: "["
_END: /[\n;]/
%declare _PARAM _REPORT
%ignore /[^\S\n]+/
%ignore /#[^\n]*/
"""

BRACKETS = {"LPAR": 1, "LSQB": 1, "RPAR": -1, "RSQB": -1}


class _Layout(PostLex):
    """Line ends count only outside brackets, and `param` and `report` are keywords only before a name."""

    always_accept = ()

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        depth = 0
        held: Token | None = None
        for token in stream:
            if held is not None:
                if token.type in ("NAME", "QUOTED"):
                    held.type = f"_{held.upper()}"
                yield held
                held = None
            depth += BRACKETS.get(token.type, 0)
            if token.type == "NAME" and token.value in ("param", "report"):
                held = token
            elif depth <= 0 or token.value != "\n":
                yield token
        if held is not None:
            yield held


def _at(token: Any, kind: Kind, value: Any, *operands: Expression) -> Expression:
    return Expression(kind, value, token.line, token.column, operands)


def unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`").strip() if name.startswith("`") else name


def _named(kind: Any, name: Expression, **parts: Any) -> Statement:
    return Statement(kind, unquoted(name.value), name.line, name.column, **parts)


class _Rules(Transformer[Token, Any]):
    """Applied as each rule is reduced, so that no tree is walked."""

    def start(self, parts: Any) -> Any:
        return parts

    def param(self, parts: Any) -> Statement:
        name, dimensions, constraint, prior = parts
        return _named("param", name, dimensions=dimensions or (), constraint=constraint, distribution=prior)

    def report(self, parts: Any) -> Statement:
        return _named("report", parts[0], value=parts[1])

    def define(self, parts: Any) -> Statement:
        return _named("define", parts[0], value=parts[1])

    def target(self, parts: Any) -> Statement:
        if parts[0].value != "target":
            raise error_at(parts[0], "Only `target` can be added to. Give the sum a new name.")
        return _named("target", parts[0], value=parts[1])

    def observe(self, parts: Any) -> Statement:
        outcome, tilde, distribution = parts
        return Statement("observe", "", tilde.line, tilde.column, outcome, distribution=distribution)

    def dimensions(self, parts: Any) -> Any:
        return tuple(parts[1:])

    def binary(self, parts: Any) -> Expression:
        left, operator, right = parts
        return _at(operator, "operator", "^" if operator == "**" else operator.value, left, right)

    def unary(self, parts: Any) -> Expression:
        return _at(parts[0], "operator", parts[0].value, parts[1])

    def name(self, parts: Any) -> Expression:
        return _at(parts[0], "name", parts[0].value)

    def column(self, parts: Any) -> Expression:
        return _at(parts[0], "column", unquoted(parts[0].removeprefix("data.")))

    def number(self, parts: Any) -> Expression:
        number = _at(parts[0], "number", float(parts[0]))
        if number.value == float("inf"):
            raise error_at(number, "This number is too large. For infinity, write `inf`.")
        return number

    def text(self, parts: Any) -> Expression:
        text = _at(parts[0], "text", parts[0][1:-1])
        if parts[0].startswith('"'):
            try:
                text.value = json.loads(parts[0], strict=False)
                text.value.encode()
            except ValueError:
                raise error_at(text, "This text has a bad escape. For a backslash, write two.") from None
        return text

    def list(self, parts: Any) -> Expression:
        return _at(parts[0], "list", None, *parts[1:])

    def keyword(self, parts: Any) -> Any:
        return parts[0].value, parts[1]

    def call(self, parts: Any) -> Expression:
        name, *arguments = parts
        call = _at(name, "call", name.value, *(a[1] if isinstance(a, tuple) else a for a in arguments))
        call.keywords = tuple(argument[0] for argument in arguments if isinstance(argument, tuple))
        if any(isinstance(argument, tuple) for argument in arguments[: len(arguments) - len(call.keywords)]):
            raise error_at(call, "Arguments with a name must come after those without.")
        return call

    def index(self, parts: Any) -> Expression:
        return _at(parts[1], "index", None, parts[0], *parts[2:])

    def slice(self, parts: Any) -> Expression:
        start, colon, stop, step = (*parts, None)[:4]
        return _at(colon, "slice", None, *(end or _at(colon, "blank", None) for end in (start, stop, step)))


@cache
def parser() -> Lark:
    return Lark(GRAMMAR, parser="lalr", lexer="basic", postlex=_Layout(), transformer=_Rules())
