"""A program with some statements left out. The rest keeps its lines, for the sake of errors."""

import bisect
import re
from collections.abc import Iterable

from mixwell.frontends.stan.language.source import Source, Token
from mixwell.frontends.stan.language.syntax import Declaration, Node


def without_statements(source: Source, statements: Iterable[Node]) -> str:
    """Each must be one that ends in `;`."""
    offsets, text = [token.offset for token in source.tokens], source.text
    at: dict[int, list[Node]] = {}
    for statement in statements:
        at.setdefault(statement.offset, []).append(statement)
    for start, nodes in at.items():
        first = bisect.bisect_left(offsets, start)
        last = next(i for i in range(first, len(offsets)) if source.tokens[i].text == ";")
        stop = offsets[last] + 1
        if names := {node.name for node in nodes if isinstance(node, Declaration)}:
            left = _without_names(text, source.tokens[first : last + 1], names)
        else:  # It may be the whole body of a loop or a branch, which must keep one.
            left = f"{{{_blank(text[start + 1 : stop - 1])}}}"
        text = text[:start] + left + text[stop:]
    return text


def _without_names(text: str, tokens: list[Token], names: set[str]) -> str:
    """A declaration such as `vector[N] x, y = x;`, less some of its variables."""
    outer = [token for token in tokens if token.depth == tokens[0].depth]
    words = [token.text for token in outer]
    # Bounds such as `<lower=a, upper=b>` come before any name, and have commas of their own.
    bounds = words.index("<") if "<" in words and words[words.index("<") + 2] == "=" else None
    after_type = 0 if bounds is None else words.index(">", bounds)
    starts = [next(i for i in range(after_type, len(words)) if words[i + 1] in ("=", ",", ";"))]
    starts += [i + 1 for i in range(starts[0], len(words)) if words[i] == ","]
    places = [*(outer[i].offset for i in starts), outer[-1].offset + 1]
    marks = [*(outer[i - 1].offset for i in starts[1:]), outer[-1].offset]
    kept = [k for k, i in enumerate(starts) if words[i] not in names]
    if not kept:
        return _blank(text[tokens[0].offset : places[-1]])
    pieces = [text[tokens[0].offset : places[0]]]
    for k, mark in enumerate(marks):
        own = text[places[k] : mark] + (";" if k == kept[-1] else ",") + text[mark + 1 : places[k + 1]]
        pieces.append(own if k in kept else _blank(own))
    return "".join(pieces)


def with_block(source: Source, name: str, body: str) -> str:
    """With one line in place of a block's body, if it has that block."""
    if name not in source.blocks:
        return source.text
    start, stop, _ = source.blocks[name]
    lines = "\n" * source.text.count("\n", start, stop)
    return f"{source.text[:start]}{name} {{ {body} {lines}}}{source.text[stop:]}"


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)
