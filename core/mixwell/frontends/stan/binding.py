"""Binds a program to its data, and turns what Stan says about either into problems for the user."""

import contextlib
import math
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import orjson

from mixwell.data import Data
from mixwell.errors import InputError, LimitError, Problem, data_problem, refusal
from mixwell.frontends.stan import trampolines
from mixwell.frontends.stan.check import MAX_DETAIL_CHARACTERS, reading
from mixwell.frontends.stan.language.parser import ParseError, parse
from mixwell.frontends.stan.language.source import POINTER, Source
from mixwell.frontends.stan.language.syntax import Scope
from mixwell.frontends.stan.language.terms import declarations
from mixwell.frontends.stan.language.unavailable import lacks, refuse_unavailable
from mixwell.frontends.stan.rewrite.expressions import Mode
from mixwell.frontends.stan.rewrite.lowering import LoweringTranslator
from mixwell.frontends.stan.rewrite.program import GENERATED, Translator
from mixwell.frontends.stan.runtime import Program, StanError

_INTERNALS = re.compile(r"^stanli[\w ]*: | \| in: .*", re.DOTALL)
_VARIABLE = re.compile(r"(?:variable name=|Variable: |unknown data variable |unknown int |MIR check: )(\w+)")
_OUTPUTS_FAILED = re.compile(r"failed at every probe point \((.*)\), so transformed parameters", re.DOTALL)
_LACKING = re.compile(
    "unsupported|MIR interpreter|must be int data|prod needs|runtime-control|effectful|size expression"
)
_FMA_ERROR = "fma: "
_SHAPES_MARKER = "mixwell_shapes"


class Bound:
    """The rewritten program, built with its data. Building it runs `transformed data`.

    `rewrite` is False for a job that was fitted before programs were rewritten.
    """

    def __init__(self, source: Source, data: Data, seed: int, *, rewrite: bool) -> None:
        self.source, self.seed = source, seed
        self._translator: Translator | None = None
        # Only declared variables are passed on, so a fault in an unused column cannot fail the job.
        values = {name: data[name].to_json() for name in source.data_names if name in data}
        document = orjson.dumps(values)
        with reading(source):
            self.blocks = parse(source) if rewrite else {}
            refuse_unavailable(source, self.blocks)
            _check_shapes(source, self.blocks, values, document)
            try:
                if rewrite:
                    self._build_in_any_mode(document)
                else:
                    self.program = _build(source.text, document, seed)
            except StanError as error:
                raise _binding_error(str(error), source, data) from None
        self.has_columns = not self._columns_failure
        self.raise_size_fault(self._columns_failure)
        # Random numbers can fail at stanli's trial points and still be sound at the posterior's.
        if not self.has_columns and "_rng: " not in self._columns_failure:
            raise self.columns_error()

    @cached_property
    def column_program(self) -> Program:
        """The one that computes each draw's values: a rewritten one, if that spares stanli's interpreter."""
        if not (self._translator and self.program.interprets_columns and GENERATED in self.blocks):
            return self.program
        text = LoweringTranslator(self.source, self.blocks, self.mode).text_without("model")
        if text != self.text_without("model"):
            with contextlib.suppress(StanError):
                lowered = self.build(text)
                if not lowered.interprets_columns and lowered.width == self.program.width:
                    return lowered
        return self.program

    def _build_in_any_mode(self, document: bytes) -> None:
        for self.mode in Mode:
            self._translator = Translator(self.source, self.blocks, self.mode)
            try:
                self.program = _build(self._translator.text, document, self.seed)
            except StanError as error:
                self.raise_size_fault(str(error))
                if self.mode == Mode.UNCHECKED or not _LACKING.search(str(error)):
                    raise
            else:
                if not _LACKING.search(self._columns_failure):
                    return

    def text_without(self, *blocks: str) -> str:
        return (self._translator or self.source).text_without(*blocks)

    def build(self, text: str) -> Program:
        """Another version of the program, with the same data. What it prints is dropped."""
        with trampolines.Output().capturing():
            return _build(text, self.program.data, self.seed)

    def raise_size_fault(self, message: str) -> None:
        if self._translator and (problem := self._translator.sizes.problem(message)):
            raise InputError(problem)

    def columns_error(self) -> InputError:
        detail = "The transformed parameters and generated quantities cannot be computed"
        return refusal(f"{detail}: {_explained(self._columns_failure)}", POINTER)

    @property
    def _columns_failure(self) -> str:
        failure = _OUTPUTS_FAILED.search(self.program.warnings)
        return failure[1] if failure else ""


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


def _explained(message: str) -> str:
    return lacks(user_message(message)) if _LACKING.search(message) else user_message(message)


def _check_shapes(
    source: Source, blocks: Mapping[str, Scope], values: dict[str, Any], document: bytes
) -> None:
    """stanli compares only the number of elements, and would scramble a transposed matrix.

    Declared shapes depend on the data. To learn them, run the data block and a `reject` that prints them.
    That takes a compilation, which a plain list for a vector does not need.
    """
    flat = {name for name, declared in declarations(blocks, "data").items() if declared.type.axes == 1}
    given = {
        name: shape
        for name, value in values.items()
        if math.prod(shape := _shape(value)) > 1 and not (name in flat and len(shape) == 1)
    }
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


def _binding_error(message: str, source: Source, data: Data) -> Exception:
    if message.startswith(("Syntax error in", "Semantic error in")):
        return ParseError(message.rpartition("---")[2].strip())
    if "bad_alloc" in message:
        return LimitError(
            Problem(detail="The program asks for more memory than it may have.", pointer=POINTER)
        )
    detail = user_message(message)
    named = _VARIABLE.search(message)
    if not named or named[1] not in source.data_names:
        return refusal(_explained(message), POINTER)
    name, row = named[1], None
    if name not in data:
        detail = f"The program declares `{name}`, but the data does not have it ({detail})."
    elif "null values" in message and data[name].source is None and data[name].shape:
        row = data[name].row_number(int(np.argwhere(data[name].missing)[0, 0]))
        detail += f" Row {row} (counting from 0) has no value; fill it in or leave the row out."
    return InputError(data_problem(name, detail, row))
