"""A Python function as a `Model`. A position is the distance from `init`, where the search begins."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from mixwell.errors import InputError, Problem, refusal
from mixwell.frontends.python.callback import Callback
from mixwell.frontends.python.function import Gradient, UserFunction
from mixwell.frontends.python.steps import HasSteps, StepWatch
from mixwell.model.form import Form
from mixwell.model.interface import WholeNumbers
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density
from mixwell.schema.limits import Limits
from mixwell.schema.result import Notice
from mixwell.schema.variables import spans

_CALL_COST = 1e5  # A short function of NumPy, about 10 µs. A clock would let the draws vary with the machine.

Outcome = TypeVar("Outcome")


class PythonModel:
    has_steps = False
    has_gradient = True
    """By finite differences if none was given. They only steer, so their error cannot bias the draws."""
    whole_numbers = WholeNumbers()
    form = Form()
    dropped_rows: Sequence[int] = ()
    warnings: Sequence[Notice] = ()
    prior_only = False

    def __init__(
        self, log_density: Callable[[Any], Any], gradient: Gradient, init: Any, limits: Limits
    ) -> None:
        self._function = UserFunction(log_density, gradient, init)
        self.variables, self.dimension = self._function.variables, len(self._function.start)
        limits.enforce("max_parameters", self.dimension, "The number of parameters", "/sampler/init")
        with np.errstate(all="ignore"):
            self._function.check()
        self._callback = Callback(self._function)
        where = spans(self.variables)
        self.init = {
            v.name: self._function.start[where[v.name]].reshape(v.shape).tolist() for v in self.variables
        }
        """As a job's `sampler.init`."""
        self.first_centring: Floats = np.empty(0)
        self.observed: Mapping[str, Floats] = {}

    def sampled_by(self, run: Callable[[], Outcome], *, can_switch: bool) -> Outcome:
        """Raises what the function raised. If that jumps and we `can_switch` methods, `run` starts again."""
        self._callback.watch = StepWatch(self._function.value, self.dimension) if can_switch else None
        try:
            with self._callback.sampling():
                return run()
        except HasSteps:
            self.has_steps = True
            return self.sampled_by(run, can_switch=False)

    def density(self, centring: Floats, *, gradient: bool) -> Density:
        calls = 1 + gradient * (1 if self._function.has_gradient else 2 * self.dimension)
        return Density(
            self._callback.address, int(gradient), self.dimension, calls * _CALL_COST, self._callback
        )

    def recentre(self, positions: Floats, centring: Floats) -> tuple[Floats, Floats]:
        return positions, centring

    def centredness(self, position: Floats, centring: Floats) -> dict[str, float]:
        return {}

    def values(self, positions: Floats, centring: Floats, seed: int, first_draw: int) -> Floats:
        self._callback.raise_pending()
        return self._function.start + positions

    def value_warnings(self) -> Sequence[Notice]:
        return ()

    def prior_positions(self, rng: np.random.Generator, count: int) -> Floats:
        return np.full((count, self.dimension), np.nan)

    def place(self, init: Mapping[str, Any], position: Floats, centring: Floats) -> Floats:
        """`init` names every variable, or none."""
        if not init:
            return position
        values: Floats = np.concatenate([np.ravel(init[v.name]) for v in self.variables])
        return values - self._function.start

    def explain(self, positions: Floats, centring: Floats) -> Problem:
        self._callback.raise_pending()
        return Problem(
            detail="Give a start at which the function and its gradient are finite.", pointer="/model"
        )

    def take_output(self) -> str:
        self._callback.raise_pending()  # This is called after each piece of work.
        return ""

    @property
    def outcomes(self) -> NoReturn:
        raise _opaque()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise _opaque()

    prior = prior_values = pointwise = joint = predictor = replicator = _refuse
    row_units = weighted = resampler = _refuse


def _opaque() -> InputError:
    return refusal(
        "This needs to know the model's prior and observations, and a Python function does not show them. "
        "Give the model as model text or a formula.",
        "/model",
    )
