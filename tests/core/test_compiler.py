"""Machine code against the NumPy evaluator, and gradients against finite differences."""

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mixwell.compiler import native, ops
from mixwell.compiler.codegen import ir, outline
from mixwell.compiler.evaluate import value_of
from mixwell.compiler.gradient import gradients
from mixwell.compiler.graph import Level, apply, constant, fill, placeholder, walk
from mixwell.compiler.native import NativeDensity
from mixwell.compiler.rewrite import window
from mixwell.compiler.strips import in_strips
from mixwell.compiler.sums import weighted_total
from mixwell.compiler.vectorise import vectorise
from mixwell.numerics.density import log_density


@pytest.fixture(autouse=True)
def _compile_afresh():
    native._programs.cache_clear()


def compiled(terms, position, weights=None, settings=None, gradient=True):
    density = NativeDensity([(terms, weights)], position, gradient).bind(settings or {})
    return lambda point: log_density(density, point)


def assert_all_agree(terms, position, point, weights=None, settings=None):
    """The plain sum by NumPy is the oracle: it takes none of the compiler's rewrites."""
    plain = ops.total(terms if weights is None else weights * terms)

    def oracle(node, at):
        return value_of(node, {position: at, **(settings or {})})

    value, gradient = compiled(terms, position, weights, settings)(point)
    np.testing.assert_allclose(value, oracle(plain, point)[0], rtol=1e-10, atol=1e-10)
    np.testing.assert_allclose(gradient, oracle(gradients(plain, [position])[0], point), rtol=1e-9, atol=1e-9)
    steps = 1e-6 * np.eye(len(point))
    differences = (oracle(plain, point + steps) - oracle(plain, point - steps)).ravel() / 2e-6
    np.testing.assert_allclose(gradient, differences, rtol=1e-5, atol=1e-6 * max(1, abs(value)))


UNARY = [
    lambda x: -x,
    abs,
    ops.square,
    ops.sin,
    ops.cos,
    ops.atan,
    ops.tanh,
    ops.softplus,
    ops.inv_logit,
    ops.log_ndtr,
    lambda x: ops.exp(ops.tanh(x)),
    lambda x: ops.expm1(ops.sin(x)),
    lambda x: ops.log(1.5 + ops.cos(x)),
    lambda x: ops.log1p(x * x),
    lambda x: ops.sqrt(1 + x * x),
    lambda x: ops.lgamma(0.1 + ops.softplus(x)),
    lambda x: ops.where(x > 0.05, ops.log(x), x),
    lambda x: ops.cumsum(x) * 0.1,
    lambda x: ops.total(x) * 0.1,
    ops.log_sum_exp,
]
BINARY = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b,
    lambda a, b: a / (2 + ops.sin(b)),
    lambda a, b: (1.5 + ops.sin(a)) ** ops.tanh(b),
    lambda a, b: ops.minimum(a, b + 0.01),
    lambda a, b: ops.maximum(a, b + 0.01),
    ops.log_add_exp,
]


def random_expression(rng, position, size, depth):
    def inner(size):
        return random_expression(rng, position, size, depth - 1)

    if depth == 0:
        leaf = rng.integers(4)
        if leaf == 0:
            return constant(rng.normal(size=size))
        if leaf == 1 and size <= position.size:
            return ops.part(position, rng.integers(position.size - size + 1), size)
        indices = rng.integers(position.size, size=size)
        return ops.gather(position, np.sort(indices) if leaf == 2 else indices)
    other = int(rng.choice([1, 2, 3, 7, 37]))
    match rng.integers(10):
        case 0 | 1 | 2:
            return fill(UNARY[rng.integers(len(UNARY))](inner(size)), size)
        case 3 | 4 | 5:
            return BINARY[rng.integers(len(BINARY))](inner(size), inner(rng.choice([1, size])))
        case 6:
            return ops.matvec([constant(rng.normal(size=size) / other) for _ in range(other)], inner(other))
        case 7:
            return ops.scatter(inner(other), rng.integers(size, size=other), size)
        case 8 if size > 1:
            cut = int(rng.integers(1, size))
            return ops.concat([inner(cut), inner(size - cut)])
    return ops.part(inner(size + other), int(rng.integers(other + 1)), size)


