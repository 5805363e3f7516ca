"""Binds a program to its data, and turns what Stan says about either into problems for the user."""

import math
import re
from typing import Any

import numpy as np
import orjson

from mixwell.data import Data
from mixwell.errors import InputError, LimitError, Problem, data_problem, refusal
from mixwell.frontends.stan.check import LONGEST_DETAIL, compiler_problem
from mixwell.frontends.stan.runtime import Program, StanError
from mixwell.frontends.stan.source import POINTER, Source

_ORIGIN = re.compile(r"^stanli[\w ]*: | \| in: .*", re.DOTALL)
_VARIABLE = re.compile(r"(?:variable name=|Variable: |unknown data variable |unknown int |MIR check: )(\w+)")
_LOST_COLUMNS = re.compile(r"failed at every probe point \((.*)\), so transformed parameters", re.DOTALL)
_FUSED = "fma: "
_SHAPES = "mixwell_shapes"


def bind(source: Source, data: Data, seed: int) -> Program:
    # The declared columns alone, so that nothing in the others can matter.
    values = {name: data[name].to_json() for name in source.data_names if name in data}
    document = orjson.dumps(values)
    try:
        _check_shapes(source, values, document)
        program = _build(source.text, document, seed)
    except StanError as error:
        raise _binding_error(str(error), source, data) from None
    if lost := _LOST_COLUMNS.search(program.warnings):
        detail = f"The transformed parameters and generated quantities cannot be computed: {plain(lost[1])}"
        raise refusal(detail, POINTER)
    return program


def _build(text: str, document: bytes, seed: int) -> Program:
    """Fast mode fuses `a + b * x` into one operation, which cannot take an empty vector."""
    try:
        program = Program(text, document, seed)
        if _FUSED not in program.warnings:
            return program
    except StanError as error:
        if _FUSED not in str(error):
            raise
    return Program(text, document, seed, fast=False)


def plain(message: str) -> str:
    """Without the names of stanli's internals."""
    return _ORIGIN.sub("", message)[:LONGEST_DETAIL]


def _check_shapes(source: Source, values: dict[str, Any], document: bytes) -> None:
    """stanli compares only the number of elements, and would scramble a transposed matrix.

    The declared shapes depend on the data, so a program of the data block alone is asked for them.
    """
    given = {name: shape for name, value in values.items() if math.prod(shape := _shape(value)) > 1}
    if not given:
        return
    shapes = ', ";", '.join(f"dims({name})" for name in given)
    question = f'transformed data {{ reject("{_SHAPES}", {shapes}); }}'
    try:
        Program(source.text[: source.blocks["data"].stop] + question, document, 0)
    except StanError as error:
        if not str(error).startswith(_SHAPES):
            # The whole program meets the same fault, and is the one to report it.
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
    detail = plain(message)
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
