"""Compiles NumPy code with numba, once for each machine. With NUMBA_DISABLE_JIT=1 it runs as it stands."""

import ast
import ctypes
import hashlib
import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import platformdirs

Function = TypeVar("Function", bound=Callable[..., Any])


_SOURCE_ROOT = Path(__file__).parents[2]


@cache
def _imports(path: Path) -> set[Path]:
    """The files of this package that a file imports."""
    modules: list[str] = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    stems = [_SOURCE_ROOT.joinpath(*module.split(".")) for module in modules if module.startswith("mixwell.")]
    files = (file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py"))
    return {file for file in files if file.is_file()}


@cache
def cache_folder(path: Path) -> str:
    """A folder for the compiled functions of one file, named after that file and all that it imports.

    numba notices a change only in a function's own file. It would go on running stale code after a change
    to a function that it calls, or to a constant that it reads, in another. The install directory may be
    read-only, so the cache is the user's.
    """
    found, pending = {path}, [path]
    while pending:
        fresh = _imports(pending.pop()) - found
        found |= fresh
        pending += fresh
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(found)))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("mixwell") / "kernels"
    return str(Path(root, digest.hexdigest()[:16]))


def _compile(function: Function, compiler: Any = numba.njit, **options: Any) -> Function:
    config: Any = numba.config
    previous, config.CACHE_DIR = config.CACHE_DIR, cache_folder(Path(function.__code__.co_filename))
    try:
        # Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
        decorate = compiler(
            nogil=True, cache=True, error_model="numpy", fastmath={"reassoc", "contract"}, **options
        )
        return cast(Function, decorate(function))
    finally:
        config.CACHE_DIR = previous


def jit(function: Function) -> Function:
    """Compile `function`. It runs without the GIL, so that a worker's heartbeat goes on."""
    return _compile(function, _nrt=True)


def jit_leaf(function: Function) -> Function:
    """Compile a function that allocates nothing, and spare it the cost of counting references to arrays."""
    return _compile(function, _nrt=False)


def jit_inline(function: Function) -> Function:
    """A `jit_leaf` that becomes part of its callers: on short vectors, a call costs more than the work."""
    return _compile(function, _nrt=False, forceinline=True)


def jit_template(function: Function) -> Function:
    """Pasted into its callers before typing, so it can take a compiled function and they can be cached."""
    return _compile(function, _nrt=False, inline="always")


def jit_density(function: Callable[..., float]) -> Any:
    """Gives a function of three pointers the C interface of a density, at the result's `address`."""
    config: Any = numba.config
    if config.DISABLE_JIT:
        callback = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.POINTER(ctypes.c_double)] * 3)(function)
        return SimpleNamespace(address=ctypes.cast(callback, ctypes.c_void_p).value, callback=callback)
    signature = numba.float64(*[numba.types.CPointer(numba.float64)] * 3)
    return _compile(function, partial(numba.cfunc, signature), _nrt=True)
