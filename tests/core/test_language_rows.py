"""The features that depend on rows: dropping, LOO, prediction and bagging."""

import numpy as np
import pytest
from scipy import stats

from mixwell.data import from_python
from mixwell.errors import InputError
from mixwell.frontends.text.functions import FUNCTIONS, Function
from mixwell.model.checked import Binding, Role
from mixwell.model.tensors.axes import TensorAxis
from mixwell.model.tensors.indexing import Selection, select
from mixwell.model.tensors.tensor import elementwise
from tests.core.text_models import build, compiled, log_density, named_values, placed, refused, row_of_values

RNG = np.random.default_rng(7)
TABLE = {
    "x": RNG.normal(size=12),
    "y": RNG.normal(size=12),
    "g": list("aaaabbbbcccc"),
    "class": list("ppqqrrssttuu"),
    "item": list("vwvwvwvwvwvw"),
    "k": [0, 1, 2] * 4,
    "late": [0, 0, 1] * 4,
    "u": [0.1, 0.2, 0.3],
    "z": [1.0, 2.0],
}
LINE = "param a; param b\ny ~ normal(a + b * (x - mean(x)), 1)"
GROUPS = "param mu; param tau: positive; param a[g] ~ normal(mu, tau)\ny ~ normal(a[g], 1)"


def predict(model, values, data, draws=1):
    rng = np.random.default_rng(8)
    predictor = model.predictor(np.tile(values, (draws, 1)), data if data is None else from_python(data), rng)
    return predictor.draw(0, predictor.rows, rng)


def gappy():
    data = {"x": list(range(10)), "y": list(range(10, 20)), "g": list("abababacab"), "unused": [1] * 10}
    for name, row in {"x": 2, "y": 5, "g": 7, "unused": 9}.items():
        data[name][row] = None
    return data


def test_gaps_are_refused_by_default_and_dropped_in_whole_rows_on_request():
    text = "param a[g]; report centre = mean(x)\ny ~ normal(a[g] + x, 1)"
    with pytest.raises(InputError) as caught:
        build(text, gappy())
    assert {(problem.column, problem.row) for problem in caught.value.problems} == {
        ("x", 2),
        ("y", 5),
        ("g", 7),
    }
    model = build(text, gappy(), missing="drop")
    assert model.dropped_rows == [2, 5, 7]
    assert model.observed["y"].tolist() == [10, 11, 13, 14, 16, 18, 19]
    assert model.variables[0].axes[0].labels == ("a", "b")
    assert named_values(model, [0, 0])["centre"] == pytest.approx(31 / 7)
    assert log_density(model, [10, 10]) == pytest.approx(7 * stats.norm.logpdf(0))


def test_after_dropping_errors_still_name_the_users_row_and_dropped_rows_are_not_checked():
    text = "param a\ny ~ poisson_log(a * x)"
    assert refused(text, {"x": [None, 1, 1], "y": [1, 1, -1]}, missing="drop").row == 2
    assert build(text, {"x": [None, 1, 1], "y": [-1, 1, 1]}, missing="drop").dropped_rows == [0]


def test_a_vector_that_only_happens_to_be_as_long_as_the_rows_is_kept_whole():
    data = {"y": [1, None, 3], "k": [2, 1, 0], "m": [5, 6, 7]}
    model = build("param a[3] ~ normal(m, 1)\ny ~ normal(a[k], 1)", data, missing="drop")
    assert log_density(model, [5, 6, 7]) == pytest.approx(stats.norm.logpdf([0, 0, 0, 6, 2]).sum())


@pytest.mark.parametrize(
    ("text", "data", "words"),
    [
        ("param a; y ~ normal(a, 1)", {"y": [None, None]}, "Every row"),
        ("param a; y ~ normal(a, s)", {"y": [1, 2], "s": None}, "no value"),
        ("param a; y ~ normal(a * u[k], 1)", {"y": [1, 2, 3], "k": [0, 1, 1], "u": [1, None]}, "cannot mend"),
        ("param a[2]; y ~ normal(a, 1)", {"y": [1, None]}, "an element for each row"),
    ],
)
def test_dropping_is_refused_where_it_cannot_help(text, data, words):
    assert words in refused(text, data, missing="drop").detail


