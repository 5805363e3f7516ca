"""What can be told from a program's text without parsing it: its tokens, blocks and declared data."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from mixwell.errors import Problem, pointer

POINTER = pointer("model", "stan")
_NUMBER = r"(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][+-]?\d+)?i?"
_OPERATOR = r"%/%|\.[*/]=?|\.\^|[-+*/<>=!]=|&&|\|\|"
_TOKEN = re.compile(
    rf'//[^\r\n]*|/\*.*?\*/|(?P<unclosed>/\*.*)|(?P<token>"[^"\r\n]*"|{_NUMBER}|{_OPERATOR}|\w+|\S)',
    re.DOTALL | re.ASCII,
)
_NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_BOUNDS = {"lower", "upper", "offset", "multiplier"}
_LOG_PROBABILITIES = ("_lpdf", "_lpmf", "_lcdf", "_lccdf")


class Token(NamedTuple):
    text: str
    offset: int
    depth: int
    """How many pairs of brackets enclose it. A bracket does not count its own pair."""


class Block(NamedTuple):
    start: int
    """The offset of its name."""
    stop: int
    """The offset just past its closing brace."""
    body: list[Token]


class Source:
    def __init__(self, program: str) -> None:
        # Editors on Windows put a byte order mark first, which Stan's lexer refuses.
        self.text = program.removeprefix("\ufeff")
        self.tokens = list(_tokens(self.text))

    @cached_property
    def blocks(self) -> dict[str, Block]:
        """By name, such as `transformed data`."""
        blocks = {}
        heading: list[Token] = []
        body: list[Token] = []
        for token in self.tokens:
            if token.depth > 0:
                body.append(token)
            elif token.text != "}":
                heading.append(token)
            elif heading:
                name = " ".join(word.text for word in heading[:-1])
                blocks[name] = Block(heading[0].offset, token.offset + 1, body)
                heading, body = [], []
        return blocks

    @cached_property
    def data_names(self) -> list[str]:
        """The variables that the data block declares."""
        words = [token.text for token in self.body("data") if token.depth == 1]
        return [
            word
            for word, mark, following in zip(words, words[1:], [*words[2:], ""], strict=False)
            if mark == ";" or (mark == "," and following not in _BOUNDS)
            if word.isidentifier()
        ]

    @cached_property
    def generates_at_random(self) -> bool:
        """Stan allows random numbers only through functions whose names end in `_rng`."""
        return any(token.text.endswith("_rng") for token in self.body("generated quantities"))

    def variates_of(self, name: str) -> set[str]:
        """The `y` of each `normal_lpdf(y[n] | …)` or the like in the statements that mention `name`."""
        found: set[str] = set()
        words = [token.text for token in self.tokens]
        mentioned = False
        for word, variate in zip(words, words[2:], strict=False):
            mentioned = word == name or (mentioned and word != ";")
            if mentioned and word.endswith(_LOG_PROBABILITIES):
                found.add(variate)
        return found

    def text_without(self, *blocks: str) -> str:
        kept = (block for name, block in self.blocks.items() if name not in blocks)
        return "\n".join(self.text[block.start : block.stop] for block in kept)

    def problem(self, detail: str, offset: int) -> Problem:
        line = self.text.count("\n", 0, offset) + 1
        column = offset - self.text.rfind("\n", 0, offset)
        return Problem(detail=detail, pointer=POINTER, line=line, column=column)

    def body(self, block: str) -> list[Token]:
        return self.blocks[block].body if block in self.blocks else []


def _tokens(text: str) -> Iterator[Token]:
    depth = 0
    for match in _TOKEN.finditer(text):
        if match.lastgroup:
            word = match["token"] or "/*"
            step = _NESTING.get(word, 0)
            yield Token(word, match.start(), min(depth, depth + step))
            depth += step