@settings(max_examples=80)
@given(st.integers(0, 2**32), st.sampled_from([1, 2, 5, 16, 33, 150]), st.sampled_from([4, 8]))
def test_random_expressions(seed, size, lanes):
    rng = np.random.default_rng(seed)
    position = placeholder("position", int(rng.choice([1, 3, 20])))
    terms = random_expression(rng, position, size, 4) + 0.1 * ops.total(position)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(native, "register_lanes", lambda: lanes)
        if seed % 2:  # Cut the code into functions wherever that is allowed.
            patch.setattr(outline, "MOST_UNCUT_LINES", 0)
            patch.setattr(ir, "LINES_PER_FUNCTION", 1)
        assert_all_agree(terms, position, rng.normal(size=position.size))


@settings(max_examples=40)
@given(st.integers(0, 2**32))
def test_a_window_of_rows_equals_those_rows(seed):
    rng = np.random.default_rng(seed)
    position = placeholder("position", 6)
    rows = random_expression(rng, position, 20, 3) + ops.part(position, 0)
    given = {position: rng.normal(size=(3, 6))}
    start, stop = sorted(map(int, rng.choice(21, 2, replace=False)))
    some = value_of(window([rows], start, stop)[0], given)
    np.testing.assert_allclose(some, value_of(rows, given)[:, start:stop], rtol=1e-12, atol=1e-14)


EDGES = [0, 5e-324, 1e-310, 1e-300, 1e-17, 1e-9, 0.009, 0.011, 0.33, 0.35, 0.5, 1, 2, 2.5, 7.99, 8, 9, 25]
EDGES += [36, 40, 700, 709.7, 710, 745, 746, 1e5, 1e100, 1.7e308, np.inf, np.nan]
EXACT = {
    "exp": mpmath.exp,
    "expm1": mpmath.expm1,
    "log": mpmath.log,
    "log1p": mpmath.log1p,
    "tanh": mpmath.tanh,
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "inv_logit": lambda x: 1 / (1 + mpmath.exp(-x)),
    "lgamma": mpmath.loggamma,
    "digamma": mpmath.digamma,
    "log_ndtr": lambda x: mpmath.log(mpmath.ncdf(x)) if x < 0 else mpmath.log1p(-mpmath.ncdf(-x)),
    "log_ndtr_slope": lambda x: mpmath.npdf(x) / mpmath.ncdf(x),
}


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("op", EXACT)
def test_special_functions_everywhere(op, size):
    position = placeholder("position", size)
    function = compiled(ops.part(apply(op, position), 0), position, gradient=False)
    for x in [*EDGES, *(-edge for edge in EDGES[1:]), *np.linspace(-6, 6, 50)]:
        if op in ("lgamma", "digamma") and 0 < abs(x) < 1e-305:
            continue  # SciPy overflows here.
        expected = value_of(apply(op, constant(x)))[0]
        if np.isfinite(expected) and abs(x) < 1e4:
            expected = float(EXACT[op](mpmath.mpf(x)))
        # The gamma functions cross zero, where only an absolute error can be small.
        floor = 1e-13 if op in ("lgamma", "digamma") else 1e-305
        np.testing.assert_allclose(
            function([x] * size)[0], expected, rtol=2e-13, atol=floor, err_msg=f"at {x}"
        )


def test_what_is_not_chosen_does_no_harm():
    position = placeholder("position", 3)
    roots = ops.sqrt(position)
    for terms in ops.where(position > 0, roots, 0), ops.part(roots, 0), ops.gather(roots, [0]):
        value, gradient = compiled(terms, position)([4, -1, -2])
        assert (value, list(gradient)) == (2, [0.25, 0, 0])


@pytest.mark.parametrize("size", [1, 3])
def test_an_index_that_varies_stays_in_bounds(size):
    position = placeholder("position", size)
    function = compiled(ops.pick(constant([10, 20, 30]), position), position, gradient=False)
    assert function([2] * size)[0] == 30 * size
    for index in [-1, 3, 0.5, 1e300, -1e300, np.inf, np.nan]:
        assert np.isnan(function([index] * size)[0])


@pytest.mark.parametrize("size", [1, 3, 40])
def test_whole_numbers_leave_the_gradient_right_in_the_other_coordinates(size):
    rng = np.random.default_rng(size)
    position = placeholder("position", 4 + size)
    table, index = ops.part(position, 0, 4), ops.round_to_even(ops.part(position, 4, size))
    # No valid index picks the last entry, which is NaN. The first index is out of range, and is discarded.
    means = ops.pick(ops.log(table), index) * ops.part(table, 0) + ops.lgamma(index + 1) * (index > 1)
    terms = ops.where(index < 3, ops.square(constant(rng.normal(size=size)) - means), 0)
    for first in 1.2, 7.0:
        point = np.array([0.5, 1.5, 2.5, -1, first, *rng.uniform(0, 2.4, size - 1)])
        assert_all_agree(terms, position, point)
        assert not compiled(terms, position)(point)[1][3:].any()