@pytest.mark.parametrize(
    ("statements", "words"),
    [
        ("y ~ normal(a, 1); z ~ normal(a, 1)", "different lengths"),
        ("y ~ normal(a, 1); target += a * x", "`target +=` uses the rows of `x`"),
        ("y ~ normal(a, 1); target += a * sum(x)", "`target +=` uses the rows of `x`"),
        ("y ~ normal(a, 1); x - a ~ normal(0, 1)", "uses the rows of `x`"),
        ("target += normal_lpdf(y, a, 1)", "no observation"),
        ("y[1:] ~ normal(a * y[:-1], 1)", "other rows"),
        ("y ~ normal(a * cumsum(x), 1)", "other rows"),
        ("y ~ normal(a * y[k], 1)", "other rows"),
        ("y ~ normal(a * x + x[::-1], 1)", "other rows"),
        ("y ~ normal(a, sd(y - a * x))", "outcomes of all the others"),
    ],
)
def test_every_row_feature_refuses_rows_that_do_not_stand_alone(statements, words):
    text = f"param a\n{statements}"
    model = build(text, TABLE)
    with_gap = TABLE | {"y": [None, *TABLE["y"][1:]]}
    for feature in (
        model.pointwise,
        lambda: model.resampler(None),
        lambda: predict(model, [0.0], None),
        lambda: build(text, with_gap, missing="drop"),
    ):
        with pytest.raises(InputError) as caught:
            feature()
        assert words in str(caught.value)


@pytest.mark.parametrize("keeps_axis", [True, False])
def test_a_new_function_couples_every_axis_unless_it_says_otherwise(monkeypatch, keeps_axis):
    def reverse(x):
        axes = x.axes if keeps_axis else (TensorAxis(x.shape[0]),)
        return select(x, Selection(range(x.shape[0])[::-1], axes))

    monkeypatch.setitem(FUNCTIONS, "reverse", Function(reverse))
    test_every_row_feature_refuses_rows_that_do_not_stand_alone("y ~ normal(a * reverse(x), 1)", "other rows")


def test_a_new_function_ties_groups_unless_it_says_otherwise(monkeypatch):
    text = "param s: positive; param a[g] ~ normal(0, s); y ~ normal(double(a)[g], 1)"

    def double(x):
        return elementwise(lambda node: 2 * node, x)

    features = [
        lambda model: model.resampler("g").units,
        lambda model: predict(model, [1.0, 1, 2, 3], {"g": ["b", "new"]})[1][0, 0],
    ]
    monkeypatch.setitem(FUNCTIONS, "double", Function(double))
    for feature in features:
        with pytest.raises(InputError, match="depend on each other"):
            feature(build(text, TABLE))
    monkeypatch.setitem(FUNCTIONS, "double", Function(double, couples=lambda x: ()))
    assert [feature(build(text, TABLE)) for feature in features] == [3, 4]


def test_binding_other_data_leaves_the_model_as_it_was():
    model = build(GROUPS, TABLE)
    before = log_density(model, np.ones(5))
    other = model.checked.bind(Binding(from_python({"g": ["p", "q"], "y": [1, 2]})))
    assert other.variables[-1].axes[0].labels == ("p", "q")
    assert model.checked.variables[-1].axes[0].labels == ("a", "b", "c")
    assert (log_density(model, np.ones(5)), model.pointwise().rows) == (before, 12)


def test_the_prior_with_its_jacobian_is_kept_apart_from_the_likelihood():
    model = build("param s ~ exponential(1); param n ~ poisson(2); y ~ normal(n, s); target += -s", TABLE)
    assert [site.is_whole for site in model.checked.sites] == [False, True]
    sums = dict.fromkeys(Role, 0)
    for term in model.space.terms:
        sums[term.role] += sum(map(np.sum, model.space.evaluate(term.nodes, np.array([0.5, 1]), np.zeros(0))))
    s = np.exp(0.5)
    assert sums == pytest.approx(
        {
            Role.PRIOR: stats.expon.logpdf(s) + 0.5 + stats.poisson.logpmf(1, 2),
            Role.LIKELIHOOD: stats.norm.logpdf(TABLE["y"], 1, s).sum(),
            Role.POTENTIAL: -s,
        }
    )


