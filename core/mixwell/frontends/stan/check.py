"""Checks a program's syntax and types, without running or simplifying any of it.

stanli's compiler has one entry, which goes on from type checking to inlining and constant folding. To stop
it in between, the program is given one last statement with a type error: the checker reports the first error
that it meets, so reaching ours clears everything before it. It runs in a process of its own, because it is
recursive native code that can be neither interrupted nor trusted with the caller's stack.
"""

import functools
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

from mixwell.errors import InputError, LimitError, Problem
from mixwell.frontends.stan.source import POINTER, Source
from mixwell.schema.limits import Limits

CHECK_SECONDS = 3
_PYTHON_FAILED = 1
_UNDECLARED = "mixwell_stops_the_compiler_here"
_STOP = f"print({_UNDECLARED});"
LONGEST_DETAIL = 2000
_PLACE = re.compile(r"line (\d+), column (\d+)")
_EXCERPT = re.compile(r"^ +-{20,}\n.*^ +-{20,}$", re.DOTALL | re.MULTILINE)
_UNSENDABLE = re.compile("[\0\ud800-\udfff]")
_COMPILER = f"""
import ctypes, resource, sys
resource.setrlimit(resource.RLIMIT_CPU, ({CHECK_SECONDS}, {CHECK_SECONDS}))
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
compiler = ctypes.CDLL(sys.argv[1]).stanli_stanc_tmir
compiler.restype = ctypes.c_char_p
sys.stdout.buffer.write(compiler(sys.stdin.buffer.read()))
"""


def check_program(program: str, limits: Limits) -> None:
    """Raises `InputError`, with line and column, for the first fault of syntax or type."""
    source = screen(program, limits)
    message = _compiler_message(_with_stop(source))
    if message.startswith("ERR"):
        problem = compiler_problem(message.removeprefix("ERR"), source)
        if _UNDECLARED not in problem.detail:
            raise InputError(problem)


def screen(program: str, limits: Limits) -> Source:
    """Refuses what must not reach the compiler at all."""
    limits.enforce("max_model_characters", len(program), "The program's length", POINTER)
    source = Source(program)
    if unsendable := _UNSENDABLE.search(source.text):
        detail = "This is not a character of text. Save the program as UTF-8."
        raise InputError(source.problem(detail, unsendable.start()))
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
    place = _PLACE.search(heading)
    if not place:
        return Problem(detail=message.strip()[:LONGEST_DETAIL], pointer=POINTER)
    lines = source.text.split("\n")
    line = min(int(place[1]), len(lines))
    # stanc counts bytes from 0.
    column = len(lines[line - 1].encode()[: int(place[2])].decode(errors="ignore")) + 1
    detail = _EXCERPT.sub("", rest).strip()[:LONGEST_DETAIL]
    return Problem(detail=detail, pointer=POINTER, line=line, column=column)


def _with_stop(source: Source) -> str:
    """A program that cannot parse needs no stop, and is left alone so that its error is its own."""
    last = source.tokens[-1]
    if (last.text, last.depth) != ("}", 0):
        return source.text
    block = source.blocks.get("generated quantities")
    if block is None:
        return f"{source.text}\ngenerated quantities {{ {_STOP} }}"
    if block.body and block.body[-1].text not in (";", "}"):
        return source.text
    return source.text[: block.stop - 1] + _STOP + source.text[block.stop - 1 :]


@functools.lru_cache(maxsize=64)
def _compiler_message(program: str) -> str:
    command = [sys.executable, "-I", "-S", "-c", _COMPILER, str(_library())]
    try:
        done = subprocess.run(
            command, input=program.encode(), capture_output=True, timeout=10 * CHECK_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise _too_intricate() from None
    if done.returncode not in (0, _PYTHON_FAILED):
        raise _too_intricate()
    if done.returncode:
        raise RuntimeError(f"Stan's compiler did not start: {done.stderr.decode(errors='replace')}")
    return done.stdout.decode(errors="replace")


def _too_intricate() -> LimitError:
    detail = (
        f"Stan's compiler could not check the program within the limit of {CHECK_SECONDS} seconds and 1 GiB. "
        "Break up its longest or most deeply nested expressions."
    )
    return LimitError(Problem(detail=detail, pointer=POINTER))


def _library() -> Path:
    """Found without importing stanli, which would load it into this process."""
    package = importlib.util.find_spec("stanli")
    assert package and package.origin
    return next(Path(package.origin).parent.glob("_bin/libstanli.*"))
