"""The C interfaces of stanli's library.

Sampling goes through stanli's own interface, the only one with its fast mode, which reduces likelihoods to
sufficient statistics. That one discards error messages, so they come from its BridgeStan interface.
"""

import contextlib
import ctypes
import functools
import importlib.util
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from ctypes import c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson

from mixwell.frontends.stan.gradient_cost import cost_of
from mixwell.numerics.arrays import Floats

ABI_VERSION = 2
"""The version of stanli's C interface that `_Options` and `_SIGNATURES` describe."""
_MESSAGE_BYTES = 2**16
_KEPT_PROGRAMS = 16
_REPORT_SWITCH = "STANLI_EXECUTION_REPORT"
_REPORT_START = b'{"schema_version"'
_INTERPRETED_COLUMNS = b'"write_array":{"value_engine":"mir_interpreter"'
_STDERR_LOCK = threading.Lock()
_ERROR = (c_char_p, c_size_t)
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    # The result, then the arguments.
    "stanli_model_opts_init": (None, c_void_p),
    "stanli_model_new_with_opts": (c_void_p, c_char_p, c_char_p, c_void_p, *_ERROR),
    "stanli_stan_to_mir_with_opts": (c_void_p, c_char_p, c_void_p, c_size_t, c_int, *_ERROR),
    "stanli_string_free": (None, c_void_p),
    "stanli_build_id": (c_char_p,),
    "stanli_model_free": (None, c_void_p),
    "stanli_warnings": (c_char_p, c_void_p),
    "stanli_n_unconstrained": (c_int64, c_void_p),
    "stanli_n_constrained": (c_int64, c_void_p),
    "stanli_wa_n_columns": (c_int64, c_void_p),
    "stanli_wa_n_generated_start": (c_int64, c_void_p),
    "stanli_wa_column_name": (c_char_p, c_void_p, c_int64),
    "stanli_wa_seed": (None, c_void_p, c_uint32),
    "stanli_grad": (c_int, c_void_p, c_void_p, c_void_p, c_void_p),
    "stanli_constrain": (c_int, c_void_p, c_void_p, c_void_p),
    "stanli_unconstrain_inits": (c_int, c_void_p, c_char_p, c_void_p, *_ERROR),
    "bs_model_construct": (c_void_p, c_char_p, c_uint32, c_void_p),
    "bs_model_destruct": (None, c_void_p),
    "bs_free_error_msg": (None, c_void_p),
    "bs_log_density_gradient": (c_int, c_void_p, c_bool, c_bool, c_void_p, c_void_p, c_void_p, c_void_p),
    "bs_param_num": (c_int, c_void_p, c_bool, c_bool),
    "bs_param_constrain": (c_int, c_void_p, c_bool, c_bool, c_void_p, c_void_p, c_void_p, c_void_p),
    "bs_rng_construct": (c_void_p, c_uint32, c_void_p),
    "bs_rng_destruct": (None, c_void_p),
    "bs_set_print_callback": (c_int, c_void_p, c_void_p),
}


class StanError(Exception):
    """A message from Stan."""


class _Options(ctypes.Structure):
    """`stanli_model_opts`."""

    _fields_ = (("seed", c_uint32), ("threads_per_chain", c_int), ("fast_math", c_int))


def library_path() -> Path:
    """Found without importing stanli, which would load it into this process."""
    package = importlib.util.find_spec("stanli")
    assert package and package.origin
    return next(Path(package.origin).parent.glob("_bin/libstanli.*"))


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(library_path()))
    # Another version would misread our arguments without any error.
    if (found := loaded.stanli_abi_version()) != ABI_VERSION:
        raise RuntimeError(
            f"The installed stanli has version {found} of its C interface, and Mixwell needs {ABI_VERSION}. "
            "Install Mixwell again, which brings the stanli that it requires."
        )
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


def compiler_error(text: str) -> str:
    """What Stan's compiler has against a program, if anything."""
    try:
        _compile(text)
    except StanError as error:
        return str(error)
    return ""


@functools.lru_cache(maxsize=_KEPT_PROGRAMS)
def _compile(text: str, fast: bool = False) -> str:
    """To the intermediate form, which does not depend on the data."""
    stan, error = library(), ctypes.create_string_buffer(_MESSAGE_BYTES)
    with _STDERR_LOCK:
        mir = stan.stanli_stan_to_mir_with_opts(text.encode(), None, 0, fast, error, len(error))
    if not mir:
        raise StanError(_text(error.value))
    compiled = ctypes.string_at(mir).decode()
    stan.stanli_string_free(mir)
    return compiled