def test_a_report_or_a_table_of_groups_does_not_tie_rows():
    text = "param a; report running = cumsum(x) * a; y ~ normal(a * u[k] + x, 1); target += -abs(a)"
    assert build(text, TABLE).pointwise().rows == 12


def test_pointwise_adds_observations_that_share_rows_and_counts_censored_ones():
    model = build("param a\ny ~ censored(normal(a, 1), right=late)\nx ~ normal(a * k, 2)", TABLE)
    a, y = np.array([[0.3], [-1.0]]), TABLE["y"]
    expected = np.where(TABLE["late"], stats.norm.logsf(y, a), stats.norm.logpdf(y, a))
    expected += stats.norm.logpdf(TABLE["x"], a * TABLE["k"], 2)
    for start, stop in [(0, 12), (3, 8), (11, 12)]:
        assert model.pointwise().log_likelihood(a, start, stop) == pytest.approx(expected[:, start:stop])


def test_the_fingerprint_follows_the_outcome_alone():
    def fingerprint(text):
        return build(text, TABLE).pointwise().fingerprint

    assert fingerprint(LINE) == fingerprint(GROUPS) != fingerprint("param a; exp(y) ~ normal(a, 1)")


def test_prediction_keeps_training_reductions_and_needs_no_outcome():
    model = build(
        "param b; report spread = sd(y); s = (x - mean(x)) / sd(x); y ~ normal(b * s + mean(b * x), 0.1)",
        TABLE,
    )
    x = TABLE["x"]
    for new in ([5.0], [5.0, 7.0], 5.0):
        outcomes, expected = predict(model, [2.0, 1.0], {"x": new}, draws=400)
        assert expected[0] == pytest.approx(
            2 * (np.atleast_1d(new) - x.mean()) / x.std(ddof=1) + 2 * x.mean()
        )
        assert (outcomes - expected).std() == pytest.approx(0.1, rel=0.15)


def test_prediction_of_training_rows_goes_block_by_block():
    model = build("param B[2, 3]; k ~ categorical_logit(columns(1, x) @ B)", TABLE)
    values = RNG.normal(size=(5, 6))
    predictor = model.predictor(values, None, RNG)
    assert (predictor.outcome, predictor.observed.tolist()) == ("k", TABLE["k"])
    logits = np.column_stack([np.ones(12), TABLE["x"]]) @ values.reshape(5, 2, 3)
    expected = np.exp(logits) @ np.arange(3) / np.exp(logits).sum(axis=-1)
    assert predictor.draw(4, 9, RNG)[1] == pytest.approx(expected[:, 4:9])


def test_a_model_without_predictors_predicts_as_many_rows_as_it_is_sent():
    model = build("param a; y ~ censored(normal(a, 1), right=late)", TABLE)
    assert predict(model, [3.0], {"id": [1, 2, 3]})[1].tolist() == [[3, 3, 3]]
    assert model.predictor(np.zeros((1, 1)), None, RNG).censoring.tolist() == TABLE["late"]


@pytest.mark.parametrize(
    ("text", "init"),
    [
        (GROUPS, {"mu": 10, "tau": 2, "a": [1, 2, 3]}),
        (
            "param tau: positive; param z[g] ~ normal(0, 1); report a = 10 + tau * z; y ~ normal(a[g], 1)",
            {"tau": 2, "z": [-4.5, -4, -3.5]},
        ),
        (
            """param s[2]: positive; param L[2, 2] ~ lkj_corr_cholesky(2)
            param u[g, 2] ~ multi_normal_cholesky([0, 10], diag_pre_multiply(s, L))
            y ~ normal(u[g, 1], 1)""",
            {"s": [1, 2], "L": [[1, 0], [0.6, 0.8]], "u": [[0, 1], [0, 2], [0, 3]]},
        ),
        (
            "param s: positive; param m[g] ~ normal(10, s); param a[g] ~ normal(m, s); y ~ normal(a[g], 1)",
            {"s": 2**0.5, "a": [1, 2, 3]},
        ),
    ],
)
def test_an_unseen_group_gets_one_population_draw_shared_by_its_rows(text, init):
    model = build(text, TABLE)
    values = row_of_values(model, placed(model, **init))
    known, new, again, other = predict(model, values, {"g": ["b", "New", "New", "z"]}, draws=2000)[1].T
    assert known == pytest.approx(2)
    assert (new == again).all()
    assert stats.kstest(new, stats.norm(10, 2).cdf).pvalue > 1e-3
    assert abs(np.corrcoef(new, other)[0, 1]) < 0.1


