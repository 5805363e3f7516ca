"""Errors that a user can act on. Anything else that is raised is a fault of ours."""

import contextlib
import difflib
import itertools
from collections.abc import Iterable, Iterator, Sequence

from pydantic import BaseModel, Field


class Problem(BaseModel, frozen=True):
    """One thing that is wrong, and where."""

    detail: str = Field(description="What is wrong and what to change.")
    pointer: str = Field("", description="JSON pointer to the part of the request at fault.")
    line: int | None = Field(None, description="Line in the model, from 1.")
    column: int | str | None = Field(None, description="Column in the model's line, from 1; or a data name.")
    row: int | None = Field(None, description="Row of the data, from 0, not counting a header.")


class MixwellError(Exception):
    """The base of every error that carries problems for the user."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return " ".join(
            f"Line {problem.line}: {problem.detail}" if problem.line else problem.detail
            for problem in self.problems
        )


class InputError(MixwellError):
    """The model, data or settings are wrong, or cannot give what was asked of them."""


class LimitError(InputError):
    """The input is past a stated limit, which the detail names."""


class SamplingError(MixwellError):
    """What only running could reveal, such as a density that is nowhere finite."""


def pointer(*path: str | int) -> str:
    """The JSON pointer (RFC 6901) to a place in the request."""
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)


def refusal(detail: str, place: str = "") -> InputError:
    """`place` is a JSON pointer into the request."""
    return InputError(Problem(detail=detail, pointer=place))


@contextlib.contextmanager
def about_job(names: Sequence[str], index: int) -> Iterator[None]:
    """A refusal says which job of a comparison it is about. Without names it stays as it is."""
    try:
        yield
    except InputError as error:
        if not names:
            raise
        details = (f"Job {names[index]}: {problem.detail}" for problem in error.problems)
        raise type(error)(
            *(Problem(detail=each, pointer=pointer("jobs", index)) for each in details)
        ) from None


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
