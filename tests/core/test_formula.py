import numpy as np
import pytest

from mixwell.data import from_python
from mixwell.errors import InputError, LimitError
from mixwell.frontends.formula import lower
from mixwell.frontends.text.text_model import TextModel
from mixwell.schema.limits import Limits
from mixwell.schema.spec import Formula

ROWS = 240
rng = np.random.default_rng(0)
TABLE = {
    "y": rng.normal(size=ROWS),
    "x": rng.normal(size=ROWS),
    "z": rng.uniform(1, 3, ROWS),
    "k": rng.choice([2, 5, 10], ROWS),
    "g": rng.choice(["a", "b", "c"], ROWS),
    "h": rng.choice(["u", "v"], ROWS),
    "s": rng.choice(["p", "q", "r", "t"], ROWS),
    "many": rng.permutation([f"m{row % 30:02}" for row in range(ROWS)]),
}


def text_of(formula, table=TABLE, **fields):
    return lower(Formula(formula=formula, **fields), from_python(table), Limits()).text


def model_of(formula, table=TABLE, missing="refuse", **fields):
    return TextModel(text_of(formula, table, **fields), from_python(table), missing)


def names_of(model):
    return [name for v in model.variables if not v.hidden for name in v.element_names()]


def expected(model, table=None):
    """Random values of the variables by name, and the outcome's expectation under each."""
    rng = np.random.default_rng(1)
    positions = rng.normal(0, 0.3, (2 * model.dimension + 5, model.dimension))
    values = model.values(positions, model.first_centring, 0, 0)
    predictor = model.predictor(values, table and from_python(table), rng)
    names = [name for variable in model.variables for name in variable.element_names()]
    return dict(zip(names, values.T, strict=True)), predictor.draw(0, predictor.rows, rng)[1]


def design_of(model):
    """The design matrix that the model implies, found from its predictions alone."""
    values, means = expected(model)
    names = [name for name in names_of(model) if "sigma" not in name and "_corr" not in name]
    matrix = np.linalg.lstsq(np.column_stack([values[name] for name in names]), means)[0]
    return dict(zip(names, matrix, strict=True))


@pytest.mark.parametrize(
    "right",
    [
        "1",
        "x",
        "x - 1",
        "0 + x",
        "g",
        "0 + g",
        "0 + g + h",
        "x * z",
        "x * g",
        "x:g",
        "x + x:g",
        "g + g:x",
        "g * h",
        "0 + g:h",
        "g + g:h",
        "x * g * h",
        "(x + z + g) ** 2",
        "x * g - x:g",
        "(x + z):h",
        "C(k) + x",
        "I(x ** 2) + I(x + z / 2) + center(z)",
        "many",
        "0 + many",
        "x * many + g",
        "x + (1 | s)",
        "x + (x | s)",
        "(0 + x | s) + (1 | g)",
        "(1 + x + z | s)",
        "(h | s)",
        "(1 | s:h)",
        "(1 | s / h)",
    ],
)
def test_the_design_and_its_names_are_those_of_formulae(right):
    pd, formulae = pytest.importorskip("pandas"), pytest.importorskip("formulae")
    matrices = formulae.design_matrices(f"y ~ {right}", pd.DataFrame(TABLE))
    oracle = {}
    for part in filter(None, (matrices.common, matrices.group)):
        for name, term in part.terms.items():
            columns = part[name].toarray() if hasattr(part[name], "toarray") else part[name]
            oracle |= zip(map(as_in_bambi, term.labels), columns.reshape(ROWS, -1).T, strict=True)
    ours = design_of(model_of(f"y ~ {right}"))
    assert ours.keys() == oracle.keys()
    for name, column in oracle.items():
        np.testing.assert_allclose(ours[name], column, atol=1e-7, err_msg=name)


def as_in_bambi(label):
    """formulae writes `g[b]:h[v]` and `1|s[p]:h[u]` where Bambi shows `g:h[b, v]` and `1|s:h[p:u]`."""
    effect, bar, last = label.rpartition("|")
    parts = [part.removesuffix("]").partition("[") for part in last.split(":")]
    levels = (":" if bar else ", ").join(level for _, _, level in parts if level)
    return effect + bar + ":".join(name for name, _, _ in parts) + (f"[{levels}]" if levels else "")