@pytest.mark.parametrize(
    ("text", "new", "words"),
    [
        ("param a[g] ~ normal(0, 9); y ~ normal(a[g], 1)", {"g": ["a", "z"]}, "row 1 of `g`"),
        ("param a[contrast(g)]; y ~ normal(a[g], 1)", {"g": ["a", "z"]}, "row 1 of `g`"),
        ('param a; y ~ normal(a * (g == "b"), 1)', {"g": ["c", "z"]}, "row 1 of `g`"),
        (
            "param s: positive; param a[g] ~ normal(0, 1); y ~ normal(s / exp(a[g]), 1)",
            {"g": ["z"]},
            "fixed effect",
        ),
        (
            "param s: positive; param a[g] ~ normal(u, s); y ~ normal(a[g], 1)",
            {"g": ["z"]},
            "`u` has a value",
        ),
        (
            "param s: positive; param a[g] ~ normal(0, s); y ~ normal(cumsum(a)[g], 1)",
            {"g": ["z"]},
            "each other",
        ),
        ("param a[12]; y ~ normal(a + x, 1)", {"x": [1]}, "an element for each row"),
        ("param a; y ~ normal(a * x, k + 1)", {"x": [1, 2], "k": [1]}, "2 new rows"),
        ("param a; y ~ normal(a * x, k + 1)", {"x": [1, 2], "k": [1, -1]}, "row 1 of `k`"),
        ("param a; y ~ normal(a * x, z[0])", {"x": [1], "z": [3, 4]}, "keeps its training value"),
        ("param a; y ~ normal(a, 1); x ~ normal(a, 1)", {"k": [1]}, "several outcomes"),
        (LINE, {"X": [1]}, "Did you mean `X`"),
        (LINE, {"x": [1, None]}, "lacks a value in row 1"),
        (LINE, {"x": []}, "no rows"),
    ],
)
def test_prediction_refuses_what_it_cannot_know(text, new, words):
    model = build(text, TABLE)
    with pytest.raises(InputError) as caught:
        predict(model, row_of_values(model, np.zeros(model.dimension)), new)
    assert words in str(caught.value)


def test_prediction_keeps_the_training_coding_when_levels_are_absent():
    model = build('param a[contrast(g)]; param b; y ~ normal(a[g] + b * (item == "w"), 1)', TABLE)
    assert predict(model, [1.0, 2.0, 10.0], {"g": ["c", "a"], "item": ["v", "v"]})[1].tolist() == [[2, 0]]


