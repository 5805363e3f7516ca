"""Every operation of the compiler, against what its record declares. A new one needs a row in `ROWS`."""

import ctypes
import itertools

import numpy as np
import pytest

from mixwell.compiler import native, ops
from mixwell.compiler.evaluate import value_of
from mixwell.compiler.gradient import gradients
from mixwell.compiler.graph import OPERATIONS, apply, constant, fill, placeholder, walk
from mixwell.compiler.native import NativeDensity
from mixwell.compiler.ranges import evident_range, is_evidently_whole
from mixwell.compiler.rewrite import fixed_elements, substitute, window
from mixwell.numerics.density import log_density

SIZE = 11
RNG = np.random.default_rng(0)
COLUMNS = [constant(column) for column in RNG.normal(size=(3, SIZE))]
INDICES = RNG.integers(SIZE, size=SIZE)
TILES = np.add.outer([3, 3, 0, 1], np.arange(16)).ravel()[: 4 * SIZE]

_c_hypot = ctypes.CFUNCTYPE(*[ctypes.c_double] * 3)(np.hypot)
HYPOT = ops.Routine(
    np.hypot, lambda: ctypes.cast(_c_hypot, ctypes.c_void_p).value, lambda y, a, b: (a / y, b / y)
)

# From two vectors of numbers between -2 and 2, an expression that holds the operation.
ROWS = {
    "input": lambda a, b: a,
    "constant": lambda a, b: a * COLUMNS[0],
    "indices": lambda a, b: ops.gather(a, INDICES),
    "fill": lambda a, b: fill(ops.part(a, 2), SIZE),
    "call": lambda a, b: ops.call(HYPOT, a, b),
    "add": lambda a, b: a + b,
    "neg": lambda a, b: -a,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / (3 + b),
    "times": lambda a, b: ops.times(a * (b > 0), b),
    "abs": lambda a, b: abs(a),
    "square": lambda a, b: ops.square(a),
    "sqrt": lambda a, b: ops.sqrt(3 + a),
    "pow": lambda a, b: (3 + a) ** b,
    "sin": lambda a, b: ops.sin(a),
    "cos": lambda a, b: ops.cos(a),
    "atan": lambda a, b: ops.atan(a),
    "atan2": ops.atan2,
    "less": lambda a, b: a < b,
    "at_most": lambda a, b: ops.floor(a) <= ops.floor(b),
    "equal": lambda a, b: ops.equal(a > 0, b > 0),
    "floor": lambda a, b: ops.floor(a),
    "round": lambda a, b: ops.round_to_even(a),
    "where": lambda a, b: ops.where(a > 0, ops.log(a), b),
    "minimum": ops.minimum,
    "maximum": ops.maximum,
    "exp": lambda a, b: ops.exp(a),
    "expm1": lambda a, b: ops.expm1(a),
    "log": lambda a, b: ops.log(3 + a),
    "log1p": lambda a, b: ops.log1p(0.4 * a),
    "softplus": lambda a, b: ops.softplus(a),
    "inv_logit": lambda a, b: ops.inv_logit(a),
    "tanh": lambda a, b: ops.tanh(a),
    "lgamma": lambda a, b: ops.lgamma(10 + 4 * a),
    "log_ndtr": lambda a, b: ops.log_ndtr(a),
    "part": lambda a, b: ops.part(a * b, 2, 7),
    "concat": lambda a, b: ops.concat([b, 3, ops.total(a), a * b]),
    "gather": lambda a, b: ops.gather(a * b, INDICES),
    "gather_tiles": lambda a, b: ops.gather_tiles(ops.concat([a * b, a]), TILES),
    "scatter_tiles": lambda a, b: ops.scatter_tiles(ops.concat([a, b, a * b, a]), TILES, 2 * SIZE),
    "scatter": lambda a, b: ops.scatter(a, INDICES // 2, 8),
    "sparse_matvec": lambda a, b: ops.sparse_matvec(
        a * b,
        constant(np.sin(np.arange(3 * len(INDICES)))),
        np.tile(INDICES // 6, 3),
        np.repeat(INDICES, 3),
        8,
    ),
    "pick": lambda a, b: ops.pick(a * b, ops.floor(2 * b + 5)),
    "total": lambda a, b: ops.total(a * b),
    "peak": lambda a, b: ops.log_sum_exp(a),
    "cumsum": lambda a, b: ops.cumsum(a),
    "matvec": lambda a, b: ops.matvec(COLUMNS, ops.part(a, 1, 3)),
    "vecmat": lambda a, b: ops.vecmat(a, COLUMNS),
    "triangular_factor": lambda a, b: ops.triangular_factor(COLUMNS) * ops.part(a, 0, 9),
}
# These serve derivatives and expansions, and are never differentiated.
ROWS_WITHOUT_GRADIENT = {
    "scatter_varying": lambda a, b: ops.scatter_varying(a, ops.floor(2 * b + 2), 5),
    "digamma": lambda a, b: ops.digamma(10 + 4 * a),
    "log_ndtr_slope": lambda a, b: ops.log_ndtr_slope(a),
    "power_of_two": lambda a, b: apply("power_of_two", ops.floor(5 * a)),
    "exponent": lambda a, b: apply("exponent", a * a),
    "mantissa": lambda a, b: apply("mantissa", a * a),
}
ALL_ROWS = ROWS | ROWS_WITHOUT_GRADIENT

POSITION = placeholder("position", 2 * SIZE)
POINTS = RNG.uniform(-2, 2, size=(3, 2 * SIZE))


def build(name, position=POSITION):
    return ALL_ROWS[name](ops.part(position, 0, SIZE), ops.part(position, SIZE, SIZE))


def test_every_operation_has_a_row_that_uses_it():
    assert set(ALL_ROWS) == set(OPERATIONS)
    for name in ALL_ROWS:
        assert any(node.op == name for node in walk([build(name)])), name


@pytest.mark.parametrize("lanes", [4, 8])
@pytest.mark.parametrize("name", ALL_ROWS)
def test_machine_code_agrees_with_numpy_and_finite_differences(name, lanes, monkeypatch):
    monkeypatch.setattr(native, "register_lanes", lambda: lanes)
    node = build(name)
    # Unequal weights show elements that are out of order.
    total = ops.total(node * constant(np.linspace(1, 2, node.size)))
    density = NativeDensity([(total, None)], POSITION, gradient=name in ROWS).bind({})
    steps = 1e-6 * np.eye(POSITION.size)
    for point in POINTS:
        value, gradient = log_density(density, point)
        np.testing.assert_allclose(value, value_of(total, {POSITION: point})[0], rtol=1e-12, atol=1e-13)
        if name in ROWS:
            above, below = (value_of(total, {POSITION: point + step}) for step in (steps, -steps))
            np.testing.assert_allclose(gradient, (above - below).ravel() / 2e-6, rtol=1e-6, atol=1e-6)
            by_numpy = value_of(gradients(total, [POSITION])[0], {POSITION: point})
            np.testing.assert_allclose(gradient, by_numpy, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("name", ALL_ROWS)
def test_windows_substitution_and_bounds_hold(name):
    node, given = build(name), {POSITION: POINTS}
    values = value_of(node, given)
    for point, expected in zip(POINTS, values, strict=True):
        np.testing.assert_allclose(value_of(node, {POSITION: point}), expected, rtol=1e-12)
    for start, stop in [(1, 3), (2, 3)] if node.size > 1 else []:
        np.testing.assert_allclose(value_of(window([node], start, stop)[0], given), values[:, start:stop])
    other = placeholder("other", POSITION.size)
    assert substitute([node], {POSITION: other})[0] is build(name, other)
    fixed = np.broadcast_to(value_of(fixed_elements(node)), values.shape)
    np.testing.assert_allclose(values[~np.isnan(fixed)], fixed[~np.isnan(fixed)])
    low, high = evident_range(node)
    assert low <= values.min() and values.max() <= high
    assert not is_evidently_whole(node) or (values % 1 == 0).all()


@pytest.mark.parametrize("name", [name for name in ROWS if isinstance(OPERATIONS[name], ops.Elementwise)])
def test_what_an_elementwise_operation_declares_of_infinities(name):
    operation = OPERATIONS[name]
    arity = next(len(node.args) for node in walk([build(name)]) if node.op == name)
    grid = np.array(list(itertools.product([0, 1, -1, 0.5, 1e3, -1e3, np.inf, -np.inf], repeat=arity))).T
    args = [placeholder("argument", grid.shape[1]) for _ in range(arity)]
    node, given = operation(*args), dict(zip(args, grid, strict=True))
    finite, finite_args = np.isfinite(value_of(node, given)), np.isfinite(grid).all(axis=0)
    assert not operation.stays_finite or finite[finite_args].all()
    assert operation.absorbs or not finite[~finite_args].any()
    for arg, slope in zip(grid, gradients(ops.total(node), args), strict=True):
        slopes = np.broadcast_to(value_of(slope, given), arg.shape)
        assert np.isfinite(slopes[finite]).all()
        assert not slopes[finite & np.isinf(arg)].any()
