"""Native wrappers around stanli's functions, so that no Python runs for a gradient, a draw or a `print`.

stanli has one print callback for the whole process. So each wrapper first stores its model's output buffer
in a thread-local variable, which keeps one job's output out of another's.
"""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Iterator
from ctypes import c_char, c_int64, c_void_p
from string import Template
from typing import Any

import numpy as np

from mixwell.frontends.stan.generator import STATE_BYTES, state_offset, states
from mixwell.frontends.stan.runtime import library
from mixwell.numerics.arrays import Flags, Floats

OUTPUT_BYTES = 2**16
"""The most output that is kept between two calls of `Output.take`."""
SIGNAL = "mixwell>"
"""A line that starts with these 8 bytes is not output, but a message from a rewritten program."""
_SIGNAL_BYTES = 256

_IR = Template("""
%Output = type { i64, [$capacity x i8], i64, [$signal_capacity x i8] }
%DensityData = type { ptr, ptr }

declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare i64 @llvm.umin.i64(i64, i64)

define void @print(ptr %text, i64 %length) {
  %output = call ptr $pthread_getspecific($key)
  %unclaimed = icmp eq ptr %output, null
  br i1 %unclaimed, label %done, label %measure
measure:
  %short = icmp ult i64 %length, 8
  br i1 %short, label %append, label %classify
classify:
  %start = load i64, ptr %text, align 1
  %is_signal = icmp eq i64 %start, $signal
  br i1 %is_signal, label %replace, label %append
replace:
  %size = call i64 @llvm.umin.i64(i64 %length, i64 $signal_capacity)
  %size.at = getelementptr %Output, ptr %output, i64 0, i32 2
  store i64 %size, ptr %size.at
  %signal.at = getelementptr %Output, ptr %output, i64 0, i32 3
  call void @llvm.memcpy.p0.p0.i64(ptr %signal.at, ptr %text, i64 %size, i1 false)
  br label %done
append:
  %printed = load i64, ptr %output
  %used = call i64 @llvm.umin.i64(i64 %printed, i64 $capacity)
  %room = sub i64 $capacity, %used
  %kept = call i64 @llvm.umin.i64(i64 %length, i64 %room)
  %end = getelementptr %Output, ptr %output, i64 0, i32 1, i64 %used
  call void @llvm.memcpy.p0.p0.i64(ptr %end, ptr %text, i64 %kept, i1 false)
  %total = add i64 %printed, %length
  store i64 %total, ptr %output
  br label %done
done:
  ret void
}

define void @redirect_output(ptr %output) {
  call i32 $pthread_setspecific($key, ptr %output)
  ret void
}

define double @with_gradient(ptr %data, ptr %position, ptr %gradient) {
  %slot = alloca double
  %both = load %DensityData, ptr %data
  %model = extractvalue %DensityData %both, 0
  %output = extractvalue %DensityData %both, 1
  call void @redirect_output(ptr %output)
  %status = call i32 $stanli_grad(ptr %model, ptr %position, ptr %slot, ptr %gradient)
  call void @redirect_output(ptr null)
  %value = load double, ptr %slot
  %defined = icmp eq i32 %status, 0
  %result = select i1 %defined, double %value, double 0x7FF8000000000000
  ret double %result
}

define double @without_gradient(ptr %data, ptr %position, ptr %gradient) {
  %result = call double @with_gradient(ptr %data, ptr %position, ptr null)
  ret double %result
}

; Unless %states is null, each row starts with its own of those in the model's %generator.
define void @rows(ptr %model, ptr %positions, i64 %dimension, ptr %values, i64 %width, ptr %failed,
                  i64 %count, ptr %states, ptr %generator) {
entry:
  br label %test
test:
  %row = phi i64 [0, %entry], [%next, %write]
  %more = icmp slt i64 %row, %count
  br i1 %more, label %choose, label %done
choose:
  %fixed = icmp eq ptr %states, null
  br i1 %fixed, label %write, label %reseed
reseed:
  %state = getelementptr [$state_bytes x i8], ptr %states, i64 %row
  call void @llvm.memcpy.p0.p0.i64(ptr %generator, ptr %state, i64 $state_bytes, i1 false)
  br label %write
write:
  %position.at = mul i64 %row, %dimension
  %position = getelementptr double, ptr %positions, i64 %position.at
  %out.at = mul i64 %row, %width
  %out = getelementptr double, ptr %values, i64 %out.at
  %status = call i32 $stanli_wa_row(ptr %model, ptr %position, ptr %out)
  %bad = icmp ne i32 %status, 0
  %byte = zext i1 %bad to i8
  %flag = getelementptr i8, ptr %failed, i64 %row
  store i8 %byte, ptr %flag
  %next = add i64 %row, 1
  br label %test
done:
  ret void
}
""")


