"""Errors that point at a place in the model as it was written."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from mixwell.errors import InputError, Problem


class Place(Protocol):
    """Where something was written. A front end gives the same object in every binding of a model."""

    @property
    def line(self) -> int: ...

    @property
    def column(self) -> int: ...


class Misuse(Exception):
    """A fault in the model, found by code that does not know where it was written."""


def problem_at(place: Place, detail: str) -> Problem:
    return Problem(detail=detail, pointer="/model", line=place.line, column=place.column)


def error_at(place: Place, detail: str) -> InputError:
    return InputError(problem_at(place, detail))


@contextmanager
def located(place: Place) -> Iterator[None]:
    try:
        yield
    except Misuse as misuse:
        raise error_at(place, str(misuse)) from None


Reword = Callable[[Problem], Problem]


@contextmanager
def rewording(reword: Reword) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(*map(reword, error.problems)) from None
