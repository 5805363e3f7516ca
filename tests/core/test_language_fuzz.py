"""Any text is either refused cleanly, or gives a model that works."""

import contextlib
import random
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mixwell.data import from_python
from mixwell.distributions import DISTRIBUTIONS
from mixwell.errors import InputError
from mixwell.frontends.text.declarations import CONSTRAINTS
from mixwell.frontends.text.functions import BINARY, FUNCTIONS
from mixwell.frontends.text.text_model import TextModel
from tests.core.text_models import compiled, log_density

COLUMNS = {
    "x": [0.5, -1.0, 2.0, 0.25],
    "y": [1, 0, 1, 1],
    "k": [0, 1, 1, 0],
    "g": ["a", "b", "a", "c"],
    "X": [[1, 0.5], [2, -1], [3, 0.1], [4, 2]],
    "gap": [1, None, 2, 3],
    "w": [0.4, 0.6],
    "one": [1],
    "n": 2,
}
DATA = from_python(COLUMNS)
NEW_ROWS = from_python({"x": [1, 2], "y": [0, 1], "k": [1, 2], "g": ["a", "z"], "X": [[1, 2], [3, 4]]})
SEEDS = [
    "param m; param s: positive ~ cauchy(0, 1); param a[g] ~ normal(m, s); x ~ normal(a[g] + m * gap, s)",
    "param b[n] ~ normal(0, 1); c = X - mean(X, axis=0); report r = sum(b); y ~ bernoulli_logit(c @ b)",
    "param p[2] ~ dirichlet(w); param o[2]: ordered; x ~ mixture(p, normal(o[0], 1), cauchy(o[1], 2))",
    "param s[2]: positive; param L[2, 2] ~ lkj_corr_cholesky(2); F = diag_pre_multiply(s, L)\n"
    "param u[g, 2] ~ multi_normal_cholesky(w, F); x ~ normal(u[g, 0] + u[g, 1] * k, 1)",
    "param j: integer(0, 1); param a: lower(j) ~ normal(j, 1); target += X[:, j] * a + w[j]",
    'param c[contrast(g)]; param t[2]: ordered; y ~ ordered_logistic(c[g] + (g == "a"), t)',
    "param a: interval(0, 3); param i[interaction(g, k)] ~ normal(0, a)\n"
    "x ~ censored(normal(i[interaction(g, k)], a), left=k)",
    "param B[2, 2]; k ~ categorical_logit(X @ B); report r = softmax(X[1:3, :] @ B, axis=1)",
]
TOKEN = re.compile(r'"\w*"|[\w.]+|\+=|==|\S|\n')
LEAVES = [
    *COLUMNS,
    "0",
    "1",
    "2",
    "-1",
    "0.5",
    "inf",
    "1e300",
    '"a"',
    "[1, 2]",
    "X[0]",
    "transpose(X)",
    "x[1:]",
]


def expression(rng, names, depth):
    def inner():
        return expression(rng, names, depth - 1)

    match rng.randrange(7) if depth else 0:
        case 0 | 1:
            return rng.choice(rng.choice([LEAVES, names]))
        case 2 | 3:
            return f"({inner()} {rng.choice(list(BINARY))} {inner()})"
        case 4:
            items = [
                rng.choice([":", "0", "k", "g", "::-1", ":1", inner()]) for _ in range(rng.randint(1, 2))
            ]
            return f"{inner()}[{', '.join(items)}]"
        case 5:
            name, distribution = rng.choice(list(DISTRIBUTIONS.items()))
            return f"{name}_lpdf({', '.join(inner() for _ in range(len(distribution.arguments) + 1))})"
    name, function = rng.choice(list(FUNCTIONS.items()))
    axis = rng.choice(["", ", axis=0", ", axis=1"]) if function.takes_axis else ""
    return f"{name}({', '.join(inner() for _ in range(function.arity or 2))}{axis})"


def mutant(rng):
    """A sound model with a few tokens changed, mostly for others of their kind."""
    text = rng.choice(SEEDS)
    tokens, names = TOKEN.findall(text), re.findall(r"param (\w+)", text)
    for _ in range(rng.randint(1, 2)):
        at = rng.randrange(len(tokens))
        kind = next(
            (kind for kind in (DISTRIBUTIONS, CONSTRAINTS, BINARY, FUNCTIONS) if tokens[at] in kind), None
        )
        if rng.random() < 0.1:
            tokens[at] = rng.choice(["", rng.choice(tokens)])
        elif kind:
            tokens[at] = rng.choice(list(kind))
        else:
            values = [
                i for i, token in enumerate(tokens) if token in (*LEAVES, *names) and tokens[i - 1] != "param"
            ]
            tokens[rng.choice(values)] = expression(rng, names, rng.randint(0, 2))
    return " ".join(tokens)


def accepted(text):
    try:
        return TextModel(text, DATA, missing="drop")
    except InputError as error:
        assert all(problem.detail and problem.pointer for problem in error.problems)
        error.problems[0].model_dump_json()
        return None


def exercise(model):
    rng, centring = np.random.default_rng(0), model.first_centring
    position = rng.normal(size=model.dimension) * 0.3
    assert model.prior_positions(rng, 3).shape == (3, model.dimension)
    values = model.values(np.tile(position, (3, 1)), centring, 0, 0)
    assert values.shape == (3, sum(variable.size for variable in model.variables))
    assert model.explain(position[None], centring).detail
    with contextlib.suppress(InputError):
        pointwise = model.pointwise()
        assert pointwise.log_likelihood(values, 0, pointwise.rows).shape == (3, pointwise.rows)
    for data in (None, NEW_ROWS):
        with contextlib.suppress(InputError):
            predictor = model.predictor(values, data, rng)
            assert all(part.shape == (3, predictor.rows) for part in predictor.draw(0, predictor.rows, rng))
    for by in (None, "g"):
        try:
            resampler = model.resampler(by)
        except InputError:
            continue
        assert set(resampler.variables) <= set(resampler.bag(rng, 4).variables)
    return position


def check_compiled(model, position):
    value, expected = compiled(model, position, gradient=model.has_gradient)[0], log_density(model, position)
    assert (
        value == pytest.approx(expected, rel=1e-8, abs=1e-8)
        if np.isfinite(expected)
        else not np.isfinite(value)
    )


@pytest.mark.parametrize("seed", range(4))
def test_mutated_models_are_refused_or_work(seed):
    rng = random.Random(seed)
    models = [(text, model) for text in (mutant(rng) for _ in range(250)) if (model := accepted(text))]
    assert 25 < len(models) < 200
    for number, (text, model) in enumerate(models):
        print(text)
        position = exercise(model)
        if number % 8 == 0:
            check_compiled(model, position)


@settings(max_examples=200)
@given(
    st.text() | st.lists(st.sampled_from(TOKEN.findall(" ".join(SEEDS)) + list("`'\"\\#\r"))).map(" ".join)
)
def test_arbitrary_text_is_refused_cleanly(text):
    accepted(text)
    accepted(f"param a\n{text}")