# formulae is no oracle here: it gives `g / x` more labels than columns.
@pytest.mark.parametrize(("short", "long"), [("g / x", "g + g:x"), ("(g + h) / x", "g + h + g:h:x")])
def test_nesting(short, long):
    assert text_of(f"y ~ {short}").splitlines()[1:] == text_of(f"y ~ {long}").splitlines()[1:]


def test_an_interaction_without_its_margins_spans_every_cell_once():
    design = np.array(list(design_of(model_of("y ~ g:h")).values()))
    assert len(design) == np.linalg.matrix_rank(design, 1e-6) == 6


@pytest.mark.parametrize("formula", ["y ~ x - 1", "y ~ x + -1", "y ~ 0 + x", "y ~ -1 + x", "y~(x + 0)"])
def test_each_way_to_drop_the_intercept(formula):
    assert names_of(model_of(formula)) == ["x", "sigma"]


def test_functions_and_offsets():
    x, z = TABLE["x"], TABLE["z"]
    values, means = expected(model_of("y ~ 0 + scale(x) + I(-x^2) + log10(z) + offset(z - 1)"))
    columns = {"scale(x)": (x - x.mean()) / x.std(ddof=1), "I(-x^2)": -(x**2), "log10(z)": np.log10(z)}
    np.testing.assert_allclose(means, sum(np.outer(values[n], c) for n, c in columns.items()) + z - 1)


def test_a_dot_and_a_matrix_stand_for_their_columns():
    table = {"y": TABLE["y"], "X": np.column_stack([TABLE["x"], TABLE["z"]]), "h": TABLE["h"]}
    design = design_of(model_of("y ~ .", table))
    assert design.keys() == {"Intercept", "X[0]", "X[1]", "h[v]"}
    np.testing.assert_allclose(design["X[1]"], TABLE["z"])


def test_group_effects_are_named_with_their_sds_and_correlation():
    shared = {"1|h[u]", "1|h[v]", "x|h[u]", "x|h[v]", "1|h_sigma", "x|h_sigma", "Intercept", "sigma"}
    assert set(names_of(model_of("y ~ (x || h)"))) == shared
    assert set(names_of(model_of("y ~ (x | h)"))) == shared | {"h_corr[1, x]"}


def test_many_levels_make_no_longer_a_text():
    table = {"y": np.arange(20_000.0), "g": np.arange(20_000) % 5_000}
    assert len(text_of("y ~ C(g) + (1 | g)", table)) < 600


def test_awkward_names_stay_distinct():
    names = [
        "a b",
        "a.b",
        "a_b",
        "kg/m2",
        "âge",
        "男",
        "chain",
        "v1",
        "mu",
        "sigma",
        "pi",
        "data",
        "a`#;b",
        "exp",
    ]
    table = {name: np.roll(TABLE["x"], shift) for shift, name in enumerate(names)}
    table |= {"y": TABLE["y"], "v": TABLE["k"] % 2}
    formula = "y ~ C(v) + " + " + ".join(f"`{name.replace('`', '``')}`" for name in names)
    model = model_of(formula, table, priors={"a b": "normal(0, 7)"})
    assert set(names_of(model)) == {*names, "C(v)[1]", "Intercept", "y_sigma"}


