"""What the expansions of special functions are made of, since LLVM has no portable vector maths library."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from mixwell.compiler.codegen.ir import integer, literal, type_of
from mixwell.compiler.codegen.lanes import Lanes
from mixwell.compiler.graph import Node, constant
from mixwell.compiler.ops.elementwise import Elementwise

_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_ROOT_HALF_BITS = struct.unpack("q", struct.pack("d", math.sqrt(0.5)))[0]


def polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    """Lowest power first. Even and odd powers go in two Horner chains, which the CPU runs side by side."""

    def horner(chain: Sequence[float]) -> Node:
        result = constant(chain[-1])
        for coefficient in reversed(chain[:-1]):
            result = result * (x * x) + coefficient
        return result

    return horner(coefficients[0::2]) + x * horner(coefficients[1::2])


def economised(series: Sequence[float], low: float, high: float, terms: int) -> list[float]:
    """Chebyshev economisation: fewer terms that are as good as a long power series from `low` to `high`."""
    from numpy.polynomial import Chebyshev, Polynomial

    shorter = Polynomial(series).convert(kind=Chebyshev, domain=(low, high)).truncate(terms)
    return [float(c) for c in shorter.convert(kind=Polynomial).coef]


def _power_of_two_code(lanes: Lanes, node: Node, x: str) -> str:
    f, count, kind, whole = lanes.function, lanes.count, type_of(lanes.count), type_of(lanes.count, "i64")
    # Adding 2^52 leaves a small whole number in the low bits.
    biased = f.value(f"fadd {kind} {x}, {literal(2**_MANTISSA_BITS + _EXPONENT_BIAS, count)}")
    bits = f.value(f"bitcast {kind} {biased} to {whole}")
    shifted = f.value(f"shl {whole} {bits}, {integer(_MANTISSA_BITS, count)}")
    return f.value(f"bitcast {whole} {shifted} to {kind}")


def _bits(lanes: Lanes, x: str) -> tuple[str, str]:
    """The bits of x, and the same less those of √½."""
    f, count, whole = lanes.function, lanes.count, type_of(lanes.count, "i64")
    bits = f.value(f"bitcast {type_of(count)} {x} to {whole}")
    return bits, f.value(f"sub {whole} {bits}, {integer(_ROOT_HALF_BITS, count)}")


def _exponent_code(lanes: Lanes, node: Node, x: str) -> str:
    f, count, whole = lanes.function, lanes.count, type_of(lanes.count, "i64")
    wide = f.value(f"ashr {whole} {_bits(lanes, x)[1]}, {integer(_MANTISSA_BITS, count)}")
    narrow = f.value(f"trunc {whole} {wide} to {type_of(count, 'i32')}")
    return f.value(f"sitofp {type_of(count, 'i32')} {narrow} to {type_of(count)}")


def _mantissa_code(lanes: Lanes, node: Node, x: str) -> str:
    f, count, whole = lanes.function, lanes.count, type_of(lanes.count, "i64")
    bits, above_root_half = _bits(lanes, x)
    exponent_bits = f.value(f"and {whole} {above_root_half}, {integer(-(2**_MANTISSA_BITS), count)}")
    return f.value(f"bitcast {whole} {f.value(f'sub {whole} {bits}, {exponent_bits}')} to {type_of(count)}")


def _exponent(x: Any) -> Any:
    fraction, exponent = np.frexp(x)
    return exponent - (fraction < math.sqrt(0.5)).astype(float)


power_of_two = Elementwise("power_of_two", np.exp2, None, code=_power_of_two_code)
"""Of a whole number from -1022 to 1023."""

# A positive normal number is mantissa × 2^exponent, with the mantissa between √½ and √2.
exponent = Elementwise("exponent", _exponent, None, code=_exponent_code)
mantissa = Elementwise("mantissa", lambda x: x * np.exp2(-_exponent(x)), None, code=_mantissa_code)
