"""A user's log density and its gradient as functions of one flat vector."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mixwell.errors import InputError, refusal
from mixwell.numerics.arrays import Floats
from mixwell.schema.variables import Axis, Variable, spans

Gradient = Callable[[Any], Any] | bool | None

_UNNAMED = "x"
# Central differences start with this step, relative to the coordinate's size or 1. It shrinks while the
# density bends by more than so many nats across it, which shows a narrow posterior or an edge.
_STEP, _SHRINKAGE, _TRIES, _MOST_BEND = 1e-5, 1e-3, 4, 0.1
_ROUNDING = 1e-9  # Of the density, relative to its size.
_SINGLE_STEP, _SINGLE_ROUNDING = 3e-3, 1e-6  # For a function in single precision, as JAX's are by default.
_GRADIENT_TOLERANCE = 0.01
_CHECKED_COORDINATES = 200


class UserFunction:
    """The user's functions take a value of the form of `init`: a number, an array, or a dict of those."""

    def __init__(self, log_density: Callable[[Any], Any], gradient: Gradient, init: Any) -> None:
        if not (gradient is None or isinstance(gradient, bool) or callable(gradient)):
            raise refusal("`gradient` is a function, or True if the log density returns it too.", "/gradient")
        self._log_density, self._gradient = log_density, gradient or None
        self._step, self._rounding = _STEP, _ROUNDING
        self._is_named = isinstance(init, Mapping)
        arrays = {str(name): _start(value) for name, value in self._named(init).items()}
        self.variables = [
            Variable(name=name, axes=tuple(Axis(size=size) for size in array.shape))
            for name, array in arrays.items()
        ]
        self._keys = list(self._named(init))
        self._places = [
            (where, array.shape)
            for where, array in zip(spans(self.variables).values(), arrays.values(), strict=True)
        ]
        if not arrays:
            raise _bad_start()
        self.start: Floats = np.concatenate([array.ravel() for array in arrays.values()])

    @property
    def has_gradient(self) -> bool:
        return self._gradient is not None

    def argument(self, point: Floats) -> Any:
        """Of copies, so that the user's function may change or keep them."""
        parts = [point[at].reshape(shape).copy() if shape else point[at.start] for at, shape in self._places]
        return dict(zip(self._keys, parts, strict=True)) if self._is_named else parts[0]

    def value(self, point: Floats) -> float:
        returned = self._log_density(self.argument(point))
        return _number(_pair(returned)[0] if self._gradient is True else returned)

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats | float]:
        """The user's gradient is not asked for where the density is not finite."""
        returned = self._log_density(self.argument(point))
        value, slopes = _pair(returned) if self._gradient is True else (returned, None)
        if not math.isfinite(value := _number(value)):
            return value, 0.0
        if self._gradient is None:
            return value, np.array([self._difference(point, value, i)[0] for i in range(len(point))])
        return value, self._flat(self._gradient(self.argument(point)) if callable(self._gradient) else slopes)

    def check(self) -> None:
        """At the start. A wrong gradient would mislead the search for modes."""
        if not math.isfinite(value := self.value(self.start)):
            raise refusal(f"The log density is {value} at `init`. Start where it is finite.", "/sampler/init")
        # Beside the start, which is often a point of symmetry or a kink.
        rng = np.random.default_rng(0)
        point = self.start + 0.01 * np.where(self.start, self.start, 1) * rng.uniform(-1, 1, len(self.start))
        if (value := self.value(point)) == float(np.float32(value)) and math.isfinite(value):
            self._step, self._rounding = _SINGLE_STEP, _SINGLE_ROUNDING
        if self._gradient is None:
            return
        self.value_and_gradient(self.start)
        value, slopes = self.value_and_gradient(point)
        names = [name for variable in self.variables for name in variable.element_names()]
        for i in np.sort(rng.permutation(len(point))[: _CHECKED_COORDINATES * math.isfinite(value)]):
            given, (found, doubt) = np.asarray(slopes)[i], self._difference(point, value, i)
            if abs(given - found) > _GRADIENT_TOLERANCE * abs(found) + doubt:
                raise refusal(
                    f"The gradient is wrong: near `init` it is {given:.6g} for `{names[i]}`, where the log "
                    f"density's slope is {found:.6g}. Correct it, or leave it out.",
                    "/gradient",
                )

    def _difference(self, point: Floats, value: float, i: int) -> tuple[float, float]:
        """The slope, and a bound on its error. It depends on the point alone, so trajectories reverse."""
        moved, step = point.copy(), self._step * max(abs(point[i]), 1) / _SHRINKAGE
        for _ in range(_TRIES):
            step *= _SHRINKAGE
            moved[i] = point[i] + step
            above = self.value(moved)
            moved[i] = point[i] - step
            below = self.value(moved)
            rounding = self._rounding * (abs(value) + 1)
            if (bend := abs(above + below - 2 * value)) <= _MOST_BEND + rounding:
                return (above - below) / (2 * step), (bend + rounding) / step
        return 0.0, math.inf  # On a step or an edge. Any slope keeps the sampler exact.

    def _named(self, value: Any) -> Mapping[Any, Any]:
        return value if self._is_named else {_UNNAMED: value}

    def _flat(self, slopes: Any) -> Floats:
        try:
            parts = [np.asarray(self._named(slopes)[key], float) for key in self._keys]
        except (TypeError, ValueError, LookupError):
            parts = []
        sizes = [at.stop - at.start for at, _ in self._places]
        if slopes is None or [part.size for part in parts] != sizes:
            raise refusal(f"The gradient must have the form of `init`, and is {slopes!r:.200}.", "/gradient")
        return np.concatenate([part.ravel() for part in parts])


def _start(value: Any) -> Floats:
    try:
        array = np.array(value, float)
    except (TypeError, ValueError):
        raise _bad_start() from None
    if not array.size or not np.isfinite(array).all():
        raise _bad_start()
    return array


def _bad_start() -> InputError:
    detail = "A function needs `init`: a finite number, an array of them, or a dict of those."
    return refusal(f"{detail} The function is called with values of that form.", "/sampler/init")


def _number(returned: Any) -> float:
    try:
        return float(returned if isinstance(returned, float) else np.asarray(returned).item())
    except (TypeError, ValueError):
        raise refusal(
            f"The log density must return one number, and gave {returned!r:.200}.", "/model"
        ) from None


def _pair(returned: Any) -> tuple[Any, Any]:
    if isinstance(returned, tuple | list) and len(returned) == 2:
        return returned[0], returned[1]
    if isinstance(returned, float) and not math.isfinite(returned):
        return returned, None
    raise refusal(
        "With `gradient=True`, the function must return the log density and its gradient.", "/model"
    )