def regression(rng, rows, slopes):
    """With a repeated column, a column that is constant in groups, a group of one row and an empty one."""
    position = placeholder("position", 25)
    groups = np.append(rng.integers(8, size=rows - 1), 8)
    x, level = constant(rng.normal(size=rows)), constant(rng.normal(size=10)[groups])
    mean = ops.matvec([x, x, level], ops.part(position, 0, 3)) + ops.part(position, 3)
    for number, column in enumerate([1, x][:slopes]):
        mean += ops.gather(ops.part(position, 5 + 10 * number, 10), groups) * column
    scale = ops.exp(ops.part(position, 4)) * constant(rng.uniform(1, 2, rows))
    return position, -0.5 * ops.square((constant(rng.normal(size=rows)) - mean) * (1 / scale))


@pytest.mark.parametrize("slopes", [0, 1, 2])
@pytest.mark.parametrize("weighted", [False, True])
def test_sufficient_statistics_equal_the_rows(slopes, weighted):
    rng = np.random.default_rng(slopes)
    position, terms = regression(rng, 300, slopes)
    weights = placeholder("weights", 300, Level.SETTING) if weighted else None
    assert max(node.size for node in walk([weighted_total(terms, weights)]) if node.varies) <= 25
    settings = {weights: rng.poisson(1.0, 300).astype(float)} if weighted else {}
    assert_all_agree(terms, position, rng.normal(size=25), weights, settings)


def test_code_does_not_grow_with_the_rows():
    def lines(rows):
        position, terms = regression(np.random.default_rng(0), rows, 2)
        return NativeDensity([(ops.softplus(terms), None)], position, True)._emitted.ir.count("\n")

    assert lines(100_001) <= lines(10_001) == lines(1_001)


def assert_terms_agree(terms, position, point, settings):
    plain = sum(ops.total(node if weights is None else weights * node) for node, weights in terms)
    density = NativeDensity(terms, position, True)
    value, gradient = log_density(density.bind(settings), point)
    given = {position: point, **settings}
    np.testing.assert_allclose(value, value_of(plain, given)[0], rtol=1e-10)
    np.testing.assert_allclose(gradient, value_of(gradients(plain, [position])[0], given), atol=1e-8)
    return density


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.sampled_from([1, 4, 20]), st.booleans())
def test_like_terms_are_merged_and_keep_their_sum(seed, size, weighted):
    rng = np.random.default_rng(seed)
    position = placeholder("position", 80)
    weights = placeholder("weights", size, Level.SETTING) if weighted else None
    shared_vector = ops.tanh(ops.cumsum(ops.part(position, 40, size)))

    def term(k, form):
        rows = size if weighted or size == 1 else size + k % 3

        def expression(depth):
            if depth:
                if form.random() < 0.3:
                    return UNARY[form.integers(len(UNARY))](expression(depth - 1))
                return BINARY[form.integers(len(BINARY))](expression(depth - 1), expression(depth - 1))
            leaves = [ops.part(position, 0), ops.part(position, k + 1), ops.part(position, 20 + k, rows)]
            leaves += [constant(rng.normal()), constant(rng.normal(size=rows))]
            leaves += [ops.gather(position, 60 + (k + 7 * np.arange(rows)) % 18), *[shared_vector] * weighted]
            return leaves[form.integers(len(leaves))]

        return fill(expression(2) * ops.part(position, 79 - k % 2), rows), weights

    terms = [term(k, np.random.default_rng(seed)) for k in range(18)]
    assert len(vectorise(terms)) <= 3
    values = {weights: rng.poisson(1.0, size).astype(float)} if weighted else {}
    assert_terms_agree(terms, position, rng.normal(size=80), values)


def test_code_does_not_grow_with_like_statements():
    def lines(count):
        position, rng = placeholder("position", count + 1), np.random.default_rng(0)
        scale = ops.exp(ops.part(position, count))
        terms = [(ops.softplus(ops.part(position, k) + k + 1), None) for k in range(count)]
        residuals = [constant(rng.normal(size=50)) - ops.part(position, k) for k in range(count)]
        terms += [(ops.square(residual / scale), None) for residual in residuals]
        return NativeDensity(terms, position, True)._emitted.ir.count("\n")

    # A short loop uses narrower vectors, so both of these are long.
    assert lines(1024) == lines(256)


