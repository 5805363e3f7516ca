"""Compiles NumPy code with numba, once for each machine. With NUMBA_DISABLE_JIT=1 it runs as it stands."""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def _cache_folder(package: Path) -> str:
    """A folder for this state of the package's compiled sources.

    numba notices a change only in a function's own file, and would go on running stale code from the files
    that it calls. The install directory may be read-only, so the cache is the user's.
    """
    sources = (path.read_bytes() for path in sorted(package.glob("*.py")))
    digest = hashlib.sha256(b"".join(source for source in sources if b"@jit" in source))
    digest.update(Path(__file__).read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("mixwell") / "kernels"
    return str(Path(root, digest.hexdigest()[:16]))


def _compile(function: Function, **options: Any) -> Function:
    config: Any = numba.config
    previous, config.CACHE_DIR = config.CACHE_DIR, _cache_folder(Path(function.__code__.co_filename).parent)
    try:
        # Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
        decorate = numba.njit(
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