class Program:
    """A program bound to its data. Building it runs `transformed data`. For one thread at a time."""

    def __init__(self, text: str, data: bytes, seed: int, *, fast: bool = True) -> None:
        stan = library()
        self.data = data
        options = _Options()
        stan.stanli_model_opts_init(ctypes.byref(options))
        options.seed, options.fast_math = seed, fast
        error = ctypes.create_string_buffer(_MESSAGE_BYTES)
        compiled = _compile(text, fast)
        with _graph_report() as report:
            self.handle: int = stan.stanli_model_new_with_opts(
                compiled.encode(), data, ctypes.byref(options), error, len(error)
            )
            if not self.handle:
                raise StanError(_text(error.value))
            weakref.finalize(self, stan.stanli_model_free, self.handle)
            report.seek(0)
            description = next(line for line in report if line.startswith(_REPORT_START))
        self.cost = cost_of(description)
        self.interprets_columns = _INTERPRETED_COLUMNS in description
        self.dimension: int = stan.stanli_n_unconstrained(self.handle)
        self.parameter_columns: int = stan.stanli_n_constrained(self.handle)
        self.first_generated: int = stan.stanli_wa_n_generated_start(self.handle)
        self.width: int = stan.stanli_wa_n_columns(self.handle)
        self.warnings = _text(stan.stanli_warnings(self.handle) or b"")

    def column_names(self) -> list[bytes]:
        """Such as `m.2.1`, first index fastest."""
        name = library().stanli_wa_column_name
        return [name(self.handle, column) for column in range(self.width)]

    def log_density(self, position: Floats) -> float:
        """NaN where the program rejects the point."""
        position, value = np.ascontiguousarray(position), c_double()
        failed = library().stanli_grad(self.handle, position.ctypes.data, ctypes.byref(value), None)
        return np.nan if failed else value.value

    def constrain(self, position: Floats) -> Floats:
        """The parameters' columns."""
        position, row = np.ascontiguousarray(position), np.full(self.parameter_columns, np.nan)
        library().stanli_constrain(self.handle, position.ctypes.data, row.ctypes.data)
        return row

    def unconstrain(self, parameters: dict[str, Any]) -> Floats:
        position, error = np.empty(self.dimension), ctypes.create_string_buffer(_MESSAGE_BYTES)
        document = orjson.dumps(parameters)
        if library().stanli_unconstrain_inits(self.handle, document, position.ctypes.data, error, len(error)):
            raise StanError(_text(error.value))
        return position


class BridgeStanProgram:
    """The same program behind the BridgeStan interface, which is slower but reports Stan's messages."""

    def __init__(self, text: str, data: bytes, seed: int) -> None:
        stan = library()
        manifest = {"build_id": stan.stanli_build_id().decode(), "mir": _compile(text)}
        payload = orjson.dumps({**orjson.loads(data), "__stanli": manifest})
        self._handle = _call(stan.bs_model_construct, payload, seed)
        weakref.finalize(self, stan.bs_model_destruct, self._handle)
        self._rng = _call(stan.bs_rng_construct, seed)
        weakref.finalize(self, stan.bs_rng_destruct, self._rng)

    def log_density(self, position: Floats) -> float:
        position, gradient, value = np.ascontiguousarray(position), np.empty(len(position)), c_double()
        arguments = position.ctypes.data, ctypes.byref(value), gradient.ctypes.data
        _call(library().bs_log_density_gradient, self._handle, True, True, *arguments)
        return value.value

    def generate(self, position: Floats) -> None:
        stan = library()
        position, row = np.ascontiguousarray(position), np.empty(stan.bs_param_num(self._handle, True, True))
        arguments = position.ctypes.data, row.ctypes.data, self._rng
        _call(stan.bs_param_constrain, self._handle, True, True, *arguments)


def _call(function: Any, *arguments: Any) -> Any:
    error = c_char_p()
    result = function(*arguments, ctypes.byref(error))
    if error.value is not None:
        message = _text(error.value[:_MESSAGE_BYTES])
        library().bs_free_error_msg(error)
        raise StanError(message)
    return result


def _text(message: bytes) -> str:
    return message.decode(errors="replace").strip()


@contextlib.contextmanager
def _graph_report() -> Iterator[IO[bytes]]:
    """stanli describes its graph only on the standard error stream, so redirect that to a file."""
    with _STDERR_LOCK, tempfile.TemporaryFile() as report:
        original = os.dup(2)
        os.environ[_REPORT_SWITCH] = "1"
        os.dup2(report.fileno(), 2)
        try:
            yield report
        finally:
            os.dup2(original, 2)
            del os.environ[_REPORT_SWITCH]
            report.seek(0)
            with os.fdopen(original, "wb") as stream:
                stream.writelines(line for line in report if not line.startswith(_REPORT_START))