@pytest.mark.parametrize(("by", "units"), [(None, 12), ("g", 3)])
def test_a_bag_weights_the_rows_and_not_the_prior(by, units):
    model = build("param a ~ normal(0, 1); y ~ censored(normal(a * x, 1), right=late); target += a", TABLE)
    resampler = model.resampler(by)
    assert (resampler.units, resampler.shares_positions) == (units, True)
    rows = model.pointwise().log_likelihood(np.array([[0.4]]), 0, 12)[0]
    bags = [resampler.bag(np.random.default_rng(seed), 5) for seed in (1, 2)]
    for seed, bag in zip((1, 2), bags, strict=True):
        weights = np.repeat(np.random.default_rng(seed).multinomial(5, [1 / units] * units), 12 // units)
        assert compiled(bag, [0.4])[0] == pytest.approx(weights @ rows + stats.norm.logpdf(0.4) + 0.4)
    assert len({bag.density(np.zeros(0), gradient=True).function for bag in bags}) == 1
    assert compiled(model, [0.4])[0] == pytest.approx(rows.sum() + stats.norm.logpdf(0.4) + 0.4)


def test_each_copy_of_a_group_gets_its_own_effects():
    text = """param tau: positive; param a[g] ~ normal(0, tau); param c[class] ~ normal(0, tau); param f[item]
    report shifted = tau + mean(x); report first = a["a"]; report fitted = a[g]
    y ~ normal(a[g] + c[class] + f[item] + x - mean(x), 1)"""
    resampler = build(text, TABLE).resampler("g")
    assert [variable.name for variable in resampler.variables] == ["tau", "f", "shifted"]
    assert not resampler.shares_positions
    bag = resampler.bag(np.random.default_rng(9), 5)
    assert {v.name: v.shape for v in bag.variables} == {
        "tau": (),
        "a": (5,),
        "c": (10,),
        "f": (2,),
        "shifted": (),
    }
    assert named_values(bag, np.zeros(18))["shifted"] == pytest.approx(1 + TABLE["x"].mean())
    groups = ["abc".index(label[0]) for label in bag.variables[1].axes[0].labels]
    residuals = (TABLE["y"] - TABLE["x"] + TABLE["x"].mean()).reshape(3, 4)[groups] - np.arange(5)[:, None]
    expected = stats.norm.logpdf([*residuals.ravel(), *range(5), *[0] * 10]).sum()
    assert log_density(bag, placed(bag, a=list(range(5)))) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "by", "words"),
    [
        (GROUPS, None, 'set "by" to `g`'),
        (GROUPS, "class", "do not each lie within one of `class`"),
        (GROUPS, "gg", "Did you mean `g`"),
        (GROUPS, "u", "one label for each"),
        ("param t: positive; param z[g] ~ normal(0, 1); y ~ normal(t * z[g], 1)", None, 'set "by"'),
        ("param t: positive; param a[g]; a ~ normal(0, t); y ~ normal(a[g], 1)", None, 'set "by"'),
        ("param t: positive; param a[3] ~ normal(0, t); y ~ normal(a[k], 1)", None, 'set "by"'),
        (
            "param t: positive; param a[3] ~ normal(0, t); y ~ normal(a[k], 1)",
            "k",
            "declare it by the column",
        ),
        ("param t: positive; param a[g] ~ normal(u, t); y ~ normal(a[g], 1)", "g", "`u` has a value"),
        ('param t: positive; param a[g] ~ normal(0, t); y ~ normal(a[g] - a["a"], 1)', "g", "picked here"),
        ("param a[12]; y ~ normal(a, 1)", None, "an element for each row"),
        ("param a[x]; y ~ normal(a[x], 1)", None, "an element for each row"),
        ("param a[g]; y ~ normal(a[g], 1)", "g", "every parameter"),
    ],
)
def test_bagging_refuses_what_it_would_get_wrong(text, by, words):
    with pytest.raises(InputError) as caught:
        build(text, TABLE).resampler(by)
    assert words in str(caught.value)


def effects_predicted(training, new):
    """Each known group's effect is its place among the sorted labels."""
    model = build(GROUPS, {"g": training, "y": np.zeros(len(training))})
    values = row_of_values(model, placed(model, mu=100, tau=1, a=np.arange(len(training))))
    return predict(model, values, {"g": new})[1][0].round(6).tolist()


@pytest.mark.parametrize(
    ("training", "new", "effects"),
    [
        (["false", "true", "unknown"], ["true"], [1]),
        (["false", "true", "unknown"], [True, False], [1, 0]),
        (["FALSE", "TRUE", "unknown"], ["true", "True", "unknown"], [1, 1, 2]),
        (["01", "1", "2"], [1, 2], [1, 2]),
        (["007", "010"], ["010"], [1]),
    ],
)
def test_a_known_group_is_known_whatever_its_neighbours(training, new, effects):
    assert effects_predicted(training, new) == effects


def test_labels_that_only_look_known_are_new_groups():
    known, unseen = effects_predicted([False, True], ["true", "unknown"])
    assert known == 1 and unseen > 90
    assert effects_predicted(["12345678901234567890", "x"], ["12345678901234567891"])[0] > 90


@pytest.mark.parametrize(
    ("training", "new", "words"),
    [
        (["007", "010"], ["010", 7], '"007"'),
        (["007", "100"], [100, 7], '"007"'),
        ([7, 10], ["10", "007"], '"7"'),
        (["0", "1", "true", "x"], [0, True], '"1" or "true"'),
    ],
)
def test_a_label_that_may_be_a_known_one_is_refused(training, new, words):
    with pytest.raises(InputError, match=f"row 1 .* may be the training data's {words}"):
        effects_predicted(training, new)
