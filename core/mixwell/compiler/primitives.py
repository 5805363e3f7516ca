"""What each operation on single elements means, as NumPy and SciPy compute it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mixwell.numerics.arrays import Floats


def _special(name: str) -> Callable[[Floats], Any]:
    def call(x: Floats) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(x)

    return call


def _on_positives(function: Callable[[Floats], Any]) -> Callable[[Floats], Any]:
    return lambda x: np.where(x < 0, np.nan, function(x))


def _log_ndtr_slope(x: Floats) -> Any:
    return math.sqrt(2 / math.pi) / _special("erfcx")(-x / math.sqrt(2))


# Truth is 1 and falsehood is 0, so that every value is a double.
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "mul": np.multiply,
    "times": lambda a, b: np.where(a == 0, 0.0, a * b),
    "div": np.divide,
    "neg": np.negative,
    "abs": np.abs,
    "square": np.square,
    "sqrt": np.sqrt,
    "pow": np.power,
    "floor": np.floor,
    "round": np.rint,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "less": lambda a, b: (a < b).astype(float),
    "at_most": lambda a, b: (a <= b).astype(float),
    "equal": lambda a, b: (a == b).astype(float),
    "where": lambda condition, a, b: np.where(condition != 0, a, b),
    "sin": np.sin,
    "cos": np.cos,
    "atan": np.arctan,
    "tanh": np.tanh,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "inv_logit": _special("expit"),
    "lgamma": _on_positives(_special("gammaln")),
    "digamma": _on_positives(_special("digamma")),
    "log_ndtr": _special("log_ndtr"),
    "log_ndtr_slope": _log_ndtr_slope,
}
