"""Makes a loop a node of the graph.

A loop takes four numbers and gives a positive one. It is written once, without branches, so that it runs on
NumPy arrays as it stands and on scalars under numba. Run on complex numbers it gives its own derivative:
Squire and Trapp 1998, "Using complex variables to estimate derivatives of real functions".
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, Operand
from mixwell.numerics.arrays import Floats

Loop = Callable[[Any, Any, Any, Any], Any]
Slopes = Callable[..., tuple[Node | None, Node | None]]

STEP = 1e-20
"""The imaginary part that a or b is given, as a share of it."""


def log_of_loop(loop: Loop, slopes: Slopes = lambda *_: (None, None)) -> Callable[..., Node]:
    """(a, b, u, v) to the loop's log. `slopes` takes that and them, and gives its derivatives by u and v.

    Those by a and b, which must be positive, come from the loop.
    """

    def evaluate(*arrays: Floats) -> Floats:
        columns = np.broadcast_arrays(*arrays)
        result, known = np.full(columns[0].shape, np.nan), ~np.isnan(sum(columns))
        known &= (columns[0] > 0) & (columns[1] > 0)
        for by in np.unique(columns[-1][known]).tolist():
            rows = known & (columns[-1] == by)
            a, b, u, v = (column[rows] for column in columns[:-1])
            if by:
                moved = loop(a * complex(1, STEP * (by == 1)), b * complex(1, STEP * (by == 2)), u, v)
                result[rows] = moved.imag / moved.real / (STEP * (a if by == 1 else b))
            else:
                result[rows] = np.log(loop(a, b, u, v))
        return result

    def partials(value: Node, *args: Node) -> list[Node | None]:
        own = args[:-1]
        return [ops.call(routine, *own, 1), ops.call(routine, *own, 2), *slopes(value, *own), None]

    def node(a: Operand, b: Operand, u: Operand, v: Operand) -> Node:
        return ops.call(routine, a, b, u, v, 0)

    routine = ops.Routine(evaluate, lambda: int(_compiled(loop).address), partials)
    return node


@cache
def _compiled(loop: Loop) -> Any:
    import numba
    from numba.extending import register_jitable

    from mixwell.numerics.jit import jit

    # With the JIT switched off it comes back as it was, but machine code can only call machine code.
    native = register_jitable(loop) if (cached := jit(loop)) is loop else cached

    def scalar(a: float, b: float, u: float, v: float, by: float) -> float:
        if math.isnan(u + v) or not (a > 0 and b > 0):
            return math.nan
        if by == 0:
            return math.log(native(a, b, u, v))
        moved = native(a * complex(1, STEP * (by == 1)), b * complex(1, STEP * (by == 2)), u, v)
        return float(moved.imag / moved.real / (STEP * (a if by == 1 else b)))

    return numba.cfunc(f"float64({', '.join(['float64'] * 5)})", error_model="numpy")(scalar)
