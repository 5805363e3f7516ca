"""The shapes and phrases that refusals share."""

import difflib
import itertools
from collections.abc import Iterable

from mixwell.errors import InputError, Problem, pointer


def refusal(detail: str, place: str = "") -> InputError:
    """`place` is a JSON pointer into the request."""
    return InputError(Problem(detail=detail, pointer=place))


def data_problem(name: str, detail: str, row: int | None = None, line: int | None = None) -> Problem:
    return Problem(detail=detail, pointer=pointer("data", name), line=line, column=name, row=row)


def column_refusal(name: str, reason: str, row: int | None = None) -> InputError:
    """`reason` ends a sentence that starts with the column's name."""
    return InputError(data_problem(name, f"Column `{name}` {reason}", row))


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to append, or nothing."""
    by_lower_case = {option.lower(): option for option in itertools.islice(known, 5000)}
    close = difflib.get_close_matches(name.lower()[:100], by_lower_case, n=1)
    return f" Did you mean `{by_lower_case[close[0]]}`?" if close else ""
