"""Short ways to build model text and look at its density, for the language's tests."""

import ctypes

import numpy as np
import pytest

from mixwell.data import from_python
from mixwell.errors import InputError
from mixwell.frontends.text.text_model import TextModel
from mixwell.schema.variables import spans

_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)


def build(text, data=None, **options):
    return TextModel(text, from_python(data), **options)


def refused(text, data=None, **options):
    """The first problem."""
    with pytest.raises(InputError) as caught:
        build(text, data, **options)
    return caught.value.problems[0]


def log_density(model, position, centring=None):
    """By the NumPy evaluator."""
    centring = model.first_centring if centring is None else centring
    nodes = [node for term in model.space.terms for node in term.nodes]
    with np.errstate(all="ignore"):
        return sum(part.sum() for part in model.space.evaluate(nodes, np.asarray(position, float), centring))


def compiled(model, position, centring=None, gradient=True):
    """The log density and its gradient, by machine code."""
    density = model.density(model.first_centring if centring is None else centring, gradient=gradient)
    position, slope = np.array(position, float), np.zeros(model.dimension)
    return _FUNCTION(density.function)(density.data, position.ctypes.data, slope.ctypes.data), slope


def row_of_values(model, position, centring=None):
    centring = model.first_centring if centring is None else centring
    return model.values(np.asarray(position, float)[None], centring, 0, 0)[0]


def named_values(model, position):
    row, where = row_of_values(model, position), spans(model.variables)
    return {variable.name: row[where[variable.name]].reshape(variable.shape) for variable in model.variables}


def placed(model, **init):
    return model.place(init, np.zeros(model.dimension), model.first_centring)


def differences(function, position, step=1e-6):
    """The Jacobian, with a row for each coordinate."""
    steps = step * np.eye(len(position))
    return np.array([(function(position + s) - function(position - s)) / (2 * step) for s in steps])
