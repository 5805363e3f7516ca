"""A recursive-descent parser for Stan, without tuples and complex numbers.

It need not explain faults: Stan's own compiler does that.
"""

import re
from collections.abc import Iterator

from mixwell.frontends.stan.language.source import Source, Token
from mixwell.frontends.stan.language.syntax import (
    Assignment,
    Command,
    Declaration,
    Expression,
    For,
    Function,
    If,
    Node,
    Scope,
    Tilde,
    Type,
    While,
)

_LEVELS = ("||", "&&", "== !=", "< <= > >=", "+ -", "* / % .* ./", "%/% \\", "", "^ .^")
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_SUM, _PREFIX = _PRECEDENCE["+"], _LEVELS.index("")
_ASSIGNMENTS = {"=", "+=", "-=", "*=", "/=", ".*=", "./="}
_VECTORS = ("simplex", "unit_vector", "ordered", "positive_ordered", "sum_to_zero_vector")
_MATRICES = ("corr_matrix", "cov_matrix", "cholesky_factor_corr", "cholesky_factor_cov", "sum_to_zero_matrix")
_ELEMENTS = (
    {name: name for name in ("int", "real", "vector", "row_vector", "matrix")}
    | dict.fromkeys(_VECTORS, "vector")
    | dict.fromkeys((*_MATRICES, "row_stochastic_matrix", "column_stochastic_matrix"), "matrix")
)
_LACKING_TYPES = {"tuple", "complex", "complex_vector", "complex_row_vector", "complex_matrix"}
_TUPLES = "tuples"
_IMAGINARY = re.compile(r"[\d.].*i")
_DENSITY_SUFFIX = re.compile(r"_(lu?p[dm]f|l?c?cdf)$")


class ParseError(Exception):
    """The program has a fault, which Stan's compiler can explain, or else a feature that we lack."""

    def __init__(self, feature: str, offset: int = 0) -> None:
        super().__init__(feature)
        self.offset = offset


def parse(source: Source) -> dict[str, Scope]:
    """The blocks by name. Functions that are never called are left out."""
    tokens = {name: block.body for name, block in source.blocks.items()}
    if "functions" in tokens:
        tokens["functions"] = called_functions(source)
    return {
        name: Scope(source.blocks[name].start, "", tuple(_Parser(body).items(functions=name == "functions")))
        for name, body in tokens.items()
    }


def called_functions(source: Source) -> list[Token]:
    """The tokens of the functions that the other blocks can reach."""
    definitions = list(split_functions(source.body("functions")))
    found = [token for name, block in source.blocks.items() if name != "functions" for token in block.body]
    reached: set[str] = set()
    # `y ~ name(…) T[a, b]` calls up to three functions without naming one in full.
    while new := {distribution_of(token.text) for token in found} - reached:
        reached |= new
        found = [token for name, tokens in definitions if distribution_of(name) in new for token in tokens]
    return [token for name, tokens in definitions if distribution_of(name) in reached for token in tokens]


def split_functions(body: list[Token]) -> Iterator[tuple[str, list[Token]]]:
    """The name and the tokens of each definition in a functions block."""
    start = 0
    for stop, token in enumerate(body, 1):
        if token.depth == 1 and token.text in ("}", ";"):
            tokens, start = body[start:stop], stop
            words = [word.text for word in tokens if word.depth == 1]
            # The name, the brackets of the arguments, and then `;` or the brackets of the body.
            yield "".join(words[-4:-3] if token.text == ";" else words[-5:-4]), tokens


def distribution_of(name: str) -> str:
    """`normal` for `normal_lpdf`, `normal_lccdf` and so on. Any other name is unchanged."""
    return _DENSITY_SUFFIX.sub("", name)


