"""A program with some statements left out. The rest keeps its lines and columns, for the sake of errors."""

import bisect
import re
from collections.abc import Iterable

from mixwell.frontends.stan.language.source import Source
from mixwell.frontends.stan.language.syntax import Node


def without_statements(source: Source, statements: Iterable[Node]) -> str:
    """Each must be one that ends in `;`. An empty block takes its place, since it may be a loop's body."""
    ends = [token.offset for token in source.tokens if token.text == ";"]
    text = source.text
    for start in {statement.offset for statement in statements}:
        stop = ends[bisect.bisect(ends, start)] + 1
        blank = re.sub(r"[^\n]", " ", text[start + 1 : stop - 1])
        text = f"{text[:start]}{{{blank}}}{text[stop:]}"
    return text
