"""pydantic's errors as problems, so that the library and the API refuse a request in the same words."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from mixwell.errors import InputError, Problem, pointer
from mixwell.schema.spec import BaggingSpec, FitSpec, Formula, SamplerSpec

Body = TypeVar("Body", bound=BaseModel)

_MOST_PROBLEMS = 50
_UNION_TAGS = {"ModelText", "Formula", "StanProgram"}


def validated(shape: type[Body], fields: Any, *bodies: type[BaseModel]) -> Body:
    """A misspelt field is compared with those of `shape`, of a fit's spec, and of these further `bodies`."""
    try:
        return shape.model_validate(fields)
    except ValidationError as error:
        raise InputError(*_problems_in(error, [shape, *bodies])) from None


def _problems_in(error: ValidationError, bodies: Iterable[type[BaseModel]]) -> list[Problem]:
    known: list[type[BaseModel]] = [FitSpec, SamplerSpec, BaggingSpec, Formula, *bodies]
    fields = {field.alias or name for body in known for name, field in body.model_fields.items()}
    return [
        problem_of(each, each["loc"], fields) for each in error.errors(include_input=False)[:_MOST_PROBLEMS]
    ]


def problem_of(error: Mapping[str, Any], path: Sequence[str | int], fields: Iterable[str] = ()) -> Problem:
    if len(path) > 1 and path[0] == "model" and path[1] in _UNION_TAGS:
        path = [path[0], *path[2:]]
    detail = error["msg"].removeprefix("Value error, ") + "."
    if error["type"] == "extra_forbidden":
        close = difflib.get_close_matches(str(path[-1])[:100], set(fields) - {path[-1]}, 1)
        detail = "There is no such field here." + (f" Did you mean `{close[0]}`?" if close else "")
    elif error["type"] == "model_type":
        detail = "Input should be a JSON object."
    place = f"`{'.'.join(map(str, path))[:200]}`" if path else "The body"
    return Problem(detail=f"{place}: {detail}", pointer=pointer(*path))
