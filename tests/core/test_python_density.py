import _thread
import itertools
import math
import signal
import sys

import numpy as np
import pytest

import mixwell
from mixwell.errors import InputError
from mixwell.frontends.python import PythonModel
from mixwell.numerics.density import DensityFunction
from mixwell.schema.limits import Limits

MEANS, SDS = np.array([1e4, -2.0]), np.array([30, 1e-5])


def normal(x):
    return -0.5 * (((x - MEANS) / SDS) ** 2).sum()


def slope(x):
    return (MEANS - x) / SDS**2


def agrees(fit, means, sds):
    return fit.converged and all(
        abs(row.mean - mean) < 5 * row.mcse_mean and row.sd == pytest.approx(sd, rel=0.2)
        for row, mean, sd in zip(fit.result.summary, means, sds, strict=True)
    )


@pytest.mark.parametrize(
    ("function", "gradient"), [(normal, None), (normal, slope), (lambda x: (normal(x), slope(x)), True)]
)
def test_a_function_is_sampled_whatever_its_scales(function, gradient):
    fit = mixwell.sample(function, init=[0, 0], gradient=gradient, seed=1)
    assert agrees(fit, MEANS, SDS) and fit["x"].shape[2:] == (2,)
    with pytest.raises(InputError, match="Python function"):
        fit.loo()


def test_names_bounds_and_overflow():
    def log_density(p):
        if p["rate"] <= 0:
            return -math.inf
        return 4 * math.log(p["rate"]) - p["rate"] + p["z"][0, 0] - math.exp(p["z"][0, 0])

    fit = mixwell.sample(log_density, init={"rate": 1, "z": [[0]]}, seed=1)
    assert agrees(fit, [5, -np.euler_gamma], [math.sqrt(5), math.pi / math.sqrt(6)])
    assert [row.name for row in fit.result.summary] == ["rate", "z[0,0]"]


@pytest.mark.parametrize(
    ("function", "mean", "sd"),
    [
        (lambda x: 0 if 0 < x < 1 else -math.inf, 0.5, 12**-0.5),
        (lambda x: -x * x / 2 + 2 * (x > 0), 0.6077, 0.7942),
    ],
)
def test_a_function_that_jumps_is_sampled_without_gradients(function, mean, sd):
    fit = mixwell.sample(function, init=0.5, seed=1)
    assert fit.result.method == "tempering" and agrees(fit, [mean], [sd])


def test_an_improper_density_does_not_converge():
    fit = mixwell.sample(lambda x: -(x[0] ** 2), init=[0, 0], seed=1)
    assert not fit.converged and fit.result.diagnostics.warnings[0].code == "improper_posterior"


@pytest.fixture
def ctrl_c_raises():
    """A shell ignores SIGINT for what it runs in the background, and Python then does too."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.usefixtures("ctrl_c_raises")
@pytest.mark.parametrize("after", [0, 10, 30_000])
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_ends_the_call_at_once(after, error):
    calls, hook = itertools.count(), sys.unraisablehook

    def failing(x):
        if next(calls) >= after:
            _thread.interrupt_main() if error is KeyboardInterrupt else 1 / 0
        return -x * x

    with pytest.raises(error):
        mixwell.sample(failing, init=0, draws=10**6, seed=1)
    assert next(calls) == after + 1 and sys.unraisablehook is hook


def test_an_exception_that_escapes_the_callback_is_not_lost():
    callback = PythonModel(lambda x: -x * x, None, 0, Limits())._callback
    with pytest.raises(TypeError), callback.sampling():
        DensityFunction(callback.address)(None, None, None)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (normal, {}, "needs `init`"),
        (normal, {"init": [0, math.nan]}, "needs `init`"),
        (normal, {"init": [0, 0], "data": {"y": [1]}}, "takes no `data`"),
        (normal, {"init": [0, 0], "gradient": lambda x: -slope(x)}, "gradient is wrong"),
        (normal, {"init": [0, 0], "gradient": lambda x: 1}, "form of `init`"),
        (normal, {"init": [0, 0], "gradient": True}, "and its gradient"),
        (normal, {"init": [0, 0], "prior_only": True}, "Python function"),
        (slope, {"init": [0, 0]}, "one number"),
        (lambda x: None, {"init": 0}, "one number"),
        (np.log, {"init": 0}, "-inf at `init`"),
        ("param x ~ normal(0, 1)", {"gradient": slope}, "is for a model that is a Python function"),
    ],
)
def test_bad_input_is_refused(function, options, message):
    with pytest.raises(InputError, match=message):
        mixwell.sample(function, **options)