class _Trampolines:
    def __init__(self) -> None:
        from mixwell.compiler.machine_code import MachineCode

        stan, libc = library(), ctypes.CDLL(None)
        key = ctypes.c_ulong()
        if libc.pthread_key_create(ctypes.byref(key), None):
            raise OSError("No thread-local key is left for Stan's output.")
        functions = [stan.stanli_grad, stan.stanli_wa_row]
        functions += [libc.pthread_getspecific, libc.pthread_setspecific]
        addresses = {f.__name__: f"inttoptr (i64 {ctypes.cast(f, c_void_p).value} to ptr)" for f in functions}
        sizes = {"capacity": OUTPUT_BYTES, "signal_capacity": _SIGNAL_BYTES, "state_bytes": STATE_BYTES}
        signal = int.from_bytes(SIGNAL.encode(), sys.byteorder)
        self.machine = MachineCode(_IR.substitute(addresses | sizes, key=f"i64 {key.value}", signal=signal))
        self.redirect_output = self._function("redirect_output", c_void_p)
        self.rows = self._function("rows", c_void_p, *[c_void_p, c_int64] * 3, c_void_p, c_void_p)
        stan.bs_set_print_callback(self.machine.address("print"), None)

    def _function(self, name: str, *arguments: Any) -> Any:
        return ctypes.CFUNCTYPE(None, *arguments)(self.machine.address(name))


_trampolines = functools.cache(_Trampolines)


class Output(ctypes.Structure):
    """What one model has printed, and its latest signal."""

    printed: int
    signalled: int
    _fields_ = (
        ("printed", c_int64),
        ("text", c_char * OUTPUT_BYTES),
        ("signalled", c_int64),
        ("signal_text", c_char * _SIGNAL_BYTES),
    )

    @property
    def signal(self) -> str:
        address = ctypes.addressof(self) + Output.signal_text.offset
        return ctypes.string_at(address, self.signalled).decode(errors="replace")

    @contextlib.contextmanager
    def capturing(self) -> Iterator[None]:
        _trampolines().redirect_output(ctypes.addressof(self))
        try:
            yield
        finally:
            _trampolines().redirect_output(None)

    def take(self) -> str:
        printed, self.printed = self.printed, 0
        text = ctypes.string_at(ctypes.addressof(self) + Output.text.offset, min(printed, OUTPUT_BYTES))
        cut = "\n[The rest of the output is left out.]\n" if printed > OUTPUT_BYTES else ""
        return text.decode(errors="replace") + cut


class DensityData(ctypes.Structure):
    """What `Density.data` points to."""

    _fields_ = (("model", c_void_p), ("output", c_void_p))


def density_address(*, gradient: bool) -> int:
    return _trampolines().machine.address("with_gradient" if gradient else "without_gradient")


def write_rows(
    model: int, positions: Floats, width: int, seed: int | None, first_draw: int
) -> tuple[Floats, Flags]:
    """Stan's columns for each position, and the rows where Stan raised an error instead."""
    positions = np.ascontiguousarray(positions, np.float64)
    count, dimension = positions.shape
    values, failed = np.empty((count, width)), np.empty(count, np.bool_)
    arrays = positions.ctypes.data, dimension, values.ctypes.data, width, failed.ctypes.data, count
    seeded = None if seed is None else states(seed, first_draw, count)
    _trampolines().rows(
        model, *arrays, None if seeded is None else seeded.ctypes.data, model + state_offset()
    )
    return values, failed
