"""What model text means, and how a wrong model or wrong data is refused."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from mixwell.compiler.graph import walk
from mixwell.data import from_python
from mixwell.errors import LimitError
from mixwell.frontends.text.declarations import CONSTRAINTS
from mixwell.frontends.text.expressions import evaluate_text
from mixwell.frontends.text.functions import FUNCTIONS
from mixwell.frontends.text.text_model import TextModel
from mixwell.schema.limits import Limits
from tests.core.text_models import build, compiled, log_density, named_values, placed, refused

RNG = np.random.default_rng(1)
X, W = RNG.normal(size=(4, 3)), RNG.normal(size=(2, 70))
V, B = np.array([0.5, 2.0, -1.0, 3.0]), np.array([1.0, -2.0, 0.25])
K = np.array([2, 0, 2, 1, 0])
DATA = {
    "X": X,
    "W": W,
    "v": V,
    "b": B,
    "k": K,
    "g": ["b", "a", "c", "a"],
    "n": 2,
    "a b": 7,
    "Sepal.Length": 8,
}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("-2^2", -4),
        (
            "[max(v), min(v), argmax(v), argmin(v), argmax(k), max(X), argmax(n)]",
            [3, -1, 3, 2, 0, X.max(), 0],
        ),
        ("max(v, 0) + min(1, v)", np.maximum(V, 0) + np.minimum(1, V)),
        ("min(X, axis=0) + argmax(X, axis=0)", X.min(axis=0) + X.argmax(axis=0)),
        ("max(X, axis=1) + argmin(X, axis=1)", X.max(axis=1) + X.argmin(axis=1)),
        ("argmax(W, axis=1)", W.argmax(axis=1)),
        ("atan2(v, -1) + atan(v)", np.arctan2(V, -1) + np.arctan(V)),
        ("[log10(1000), log2(8)]", [3, 3]),
        ("bspline(b, [-2, 0, 2], 1)", [[0, 0.5, 0.5], [1, 0, 0], [0, 0.875, 0.125]]),
        ("2^3**2", 512),
        ("2^-1", 0.5),
        ("8 / 4 / 2 - 1 - 1", -1),
        ("1 + 2 * 3 > 6 and not 0 or 0", 1),
        (".5 + 1. + 1e-1 + pi", 1.6 + np.pi),
        ("`a b` + data.`a b` + Sepal.Length + data.n", 24),
        ("(v != 2) + (v and 0.5)", [2, 1, 2, 2]),
        ('g == "a"', [0, 1, 0, 1]),
        ("'a' != g", [1, 0, 1, 0]),
        ('k == "2"', K == 2),
        ("X * b", X * B),
        ("X @ b", X @ B),
        ("v @ X", V @ X),
        ("v @ v", V @ V),
        ("transpose(X) @ X", X.T @ X),
        ("X @ transpose(X)", X @ X.T),
        ("W @ W[0]", W @ W[0]),
        ("W * W[1] + 1", W * W[1] + 1),
        ("v[-1] + v[n]", 2),
        ("v[::-1]", V[::-1]),
        ("v[:-n]", V[:-2]),
        ("v[1:99]", V[1:]),
        ("b[k]", B[K]),
        ("X[1]", X[1]),
        ("X[1, 2]", X[1, 2]),
        ("X[:, 1:]", X[:, 1:]),
        ("X[k, :]", X[K]),
        ("X[:, k]", X[:, K]),
        ("X[k, k]", X[K, K]),
        ("X[0, k]", X[0, K]),
        ("W[:, k]", W[:, K]),
        ("W[1, 3:9:2]", W[1, 3:9:2]),
        ("mean(X, axis=0)", X.mean(0)),
        ("sum(X, axis=-1)", X.sum(1)),
        ("sd(X, axis=1)", X.std(1, ddof=1)),
        ("sd(W, axis=0)", W.std(0, ddof=1)),
        ("sd(X)", X.std(ddof=1)),
        ("log_sum_exp(X * 1000, axis=1)", special.logsumexp(X * 1000, 1)),
        ("softmax(X)", special.softmax(X, 1)),
        ("softmax(X, axis=0)", special.softmax(X, 0)),
        ("cumsum(X, axis=1)", X.cumsum(1)),
        ("cumsum(W, axis=1)", W.cumsum(1)),
        ("columns(1, v, X)", np.column_stack([np.ones(4), V, X])),
        ("[[1, 2, 3], b]", [[1, 2, 3], B]),
        ("concat(0, b)", [0, *B]),
        ("diag_pre_multiply(v, X)", np.diag(V) @ X),
        ("where(v > 0, log(v), 0)", [np.log(0.5), np.log(2), 0, np.log(3)]),
        ("logit(inv_logit(v)) + Phi(v)", V + special.ndtr(V)),
        ("normal_lpdf(X, b, scale=2)", stats.norm.logpdf(X, B, 2)),
        ("poisson_lpmf(v, 2)", stats.poisson.logpmf(V, 2)),
        ("categorical_lpdf([0, 2, 1, 1], softmax(X))", special.log_softmax(X, 1)[range(4), [0, 2, 1, 1]]),
    ],
)
def test_expressions_mean_what_numpy_means(expression, expected):
    value = evaluate_text(expression, from_python(DATA), Limits())
    np.testing.assert_allclose(value, np.asarray(expected, float), rtol=1e-12, strict=True)


def test_text_as_people_save_it_gives_the_same_model():
    clean = build("param m ~ normal(0, 2)\nâge ~ normal(m, 1)", {"âge": [1, 2]})
    saved = "\ufeff# Née; (\r\nparam\u00a0m ~ normal(0,\r\n\t2,) ;;\r\n\r\na\u0302ge ~ normal(m, 1)  # end"
    assert log_density(build(saved, {"âge": [1, 2]}), [0.3]) == log_density(clean, [0.3])


def test_keywords_are_also_names_and_a_definition_hides_a_column():
    data = {"target": [1.0, 2], "report": [3.0, 5], "param": 2, "m": "unused", "ragged": [[1], []]}
    model = build("param m\nparam = param * 2\nreport report = report + param\ntarget ~ normal(m, 1)", data)
    assert named_values(model, [0.5])["report"].tolist() == [7, 9]
    assert list(model.observed) == ["target"]
    assert sorted(model.checked.column_axes) == ["param", "report", "target"]


def test_labels_name_the_elements_and_index_them():
    data = {"g": ["b", "a", "c", "a"], "h": ["c", "c", "a", "b"], "id": [308, 12, 308, 12]}
    model = build(
        """param u[g, 2]; param s[id]; param c[contrast(g)]; both = interaction(g, id); param i[both]
        report first = 2 * u[:, 0]; report away = u[h, 1]; report one = u["b", 0] + s[308]
        report coded = c[g]; report cell = i[both]""",
        data,
    )
    names = {variable.name: variable.element_names() for variable in model.variables}
    assert names["u"][:3] == ["u[a,0]", "u[a,1]", "u[b,0]"]
    assert names["s"] == ["s[12]", "s[308]"]
    assert names["c"] == ["c[b]", "c[c]"]
    assert names["i"] == ["i[a:12]", "i[b:308]", "i[c:308]"]
    assert names["first"] == ["first[a]", "first[b]", "first[c]"]
    values = named_values(model, placed(model, u=[[1, 2], [3, 4], [5, 6]], s=[10, 20], c=[7, 8], i=[1, 2, 3]))
    assert values["away"].tolist() == [6, 6, 2, 4]
    assert values["one"] == 23
    assert values["coded"].tolist() == [7, 0, 8, 0]
    assert values["cell"].tolist() == [2, 1, 3, 1]


@pytest.mark.parametrize(
    ("text", "line", "column", "words"),
    [
        ("", 1, 1, "no parameters"),
        ("param m\nv ~ normal(m, 1", 2, 11, "not closed"),
        ("param m ~ normal(0, 1\nparam s", 1, 17, "not closed"),
        ("param m\nx = m +\n 1", 2, 8, "only inside brackets"),
        ("param m\ntarget += normal_lpdf(v | m, 1)", 2, 25, "commas"),
        ("param m\nx = 0 < m < 1", 2, 11, "`and`"),
        ("param m\nx = m − 1", 2, 7, "hyphen"),
        ("data { int N; }", 1, 6, "Stan"),
        ("param mean_v\nv ~ normal(meanv, 1)", 2, 12, "Did you mean `mean_v`"),
        ("v ~ normal(m, 1)\nparam m", 1, 12, "before its definition in line 2"),
        ("mu ~ normal(0, 1)", 1, 1, "`param`"),
        ("param m\nm = 2", 2, 1, "already defined"),
        ("param m ~ Normal(0, 1)", 1, 11, "Did you mean `normal`"),
        ("param m ~ normal(0)", 1, 11, "normal(location, scale)"),
        ("param m ~ normal(0, -1)", 1, 21, "must be positive"),
        ("param m ~ normal(v, 1)", 1, 11, "do not fit"),
        ("param m: postive", 1, 10, "Did you mean `positive`"),
        ("param m: interval(2, 1)", 1, 7, "No value"),
        ("param m: upper(0) ~ gamma(1, 1)", 1, 21, "No value"),
        ("param m: simplex", 1, 7, "dimension"),
        ("param m[0]", 1, 9, "at least 1"),
        ("param m[2.5]", 1, 9, "whole"),
        ("param a; param m[a]", 1, 18, "does not depend on parameters"),
        ("param a; param m: lower(a) ~ bernoulli(0.5)", 1, 30, "cannot be computed"),
        ("param a[2]; param m[2]: ordered ~ normal(a, 1)", 1, 35, "cannot be computed"),
        ("param m\nx = exp(m, m)", 2, 5, "1 argument"),
        ("param m\nx = normal(m, 1)", 2, 5, "normal_lpdf"),
        ("param m\nx = __import__(m)", 2, 5, "no function"),
        ("param m\nx = X[:, :1] + v", 2, 14, "(4, 1) and (4,)"),
        ("param m\nX[:, :1] ~ normal(m * v, 1)", 2, 1, "(4, 1) and (4,)"),
        ("param m\nx = v[:1] * v", 2, 11, "(1,) and (4,)"),
        ("param m\nx = X @ v", 2, 7, "(4, 3) and (4,)"),
        ("param m\nx = v[4]", 2, 7, "from 0 to 3"),
        ("param m\nx = v[n - 3]", 2, 9, "from 0 to 3"),
        ("param m\nx = v[2:2]", 2, 8, "none"),
        ('param m\nx = g == "A"', 2, 7, "Did you mean `a`"),
        ("param p[k]; param q[g]\nx = p + q", 2, 7, "labels"),
        ("param m\nv ~ mixture([0.5, 0.6], normal(m, 1), normal(0, 1))", 2, 13, "sum to 1"),
        ("param m\ntarget += m * log(-1)", 2, 13, "not a number"),
    ],
)
def test_a_wrong_model_is_refused_with_its_place(text, line, column, words):
    problem = refused(text, DATA)
    assert (problem.pointer, problem.line, problem.column) == ("/model", line, column)
    assert words in problem.detail


@pytest.mark.parametrize(
    ("statement", "y", "row", "words"),
    [
        ("x = a[y]", [1, 2, 3], 2, "from 0 to 2"),
        ("x = a[y]", [0, -1, 2], 1, "from 0 to 2"),
        ("x = a[y]", [0, 1.5, 2], 1, "from 0 to 2"),
        ("y ~ poisson_log(a[0])", [1, 2.7], 1, "whole number"),
        ("y ~ poisson_log(a[0])", [-1], 0, "0 or more"),
        ("y ~ bernoulli_logit(a[0])", [1, 2], 1, "0 or 1"),
        ("y ~ binomial_logit([3, 3], a[0])", [3, 4], 1, "trials"),
        ("y ~ categorical_logit(a)", [1, 2, 3], 2, "categories"),
        ("a ~ normal(0, y)", [1, 0, 1], 1, "positive"),
        ("log(y) ~ normal(a[0], 1)", [1, 0], 1, "finite"),
        ("target += a * log(y)", [1, 2, -1], 2, "not a number"),
        ("target += columns(1, 1, sqrt(y)) @ a", [1, -2, 1], 1, "not a number"),
        ("y ~ normal(a[0], 1)", [1, None], 1, "lacks a value"),
        ("y ~ normal(a[0], 1)", [1, "NA"], 1, "lacks a value"),
        ("y ~ normal(a[0], 1)", [1, float("inf")], 1, "not finite"),
        ("y ~ normal(a[0], 1)", ["low", "high"], 0, "holds text"),
        ("y ~ normal(a[0], 1)", [], None, "empty"),
    ],
)
def test_wrong_data_is_refused_with_its_row(statement, y, row, words):
    problem = refused(f"param a[3]\n{statement}", {"y": y})
    assert (problem.pointer, problem.column, problem.row) == ("/data/y", "y", row)
    assert words in problem.detail


def test_counts_may_be_written_as_floats_or_truths():
    model = build("param r\ny ~ poisson_log(r)\nz ~ bernoulli_logit(r)", {"y": [2.0], "z": [True, False]})
    assert log_density(model, [0]) == pytest.approx(stats.poisson.logpmf(2, 1) + 2 * np.log(0.5))


def test_where_discards_what_is_undefined_on_the_other_side():
    model = build("param a\ntarget += where(y > 0, a * log(y), lognormal_lpdf(-y, a, 1))", {"y": [3.0, -2.0]})
    value, slope = compiled(model, [0.5])
    assert value == pytest.approx(0.5 * np.log(3) + stats.lognorm.logpdf(2, 1, scale=np.exp(0.5)))
    assert slope == pytest.approx([np.log(3) + np.log(2) - 0.5])


def test_labels_in_sorted_order_never_pass_for_rows():
    text = "param theta[school]\ny ~ normal(theta, 1)"
    assert "theta[school]" in refused(text, {"school": ["b", "a"], "y": [1, 2]}).detail
    assert build(text, {"school": ["a", "b"], "y": [1, 2]}).dimension == 2


@pytest.mark.parametrize(
    ("statements", "has_steps", "has_gradient"),
    [
        ("v ~ normal(m * (v > 0), abs(m))", False, True),
        ("report positive = m > 0", False, True),
        ("param u ~ uniform(m, m + 1)", False, True),
        ("v ~ normal(v > m, 1)", True, True),
        ("step = floor(m); target += step", True, True),
        ("v ~ uniform(-5, m)", True, True),
        ("v ~ mixture([0.5, 0.5], normal(0, 1), uniform(-5, m))", True, True),
        ("target += v[round(m)]", True, True),
        ("param count ~ poisson(3)", True, False),
    ],
)
def test_jumps_are_found_where_they_reach_the_density(statements, has_steps, has_gradient):
    model = build(f"param m; {statements}", DATA)
    assert (model.has_steps, model.has_gradient) == (has_steps, has_gradient)


def test_the_graph_does_not_grow_with_the_rows():
    text = """param B[3, 2]; param u[g, 2]; param s[2]: positive
    report score = transpose(X) @ y
    target += sum(transpose(B)[:, k] * transpose(X[:, :2])) + sum(X[k, :] @ B)
    y ~ normal(sum((X @ B + u[g, :]) * s, axis=1) + X[k, k], 1)"""

    def nodes(rows):
        k = np.arange(rows) % 3
        model = build(text, {"X": RNG.normal(size=(rows, 3)), "y": RNG.normal(size=rows), "k": k, "g": k})
        return len(walk(node for term in model.space.terms for node in term.nodes))

    assert nodes(100) == nodes(3000)


@pytest.mark.parametrize(
    ("statements", "line", "words"),
    [
        ("y ~ uniform(0, inv_logit(a))", 2, "-inf in row 2"),
        ("target += log(a)\ny ~ uniform(0, inv_logit(a))", 3, "-inf in row 2"),
        (
            "target += log(a)\ny ~ normal(log((1 + a^2) * 10^(-45 * y)), 1)",
            3,
            "gradient is not finite in row 2",
        ),
    ],
)
def test_what_fails_everywhere_is_blamed_before_what_fails_somewhere(statements, line, words):
    model = build(f"param a\n{statements}", {"y": [0.9, 0.5, 7.0]})
    for seed in range(20):
        problem = model.explain(np.random.default_rng(seed).normal(0, 5, (40, 1)), model.first_centring)
        assert problem.line == line and words in problem.detail


def test_an_undefined_density_is_explained_by_statement_and_row():
    data = {"x": [1.0, None, 2.0, -1.0], "y": [1, 1, 1, 1]}
    model = build("param a ~ normal(0, 1)\ny ~ poisson(a * x)", data, missing="drop")
    problem = model.explain(np.array([[1.0]]), model.first_centring)
    assert (problem.line, problem.row) == (2, 3)
    model = build("param a\ny ~ normal(log(a * 10^(315 * minimum(x, 0))), 1)", data, missing="drop")
    problem = model.explain(np.array([[1.0]]), model.first_centring)
    assert (problem.line, problem.row) == (2, 3)
    assert "gradient" in problem.detail


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("#" * 200_001, "max_model_characters"),
        ("param a; x = " + "(" * 5000 + "a" + ")" * 5000, "max_model_nesting"),
        ("param a[100001]", "max_parameters"),
        ("param a[1e300, 1e300]", "max_parameters"),
        ("param a[1, 60000]", "max_model_operations"),
        ("param a[300]; A = columns(a) @ transpose(columns(a)); B = A @ A", "max_model_operations"),
        ("param a[50000]; param b[5000]; x = columns(a) @ transpose(columns(b))", "max_array_elements"),
        (
            "param x0\n" + "".join(f"x{i + 1} = concat(x{i}, x{i})\n" for i in range(40)),
            "max_model_operations",
        ),
    ],
    ids=range(8),
)
def test_a_model_past_a_limit_is_refused_by_its_name(text, limit):
    with pytest.raises(LimitError, match=limit):
        build(text)


def test_long_expressions_do_not_recurse():
    model = build("param a\ntarget += " + " + ".join(f"{i} * a" for i in range(5000)))
    assert log_density(model, [2.0]) == 5000 * 4999
    assert log_density(build("param a\ntarget += " + "-" * 3001 + "a" + "^1" * 3000), [2.0]) == -2
    chain = "param x0\n" + "".join(f"x{i + 1} = x{i} + 1\n" for i in range(3000)) + "target += x3000"
    assert log_density(build(chain), [2.0]) == 3002


@pytest.mark.cases
def test_every_reference_case_builds_and_names_its_reference(cases):
    for path in sorted(cases.glob("*/model.txt")):
        data = from_python(json.loads(path.with_name("data.json").read_text()))
        names = {name for v in TextModel(path.read_text(), data).variables for name in v.element_names()}
        assert json.loads(path.with_name("reference.json").read_text()).keys() <= names, path


def test_the_manual_names_every_function_and_constraint_and_its_models_build():
    manual = (Path(__file__).parents[2] / "docs" / "language.md").read_text()
    assert [name for name in (*FUNCTIONS, *CONSTRAINTS) if f"`{name}`" not in manual] == []
    data = {"site": ["north", "south", "north"], "dose": [1, 2, 3], "response": [0.1, 0.5, 0.2]}
    assert [build(text, data).dimension for text in re.findall(r"```text\n(.*?)```", manual, re.DOTALL)] == [
        6,
        7,
    ]
