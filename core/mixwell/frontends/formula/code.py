"""Expressions of the model language that remember which part of the request each piece came from.

Whatever a user wrote is quoted here, so that it stays text.
"""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

FORMULA = "/model/formula"
LINE_WIDTH = 100
_PLAIN_NAME = re.compile(r"[^\W\d]\w*")
_RESERVED = {"and", "or", "not", "param", "report", "target", "data", "pi", "inf"}


class Source(NamedTuple):
    """A field of the request and, if known, a character in it, counted from 1."""

    pointer: str = FORMULA
    column: int | None = None


class Piece(NamedTuple):
    text: str
    source: Source | None = None


@dataclass(frozen=True)
class Code:
    """An expression or a statement. The operators build larger expressions."""

    pieces: tuple[Piece, ...]
    needs_brackets: bool = False
    """Whether it would come apart as a factor of a product, as a sum would."""

    def __str__(self) -> str:
        return "".join(piece.text for piece in self.pieces)

    def __add__(self, other: "Code") -> "Code":
        return concatenate(self, " + ", other, needs_brackets=True)

    def __sub__(self, other: "Code") -> "Code":
        return concatenate(self, " - ", other.as_factor(), needs_brackets=True)

    def __neg__(self) -> "Code":
        return concatenate("-", self.as_factor(), needs_brackets=True)

    def __mul__(self, other: "Code") -> "Code":
        return product([self, other])

    def __matmul__(self, other: "Code") -> "Code":
        return concatenate(self.as_factor(), " @ ", other.as_factor())

    def indexed(self, *indices: "Code | str") -> "Code":
        return concatenate(self, "[", joined(", ", indices), "]")

    def as_factor(self) -> "Code":
        return self.bracketed() if self.needs_brackets else self

    def bracketed(self) -> "Code":
        return concatenate("(", self, ")")

    @property
    def source(self) -> Source | None:
        """That of its first piece that has one."""
        return next((piece.source for piece in self.pieces if piece.source), None)

    def at(self, source: Source | None) -> "Code":
        """Attributes to `source` the pieces that have none yet."""
        pieces = tuple(piece if piece.source else Piece(piece.text, source) for piece in self.pieces)
        return Code(pieces, self.needs_brackets)


def concatenate(*parts: Code | str, needs_brackets: bool = False) -> Code:
    pieces = (piece for part in parts for piece in ([Piece(part)] if isinstance(part, str) else part.pieces))
    return Code(tuple(pieces), needs_brackets)


def joined(separator: str, parts: Iterable[Code | str]) -> Code:
    return concatenate(*[each for part in parts for each in (separator, part)][1:])


def call(function: str, *arguments: Code | float) -> Code:
    codes = (argument if isinstance(argument, Code) else number(argument) for argument in arguments)
    return concatenate(f"{function}(", joined(", ", codes), ")")


def product(factors: Iterable[Code]) -> Code:
    return joined(" * ", (factor.as_factor() for factor in factors))


def total(summands: Sequence[Code]) -> Code:
    """A sum, with a line for each summand if it is too long for one."""
    if len(summands) == 1:
        return summands[0]
    line = concatenate(joined(" + ", summands), needs_brackets=True)
    if len(str(line)) <= LINE_WIDTH:
        return line
    return concatenate("(\n    ", joined("\n    + ", map(_indented, summands)), "\n)")


def _indented(code: Code) -> Code:
    return Code(tuple(Piece(piece.text.replace("\n", "\n    "), piece.source) for piece in code.pieces))


def listed(start: Code | str, items: Sequence[Code], end: Code | str) -> Code:
    """Items between an opening and a closing bracket, on several lines if they are too long for one."""
    line = concatenate(start, joined(", ", items), end)
    if len(str(line)) <= LINE_WIDTH:
        return line
    lines: list[list[Code]] = [[]]
    width = 0
    for item in items:
        if lines[-1] and width + len(str(item)) > LINE_WIDTH:
            lines.append([])
            width = 0
        lines[-1].append(item)
        width += len(f" {item},")
    return concatenate(start, "\n    ", joined(",\n    ", (joined(", ", each) for each in lines)), "\n", end)


def number(value: float, digits: int = 3) -> Code:
    return concatenate(repr(float(f"{value:.{digits}g}") + 0.0).removesuffix(".0"))


def string(text: str) -> Code:
    return concatenate(json.dumps(text, ensure_ascii=False))


def identifier(name: str) -> Code:
    plain = _PLAIN_NAME.fullmatch(name) and name not in _RESERVED
    return concatenate(name if plain else f"`{name.replace('`', '``')}`")


def data_column(name: str) -> Code:
    return concatenate("data.", identifier(name))


def indicator(labels: Code, level: str) -> Code:
    """1 in the rows where a column has this label, and 0 in the others."""
    return concatenate("(", labels, " == ", string(level), ")")


def printable(text: str) -> str:
    """On one line, for use in a name or a comment."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
