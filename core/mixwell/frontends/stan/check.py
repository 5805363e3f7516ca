"""Checks a program's syntax and types, without running or simplifying any of it.

stanli's compiler cannot be asked to stop after type checking, and its constant folding can take unbounded
time. So a sentinel statement with a type error is appended. The compiler stops at the first error: if that is
the sentinel, the program is sound. It runs in a subprocess, because it is recursive native code that cannot
be interrupted and may overflow the stack.
"""

import contextlib
import functools
import re
import subprocess
import sys
from collections.abc import Iterator

from mixwell.errors import InputError, LimitError, Problem
from mixwell.frontends.stan.language.parser import ParseError, parse
from mixwell.frontends.stan.language.source import POINTER, Source
from mixwell.frontends.stan.language.unavailable import lacks, refuse_unavailable
from mixwell.frontends.stan.runtime import library_path
from mixwell.schema.limits import Limits

CHECK_SECONDS = 3
"""Of CPU time."""
CHECK_BYTES = 2**30
_WALL_SECONDS = 10 * CHECK_SECONDS
"""Allows for a busy machine."""
_PYTHON_EXCEPTION_STATUS = 1
_UNDECLARED = "mixwell_stops_the_compiler_here"
_SENTINEL = f"print({_UNDECLARED});"
MAX_DETAIL_CHARACTERS = 2000
_LOCATION = re.compile(r"line (\d+), column (\d+)")
_EXCERPT = re.compile(r"^ +-{20,}\n.*^ +-{20,}$", re.DOTALL | re.MULTILINE)
_INVALID_CHARACTER = re.compile("[\0\ud800-\udfff]")
# A limit is refused where a lower one is in force, and macOS refuses any on data. The timeout remains.
_COMPILER = f"""
import ctypes, resource, sys
for kind, limit in [("CPU", {CHECK_SECONDS}), ("DATA", {CHECK_BYTES}), ("CORE", 0)]:
    try:
        resource.setrlimit(getattr(resource, "RLIMIT_" + kind), (limit, limit))
    except (ValueError, OSError):
        pass
compiler = ctypes.CDLL(sys.argv[1]).stanli_stanc_tmir
compiler.restype = ctypes.c_char_p
sys.stdout.buffer.write(compiler(sys.stdin.buffer.read()))
"""


def check_program(program: str, limits: Limits) -> None:
    """Raises `InputError`, with line and column, for a fault of syntax or type, or a missing feature."""
    source = read_source(program, limits)
    _check_types(source)
    with reading(source):
        refuse_unavailable(source, parse(source))


@contextlib.contextmanager
def reading(source: Source) -> Iterator[None]:
    """Turns the errors of our own parser and translator into problems for the user."""
    try:
        yield
    except ParseError as error:
        _check_types(source)
        raise InputError(
            source.problem(lacks(f"{str(error)[:MAX_DETAIL_CHARACTERS]}."), error.offset)
        ) from None
    except RecursionError:
        detail = "The program is nested too deeply. Break up its longest chain of `else if`, `?:` or signs."
        raise LimitError(Problem(detail=detail, pointer=POINTER)) from None


def _check_types(source: Source) -> None:
    message = _compiler_message(_with_sentinel(source))
    if message.startswith("ERR"):
        problem = compiler_problem(message.removeprefix("ERR"), source)
        if _UNDECLARED not in problem.detail:
            raise InputError(problem)


def read_source(program: str, limits: Limits) -> Source:
    """Tokenises the program, and refuses what must not reach the compiler at all."""
    limits.enforce("max_model_characters", len(program), "The program's length", POINTER)
    source = Source(program)
    if invalid := _INVALID_CHARACTER.search(source.text):
        detail = "This is not a character of text. Save the program as UTF-8."
        raise InputError(source.problem(detail, invalid.start()))
    if not source.tokens:
        raise InputError(source.problem("The program is empty.", 0))
    for token in source.tokens:
        # `#include` is the language's only way to a file, and `#` has no other use.
        if token.text == "#":
            detail = (
                "`#include` is not allowed, since a program cannot read files. Paste the text in its place."
                if source.text.startswith("#include", token.offset)
                else "Stan no longer has comments that start with `#`. Write `//`."
            )
            raise InputError(source.problem(detail, token.offset))
        if token.depth > limits.max_model_nesting:
            detail = f"Brackets are nested past the limit of {limits.max_model_nesting} (max_model_nesting)."
            raise LimitError(source.problem(detail, token.offset))
    return source


def compiler_problem(message: str, source: Source) -> Problem:
    """stanc's message, without its heading and its excerpt of the program."""
    heading, _, rest = message.partition("\n")
    place = _LOCATION.search(heading)
    if not place:
        return Problem(detail=message.strip()[:MAX_DETAIL_CHARACTERS], pointer=POINTER)
    lines = source.text.split("\n")
    line = min(int(place[1]), len(lines))
    # stanc counts bytes from 0.
    column = len(lines[line - 1].encode()[: int(place[2])].decode(errors="ignore")) + 1
    detail = _EXCERPT.sub("", rest).strip()[:MAX_DETAIL_CHARACTERS]
    return Problem(detail=detail, pointer=POINTER, line=line, column=column)


def _with_sentinel(source: Source) -> str:
    """A program whose end cannot parse is left as it is, so that the sentinel does not change its error."""
    last = source.tokens[-1]
    if (last.text, last.depth) != ("}", 0):
        return source.text
    block = source.blocks.get("generated quantities")
    if block is None:
        return f"{source.text}\ngenerated quantities {{ {_SENTINEL} }}"
    if block.body and block.body[-1].text not in (";", "}"):
        return source.text
    return source.text[: block.stop - 1] + _SENTINEL + source.text[block.stop - 1 :]


@functools.lru_cache(maxsize=64)
def _compiler_message(program: str) -> str:
    command = [sys.executable, "-I", "-S", "-c", _COMPILER, str(library_path())]
    try:
        done = subprocess.run(command, input=program.encode(), capture_output=True, timeout=_WALL_SECONDS)
    except subprocess.TimeoutExpired:
        raise _too_complex() from None
    if done.returncode not in (0, _PYTHON_EXCEPTION_STATUS):
        raise _too_complex()
    if done.returncode:
        raise RuntimeError(f"Stan's compiler did not start: {done.stderr.decode(errors='replace')}")
    return done.stdout.decode(errors="replace")


def _too_complex() -> LimitError:
    detail = (
        f"Stan's compiler could not check the program within the limit of {CHECK_SECONDS} seconds and 1 GiB. "
        "Break up its longest or most deeply nested expressions."
    )
    return LimitError(Problem(detail=detail, pointer=POINTER))