def test_statements_that_stay_apart_compile_as_short_functions():
    position, rng = placeholder("position", 300), np.random.default_rng(0)
    # Merged, these would lose their sufficient statistics, since each has a scale of its own.
    residuals = [constant(rng.normal(size=500)) - ops.part(position, k) for k in range(150)]
    terms = [(ops.square(r * ops.part(position, 150 + k)), None) for k, r in enumerate(residuals)]
    assert vectorise(terms) == terms
    functions = assert_terms_agree(terms, position, rng.normal(size=300), {})._emitted.ir.split("define ")
    assert max(map(len, functions)) < sum(map(len, functions)) / 3


def test_a_deep_graph_compiles():
    position = placeholder("position", 1)
    total = position
    for _ in range(2000):
        total = total + position
    assert compiled(total, position)([2.0])[0] == 4002
    product = constant(1)
    for _ in range(2000):
        product = product * ops.exp(position)
    assert compiled(ops.log(product), position, gradient=False)([0.001])[0] == pytest.approx(2)


def test_other_data_of_about_one_size_is_not_compiled_again():
    rng, position = np.random.default_rng(0), placeholder("position", 3)

    def functions(lengths):
        for rows in lengths:
            columns = [constant(rng.normal(size=rows)) for _ in range(3)]
            mean = ops.matvec(columns, position) + ops.gather(position, np.arange(rows) % 3) * rng.normal()
            terms = ops.softplus(mean) / rng.uniform(5, 9) - ops.log_sum_exp(mean)
            assert_all_agree(terms, position, rng.normal(size=3))
            yield NativeDensity([(terms, None)], position, gradient=True)

    assert len({each._program for each in functions([130] * 3)}) == 1
    assert len({each.bind({}).function for each in functions([129, 150, 201, 255])}) == 1


def test_a_kept_gradient_is_not_used_for_data_that_needs_other_guards():
    position = placeholder("position", 1)
    for doses in ([1.0, 2.0, 5.0], [0.0, 2.0, 5.0], [3.0, 2.0, 5.0]):
        terms = ops.exp(position * ops.log(constant(doses)))
        value, gradient = compiled(terms, position)(np.array([2.0]))
        expected = sum(dose**2 * np.log(dose) for dose in doses if dose)
        np.testing.assert_allclose([value, *gradient], [np.square(doses).sum(), expected])


GROUPINGS = {
    "balanced": lambda rng: [np.repeat(np.arange(40), 13)],
    "shuffled and unbalanced": lambda rng: [np.minimum(rng.geometric(0.1, 701) - 1, 39)],
    "few groups": lambda rng: [rng.integers(3, size=555)],
    "nested": lambda rng: [np.arange(900) // 25, np.arange(900) // 300],
    "crossed": lambda rng: [rng.integers(40, size=600), rng.integers(40, size=600)],
}


@pytest.mark.parametrize("lanes", [4, 8])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", GROUPINGS)
def test_rows_in_strips_give_the_same_sum(name, weighted, lanes, monkeypatch):
    monkeypatch.setattr(native, "register_lanes", lambda: lanes)
    rng, position = np.random.default_rng(0), placeholder("position", 82)
    groupings = GROUPINGS[name](rng)
    x, y = map(constant, rng.normal(size=(2, len(groupings[0]))))
    mean = ops.matvec([x, y], ops.part(position, 80, 2))
    mean += ops.gather(ops.part(position, 0, 40), groupings[0])
    mean += ops.gather(ops.part(position, 40, 40), groupings[-1]) * x
    terms = y * mean - ops.softplus(mean)
    weights = placeholder("weights", x.size, Level.SETTING) if weighted else None
    settings = {weights: rng.poisson(1, x.size).astype(float)} if weighted else None
    assert any(node.op == "gather_tiles" for node in walk([in_strips(weighted_total(terms, weights))]))
    assert_all_agree(terms, position, rng.normal(size=82), weights, settings)


def test_groups_of_one_row_stay_as_they_are():
    position = placeholder("position", 900)
    total = ops.total(ops.sin(ops.gather(position, np.arange(900)[::-1]) * constant(np.arange(900))))
    assert in_strips(total) is total
