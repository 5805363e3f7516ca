"""Binds a program to its data, and turns what Stan says about either into problems for the user."""

import math
import re
from typing import Any

import numpy as np
import orjson

from mixwell.data import Data
from mixwell.errors import InputError, LimitError, Problem, data_problem, refusal
from mixwell.frontends.stan.check import MAX_DETAIL_CHARACTERS, compiler_problem
from mixwell.frontends.stan.runtime import Program, StanError
from mixwell.frontends.stan.source import POINTER, Source

_INTERNALS = re.compile(r"^stanli[\w ]*: | \| in: .*", re.DOTALL)
_VARIABLE = re.compile(r"(?:variable name=|Variable: |unknown data variable |unknown int |MIR check: )(\w+)")
_OUTPUTS_FAILED = re.compile(r"failed at every probe point \((.*)\), so transformed parameters", re.DOTALL)
_FMA_ERROR = "fma: "
_SHAPES_MARKER = "mixwell_shapes"


def bind(source: Source, data: Data, seed: int) -> Program:
    # Only declared variables are passed on, so a fault in an unused column cannot fail the job.
    values = {name: data[name].to_json() for name in source.data_names if name in data}
    document = orjson.dumps(values)
    try:
        _check_shapes(source, values, document)
        program = _build(source.text, document, seed)
    except StanError as error:
        raise _binding_error(str(error), source, data) from None
    if lost := _OUTPUTS_FAILED.search(program.warnings):
        detail = "The transformed parameters and generated quantities cannot be computed"
        raise refusal(f"{detail}: {user_message(lost[1])}", POINTER)
    return program


def _build(text: str, document: bytes, seed: int) -> Program:
    """In fast mode if possible. Its fused multiply-add fails on an empty vector, as in `a + b * x`."""
    try:
        program = Program(text, document, seed)
        if _FMA_ERROR not in program.warnings:
            return program
    except StanError as error:
        if _FMA_ERROR not in str(error):
            raise
    return Program(text, document, seed, fast=False)


def user_message(message: str) -> str:
    """Drops the prefix and the suffix that say where in stanli an error arose."""
    return _INTERNALS.sub("", message)[:MAX_DETAIL_CHARACTERS]


def _check_shapes(source: Source, values: dict[str, Any], document: bytes) -> None:
    """stanli compares only the number of elements, and would scramble a transposed matrix.

    Declared shapes depend on the data. To learn them, run the data block and a `reject` that prints them.
    """
    given = {name: shape for name, value in values.items() if math.prod(shape := _shape(value)) > 1}
    if not given:
        return
    shapes = ', ";", '.join(f"dims({name})" for name in given)
    probe = f'transformed data {{ reject("{_SHAPES_MARKER}", {shapes}); }}'
    try:
        Program(source.text[: source.blocks["data"].stop] + probe, document, 0)
    except StanError as error:
        if not str(error).startswith(_SHAPES_MARKER):
            # The data has another fault, which building the whole program will report.
            return
        for (name, shape), answer in zip(given.items(), str(error).split(";"), strict=True):
            _check_shape(name, shape, [int(size) for size in re.findall(r"\d+", answer)])


def _shape(value: Any) -> list[int]:
    return [len(value), *_shape(value[0] if value else 0)] if isinstance(value, list) else []


def _check_shape(name: str, given: list[int], declared: list[int]) -> None:
    if [size for size in given if size != 1] != [size for size in declared if size != 1]:
        found, wanted = (" × ".join(map(str, shape)) for shape in (given, declared))
        detail = f"`{name}` is declared as {wanted}, but the data is {found}. Give it as a list of rows."
        raise InputError(data_problem(name, detail))


def _binding_error(message: str, source: Source, data: Data) -> InputError:
    if message.startswith(("Syntax error in", "Semantic error in")):
        return InputError(compiler_problem(message, source))
    if "bad_alloc" in message:
        return LimitError(
            Problem(detail="The program asks for more memory than it may have.", pointer=POINTER)
        )
    detail = user_message(message)
    named = _VARIABLE.search(message)
    if not named or named[1] not in source.data_names:
        if "unsupported" in message or "MIR interpreter" in message:
            detail = f"stanli, which runs the program, lacks a feature that it uses: {detail}"
        return refusal(detail, POINTER)
    name, row = named[1], None
    if name not in data:
        detail = f"The program declares `{name}`, but the data does not have it ({detail})."
    elif "null values" in message and data[name].source is None and data[name].shape:
        row = data[name].row_number(int(np.argwhere(data[name].missing)[0, 0]))
        detail += f" Row {row} (counting from 0) has no value; fill it in or leave the row out."
    return InputError(data_problem(name, detail, row))
