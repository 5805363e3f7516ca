"""Errors that a user can act on. Anything else that is raised is a fault of ours."""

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