class _Parser:
    def __init__(self, tokens: list[Token]) -> None:
        self._tokens, self._at = [*tokens, *[Token("", 0, 0)] * 2], 0

    def items(self, *, functions: bool = False) -> Iterator[Node]:
        while self._peek() not in ("}", ""):
            yield from [self._function()] if functions else self._statement()

    def _peek(self, ahead: int = 0) -> str:
        return self._tokens[self._at + ahead].text

    def _take(self, *expected: str) -> Token:
        token = self._tokens[self._at]
        if not token.text or (expected and token.text not in expected):
            raise ParseError(_TUPLES if token.text.startswith(".") else f"`{token.text}`", token.offset)
        if token.text in _LACKING_TYPES or _IMAGINARY.fullmatch(token.text):
            raise ParseError(_TUPLES if token.text == "tuple" else "complex numbers", token.offset)
        self._at += 1
        return token

    def _skip(self, *texts: str) -> bool:
        return self._peek() in texts and bool(self._take())

    def _function(self) -> Function:
        start = self._at
        result, name = self._unsized_type(), self._take()
        self._take("(")
        arguments = []
        while not self._skip(")"):
            self._skip(",")
            self._skip("data")
            kind = self._unsized_type()
            arguments.append((self._take().text, kind))
        heading = " ".join(token.text for token in self._tokens[start : self._at])
        body = None if self._skip(";") else self._body()
        return Function(name.offset, name.text, heading, result, tuple(arguments), body)

    def _unsized_type(self) -> Type:
        depth = 0
        if self._skip("array"):
            while self._take("[", ",", "]").text != "]":
                depth += 1
        return Type(self._take().text, depth)

    def _body(self) -> Scope:
        offset, body = self._tokens[self._at].offset, tuple(self._statement())
        return body[0] if body and isinstance(body[0], Scope) else Scope(offset, "", body)

    def _statement(self) -> Iterator[Node]:
        word, offset = self._peek(), self._tokens[self._at].offset
        if word == "array" or word in _ELEMENTS:
            yield from self._declarations()
        elif word == "profile" or (word == "{" and not self._at_array()):
            heading = "".join(self._take().text for _ in range(4 if word == "profile" else 0))
            self._take("{")
            yield Scope(offset, heading, tuple(self.items()))
            self._take("}")
        elif self._skip("if"):
            (condition,), then = self._list("(", ")"), self._body()
            yield If(offset, condition, then, self._body() if self._skip("else") else None)
        elif self._skip("while"):
            yield While(offset, self._list("(", ")")[0], self._body())
        elif self._skip("for"):
            _, name, _ = self._take("("), self._take().text, self._take("in")
            over, _ = self._index(), self._take(")")
            yield For(offset, name, over, self._body())
        elif not self._skip(";"):
            yield self._simple_statement(word, offset)
            self._take(";")

    def _at_array(self) -> bool:
        """Whether this `{` opens an array, as in `{a, b} ~ …`. A block ends with `;` or an empty block."""
        end = self._at + 1
        while self._tokens[end].depth > self._tokens[self._at].depth:
            end += 1
        while self._tokens[end].text == "}":
            end -= 1
        return self._tokens[end].text not in (";", "{")

    def _simple_statement(self, word: str, offset: int) -> Node:
        if word in ("target", "jacobian") and self._peek(1) == "+=":
            return Command(offset, f"{self._take().text} {self._take().text}", (self._expression(),))
        if self._skip("return", "break", "continue"):
            return Command(offset, word, () if self._peek() == ";" else (self._expression(),))
        if self._skip("print", "reject", "fatal_error"):
            return Command(offset, word, self._list("(", ")"))
        first = self._expression()
        if self._peek() in _ASSIGNMENTS:
            return Assignment(offset, first, self._take().text, self._expression())
        if not self._skip("~"):
            return Command(offset, "", (first,))
        name = self._take()
        call = Expression(name.offset, "call", name.text, (first, *self._list("(", ")")))
        if not self._skip("T"):
            return Tilde(offset, call, None, None)
        self._take("[")
        lower, _ = None if self._peek() == "," else self._expression(), self._take(",")
        upper, _ = None if self._peek() == "]" else self._expression(), self._take("]")
        return Tilde(offset, call, lower, upper)

    def _declarations(self) -> Iterator[Declaration]:
        offset = self._tokens[self._at].offset
        sizes = self._list("[", "]") if self._skip("array") else ()
        keyword = self._take(*_ELEMENTS, *_LACKING_TYPES).text
        kind, bounds = Type(_ELEMENTS[keyword], len(sizes)), {}
        if self._skip("<"):
            while not self._skip(">"):
                self._skip(",")
                name, _ = self._take().text, self._take("=")
                bounds[name] = self._binary(_SUM)
        sizes += self._list("[", "]") if self._peek() == "[" else ()
        while True:
            name, value = self._take().text, self._expression() if self._skip("=") else None
            yield Declaration(
                offset, name, kind, keyword, sizes, tuple(bounds), tuple(bounds.values()), value
            )
            if self._take(",", ";").text == ";":
                return

    def _list(self, opening: str, closing: str, *, indices: bool = False) -> tuple[Expression, ...]:
        self._take(opening)
        items = []
        while indices or self._peek() != closing:
            items.append(self._index() if indices else self._expression())
            if not self._skip(",", "|"):
                break
        self._take(closing)
        return tuple(items)

    def _index(self) -> Expression:
        omitted = Expression(self._tokens[self._at].offset, "literal", "")
        lower = omitted if self._peek() in (":", ",", "]") else self._expression()
        if not self._skip(":") and lower is not omitted:
            return lower
        upper = omitted if self._peek() in (",", "]") else self._expression()
        return Expression(lower.offset, "range", ":", (lower, upper))

    def _expression(self) -> Expression:
        first = self._binary(0)
        if not self._skip("?"):
            return first
        then, _ = self._expression(), self._take(":")
        return Expression(first.offset, "ternary", "?", (first, then, self._expression()))

    def _binary(self, least: int) -> Expression:
        if self._peek() in ("-", "+", "!"):
            sign = self._take()
            left = Expression(sign.offset, "prefix", sign.text, (self._binary(_PREFIX),))
        else:
            left = self._postfix()
        while (level := _PRECEDENCE.get(self._peek(), -1)) >= least:
            # Only powers associate to the right.
            operator, right = self._take().text, self._binary(level if level > _PREFIX else level + 1)
            left = Expression(left.offset, "binary", operator, (left, right))
        return left

    def _postfix(self) -> Expression:
        value = self._primary()
        while self._peek() in ("'", "["):
            if self._skip("'"):
                value = Expression(value.offset, "transpose", "'", (value,))
            else:
                value = Expression(value.offset, "index", "", (value, *self._list("[", "]", indices=True)))
        return value

    def _primary(self) -> Expression:
        word, offset = self._peek(), self._tokens[self._at].offset
        for kind, (opening, closing) in {"group": ("(", ")"), "array": ("{", "}"), "row": ("[", "]")}.items():
            if word == opening:
                items = self._list(opening, closing)
                if kind == "group" and len(items) != 1:
                    raise ParseError(_TUPLES, offset)
                return Expression(offset, kind, "", items)
        if not self._take().text.isidentifier():
            return Expression(offset, "literal", word)
        if self._peek() == "(":
            return Expression(offset, "call", word, self._list("(", ")"))
        return Expression(offset, "name", word)
