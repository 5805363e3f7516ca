"""Lets compiled kernels call a Python function, and carries its exceptions back past them."""

import contextlib
import ctypes
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from mixwell.frontends.python.function import UserFunction
from mixwell.frontends.python.steps import StepWatch
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import DensityFunction


class Callback:
    """Has the C interface of a density, whose `data` is 1 if the gradient is wanted.

    An exception cannot pass through a kernel. It is kept, and every later call gives NaN at once, so the
    kernel soon ends its block and `raise_pending` is reached.
    """

    def __init__(self, function: UserFunction) -> None:
        self._function, self._vector = function, ctypes.c_double * len(function.start)
        self._pending: BaseException | None = None
        self.watch: StepWatch | None = None
        self._native = DensityFunction(self._call)
        self.address = ctypes.cast(self._native, ctypes.c_void_p).value or 0

    def _call(self, with_gradient: int | None, position: int, gradient: int) -> float:
        if self._pending is not None:
            return math.nan
        point = self._function.start + self._array_at(position)
        try:
            if not np.isfinite(point).all():
                return math.nan
            if not with_gradient:
                return self._function.value(point)
            value, slopes = self._function.value_and_gradient(point)
            self._array_at(gradient)[:] = slopes
            if self.watch:
                self.watch.see(point, value, slopes)
            return value
        except OverflowError:  # `math` raises where NumPy gives infinity, and the search goes that far out.
            return math.nan
        except BaseException as error:
            if isinstance(error, Exception):
                error.add_note(
                    f"The log density was called with {self._function.argument(point)!r:.500}. Mixwell tries "
                    "points far from `init`: return -inf for those outside the support."
                )
            self._pending = error
            return math.nan

    def _array_at(self, address: int) -> Floats:
        return np.asarray(self._vector.from_address(address))

    def raise_pending(self) -> None:
        error, self._pending = self._pending, None
        if error is not None:
            raise error

    @contextlib.contextmanager
    def sampling(self) -> Iterator[None]:
        """Ctrl-C in a kernel is raised as `_call` starts, before its `try`, and ctypes would drop it."""

        def keep(unraisable: Any) -> None:
            trace = unraisable.exc_traceback
            if (
                trace
                and trace.tb_frame.f_code is Callback._call.__code__
                and trace.tb_frame.f_locals["self"] is self
            ):
                self._pending = unraisable.exc_value
            else:
                earlier(unraisable)

        earlier, sys.unraisablehook = sys.unraisablehook, keep
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            sys.unraisablehook = earlier
            self.raise_pending()