def test_labels_stay_text():
    labels = ["a", 'b")\ntarget += 1 #', "c`; param evil", "d\\"]
    table = {"y": TABLE["y"], "g": labels * (ROWS // 4)}
    design = design_of(model_of("y ~ 0 + g", table))
    np.testing.assert_allclose(list(design.values()), np.tile(np.eye(4), ROWS // 4), atol=1e-9)


def test_new_rows_use_the_training_centre_scale_and_coding():
    model = model_of("y ~ scale(x) + I(z - mean(z)) + g * h + many + (x | s) + (1 | s:h)")
    one_row = {name: column[7:8] for name, column in TABLE.items() if name != "y"}
    np.testing.assert_allclose(expected(model, one_row)[1], expected(model)[1][:, 7:8])


@pytest.mark.parametrize(("term", "name"), [("g", "g"), ("many", "many"), ("C(k)", "k"), ("(g | s)", "g")])
def test_an_unseen_level_of_a_category_is_refused(term, name):
    new = {name: column[:1] for name, column in TABLE.items()} | {name: [77]}
    with pytest.raises(InputError, match="77"):
        expected(model_of(f"y ~ {term}"), new)


@pytest.mark.parametrize("term", ["(1 | s)", "(x | s)", "(1 | s:h)"])
def test_an_unseen_group_has_one_effect_for_all_its_rows(term):
    means = expected(model_of(f"y ~ {term}"), {"s": ["new", "new", "other"], "x": [1] * 3, "h": ["u"] * 3})[1]
    assert (means[:, 0] == means[:, 1]).all()
    assert (means[:, 0] != means[:, 2]).all()


def test_gaps_are_refused_or_dropped_and_leave_no_mark_on_priors():
    table = {name: TABLE[name][:10].tolist() for name in ("y", "x", "g", "z")}
    table["x"][2] = table["y"][5] = table["g"][7] = table["z"][9] = None
    table["y"][2], table["g"][5] = 1e9, "only in a dropped row"
    with pytest.raises(InputError, match="missing"):
        model_of("y ~ x + g", table)
    assert list(model_of("y ~ x + g", table, "drop").dropped_rows) == [2, 5, 7]
    complete = {name: np.delete(np.array(cells, object), [2, 5, 7]) for name, cells in table.items()}
    assert text_of("y ~ x + g", table) == text_of("y ~ x + g", complete)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "bernoulli", "negative_binomial"])
@pytest.mark.parametrize("rows", [1, 8])
def test_priors_are_finite_for_constant_columns(family, rows):
    table = {"y": [0] * rows, "x": [0.1] * rows, "z": [0] * rows}
    text = text_of("y ~ x + z", table, family=family)
    assert "param x ~" not in text and "param z ~" not in text
    text = text_of("y ~ 0 + x", table, family=family)
    assert "param x ~" in text
    assert np.isfinite(expected(TextModel(text, from_python(table)))[1]).all()


def test_default_priors_follow_the_units():
    text = text_of("y ~ x", {"y": [900, 1100], "x": [1.5, 2.5]})
    assert "param x ~ normal(0, 500)" in text
    assert "~ normal(1000, 250)" in text and "- x * 2\n" in text


def test_a_given_prior_applies_to_the_coefficient_as_reported():
    priors = {"Intercept": "normal(1, 2)", "g": "cauchy(0, 3)", "g[c]": "normal(0, 1/4)"}
    priors |= {"I(x**2)": "normal(0, 5)", "1 | s_sigma": "exponential(6)", "s_corr": "lkj_corr_cholesky(7)"}
    priors |= {"many[m03]": "normal(0, 8)"}
    text = text_of("y ~ g + I(x^2) + many + (x | s)", priors=priors)
    for line in [
        "param Intercept ~ normal(1, 2)",
        "param `g[b]` ~ cauchy(0, 3)",
        "param `g[c]` ~ normal(0, 1 / 4)",
        "param `I(x^2)` ~ normal(0, 5)",
        "param `1|s_sigma`: positive ~ exponential(6)",
        "cholesky_corr ~ lkj_corr_cholesky(7)",
        "param `many[m03]` ~ normal(0, 8)",
    ]:
        assert line in text


@pytest.mark.parametrize(
    "priors",
    [
        {"x": "normal(0, 1); target += 1"},
        {"x": "normal(0, 1)\nparam evil"},
        {"x": "normal(0, z)"},
        {"x": "gauss(0, 1)"},
        {"x": "normal(0)"},
        {"x": "normal(0, -1)"},
        {"x": "3"},
        {"X": "normal(0, 1)"},
    ],
)
def test_a_bad_prior_is_refused_by_name(priors):
    with pytest.raises(InputError) as caught:
        text_of("y ~ x", priors=priors)
    assert caught.value.problems[0].pointer == f"/model/priors/{next(iter(priors))}"


@pytest.mark.parametrize(
    ("family", "cells", "levels", "ranks"),
    [
        ("bernoulli", ["yes", "no", "no"], ["yes", "no"], [0, 1, 1]),
        ("bernoulli", ["no", "no", "no"], ["no", "yes"], [0, 0, 0]),
        ("bernoulli", ["TRUE", "FALSE", "TRUE"], ["FALSE", "TRUE"], [1, 0, 1]),
        ("ordinal", ["high", "low", "top"], ["low", "mid", "high", "top"], [2, 0, 3]),
        ("ordinal", [10, 2, 5], ["10", "5", "2"], [0, 2, 1]),
        ("ordinal", [10, 2, 5], None, [10, 2, 5]),
    ],
)
def test_levels_code_the_outcome(family, cells, levels, ranks):
    model = model_of("y ~ x", {"y": cells, "x": [1, 2, 4]}, family=family, levels=levels)
    assert [observed.tolist() for observed in model.observed.values()] == [ranks]
    assert expected(model, {"x": [3]})[1].shape[1] == 1


@pytest.mark.parametrize(
    ("formula", "fields", "message"),
    [
        ("y ~ x +", {}, "ends too soon"),
        ("y = x", {}, "unexpected `=` at character 3"),
        ("y ~ __import__('os')", {}, "__import__"),
        ("y ~ scale(x, center = 2)", {}, "TRUE or FALSE"),
        ("y ~ X", {}, "Did you mean `x`"),
        ("y ~ (1 | pi)", {}, "no column `pi`"),
        ("y ~ C(pi)", {}, "no column `pi`"),
        ("y ~ x^2", {}, r"I\(x\^2\)"),
        ("y ~ 2 * x", {}, "not a term"),
        ("y ~ x + 1 | s", {}, "by itself"),
        ("y ~ 0", {}, "no terms"),
        ("y ~ y + x", {}, "both sides"),
        ("y ~ (1 | s) + (x | s)", {}, "twice"),
        ("y ~ log(z - z)", {}, "row 0"),
        ("y ~ log(g)", {}, "holds text"),
        ("y ~ stray", {}, r"row 1 .*C\(stray\)"),
        ("y ~ short", {}, "2 rows"),
        ("y ~ same", {}, "every row"),
        ("tall ~ x", {}, r"\(240, 1\).*\(240,\)"),
        ("h ~ x", {"family": "bernoulli"}, "levels"),
        ("g ~ x", {"family": "bernoulli", "levels": ["a", "b"]}, '"c" in row'),
        ("k ~ x", {"family": "binomial"}, "trials"),
        ("k | trials(20) ~ x", {}, "binomial"),
        ("k | trials(5) ~ x", {"family": "binomial"}, "row"),
        ("k ~ x", {"family": "bernoulli"}, "row 0"),
        ("z ~ x", {"family": "poisson"}, "row 0"),
        ("y ~ x", {"family": "lognormal"}, "row"),
        ("y ~ x", {"levels": ["a"]}, "levels"),
        ("none ~ 1", {}, "no row"),
    ],
)
def test_refusals_say_what_is_wrong(formula, fields, message):
    odd = {"stray": [1, "?"] * 120, "short": [1, 2], "same": ["a"] * ROWS, "none": []}
    with pytest.raises(InputError, match=message):
        model_of(formula, TABLE | odd | {"tall": TABLE["y"][:, None]}, **fields)


@pytest.mark.parametrize(
    "right",
    [
        "(" * 5000 + "x" + ")" * 5000,
        "-" * 5000 + "x",
        "scale(" * 30 + "x" + ")" * 30,
        "*".join(f"x{index}" for index in range(40)),
        "many:C(x)",
    ],
    ids=lambda right: right[:8],
)
def test_a_formula_that_would_explode_is_refused(right):
    with pytest.raises(LimitError):
        text_of(f"y ~ {right}")
