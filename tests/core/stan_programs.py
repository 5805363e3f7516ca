"""Building and evaluating Stan programs, for their tests."""

import ctypes

import numpy as np
import pytest

from mixwell.data import from_python
from mixwell.errors import InputError
from mixwell.frontends.stan import StanModel
from mixwell.schema.limits import Limits
from mixwell.schema.variables import spans

NONE = np.empty(0)


def build(program, data=None, seed=1, limits=None):
    return StanModel(program, from_python(data), limits or Limits(), seed)


def evaluate(model, position, gradient=True):
    density = model.density(NONE, gradient=gradient)
    function = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 3)(density.function)
    position, slope = np.array(position, float), np.zeros(model.dimension)
    return function(density.data, position.ctypes.data, slope.ctypes.data), slope


def draws(model, positions, first_draw=0):
    """Each variable's values, with one draw in each row."""
    positions = np.array(positions, float).reshape(-1, model.dimension)
    values, places = model.values(positions, NONE, 1, first_draw), spans(model.variables)
    return {v.name: values[:, places[v.name]].reshape(-1, *v.shape) for v in model.variables}


def refusal(action, *arguments):
    with pytest.raises(InputError) as caught:
        action(*arguments)
    return caught.value.problems[0]
