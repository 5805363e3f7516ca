"""The language's errors point into model text, which the author of a formula has not seen."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from mixwell.errors import InputError, Problem
from mixwell.frontends.formula.syntax import FORMULA


def relocated(problem: Problem, context: str = "") -> Problem:
    """At the formula, after `context`. One that names a place in the data keeps it."""
    if problem.pointer.startswith("/data"):
        return problem.model_copy(update={"line": None})
    if problem.pointer != "/model":
        return problem
    detail = re.sub(r" in line \d+", "", problem.detail)
    return Problem(detail=context + detail, pointer=FORMULA, row=problem.row)


@contextmanager
def relocating(context: str = "") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(*(relocated(problem, context) for problem in error.problems)) from None
