"""Coefficients that the data cannot inform are left out, named, and never used in a prediction."""

import os
from pathlib import Path

import numpy as np
import pytest

import mixwell
from mixwell.data import from_python
from mixwell.errors import InputError
from mixwell.frontends.formula import FormulaModel
from mixwell.frontends.formula.design.aliasing import find_aliasing
from mixwell.frontends.formula.design.matrix import Matrix
from mixwell.frontends.text.text_model import TextModel
from mixwell.schema.limits import Limits
from mixwell.schema.spec import Formula
from tests.core.test_formula import design_of, expected, names_of

ROWS = 120
rng = np.random.default_rng(0)
_x, _subject = rng.normal(size=ROWS), np.arange(ROWS) % 30
_a, _b = np.array([("p", "u"), ("q", "u"), ("p", "v"), ("q", "v"), ("p", "w")] * 24).T
TABLE = {
    "y": rng.normal(size=ROWS),
    "x": _x,
    "fahrenheit": 32 + 1.8 * _x,
    "year": rng.uniform(1990, 2020, ROWS),
    "five": np.full(ROWS, 5),
    "zero": np.zeros(ROWS),
    "a": _a,
    "b": _b,
    "c": np.where(_b == "u", "z", _b),  # The empty cell of `a:c` is not the last.
    "subject": [f"s{k:02}" for k in _subject],
    "site": [f"t{k // 10}" for k in _subject],
    "age": rng.uniform(20, 60, 30)[_subject],
    "dose": np.where(_subject == 7, 2, _x),
}
FIRST_ROW = {name: column[:1] for name, column in TABLE.items()}


def model_of(right, table=TABLE, missing="refuse", **fields):
    return FormulaModel(Formula(formula=f"y ~ {right}", **fields), from_python(table), missing, Limits())


@pytest.mark.parametrize(
    ("right", "left_out", "unknown_row"),
    [
        ("a * b", ["a:b[q, w]"], {"a": ["q"], "b": ["w"]}),
        ("0 + a:b", ["a:b[q, w]"], {"a": ["q"], "b": ["w"]}),
        ("C(b) * I(a == 'p')", ["C(b):I(a == 'p')[w]"], {"a": ["q"], "b": ["w"]}),
        ("x + fahrenheit", ["fahrenheit"], {"fahrenheit": [100]}),
        ("scale(fahrenheit) + x", ["x"], {"x": [100]}),
        ("five + x", ["five"], {"five": [5.001]}),
        ("five", ["five"], {"five": [6]}),
        ("0 + five + zero", ["zero"], {"zero": [1e-9]}),
        ("b + c", ["c[w]", "c[z]"], {"c": ["w"]}),
        ("year + I(year^2) + I((year - 2000)^2)", ["I((year - 2000)^2)"], None),
        ("site + subject", ["site[t1]", "site[t2]"], {"site": ["t1"]}),
        ("subject + age", ["age"], {"age": [99]}),
        ("dose * subject", ["dose:subject[s07]"], {"subject": ["s07"], "dose": [3]}),
        ("x + (five || site)", ["five|site"], {"five": [6]}),
        ("x + (0 + zero | site)", ["zero|site"], {"zero": [1]}),
    ],
)
def test_an_aliased_column_is_left_out_and_a_row_that_needs_it_is_refused(right, left_out, unknown_row):
    model = model_of(right)
    (warning,) = model.warnings
    assert warning.code == "aliased_coefficients"
    assert f": {', '.join(f'`{name}`' for name in left_out)}. " in warning.message
    assert not set(left_out) & {variable.name for variable in model.variables}
    for each in (model, TextModel(model.text, from_python(TABLE))):
        np.testing.assert_allclose(expected(each, TABLE)[1], expected(each)[1])
        if unknown_row:
            with pytest.raises(InputError, match="needs the coefficient") as caught:
                expected(each, FIRST_ROW | unknown_row)
            assert caught.value.problems[0].row == 0
            assert any(name in str(caught.value) for name in left_out)


def test_what_remains_spans_every_cell_that_has_rows():
    design = np.array(list(design_of(model_of("a * c")).values()))
    assert len(design) == np.linalg.matrix_rank(design, 1e-6) == 5


def test_a_row_that_keeps_the_relation_is_predicted_far_from_the_data():
    assert np.isfinite(expected(model_of("x + fahrenheit"), {"x": [1000], "fahrenheit": [1832]})[1]).all()


@pytest.mark.parametrize("right", ["year + I(year^2) + I(year^3)", "x * subject + year", "0 + five + x"])
def test_columns_that_are_only_closely_related_stay(right):
    assert not model_of(right).warnings


@pytest.mark.parametrize("key", ["a:b", "a:b[q, w]"])
def test_a_prior_keeps_a_coefficient(key):
    model = model_of("a * b", priors={key: "normal(0, 1)"})
    assert "a:b[q, w]" in names_of(model) and not model.warnings
    assert np.isfinite(expected(model, {"a": ["q"], "b": ["w"]})[1]).all()


def test_there_are_no_more_coefficients_than_rows():
    table = {"y": TABLE["y"][:20], "X": rng.normal(size=(20, 40))}
    assert len(names_of(model_of("X", table))) == 20 + len(["sigma"])


def test_too_many_to_leave_out_are_refused_by_name():
    table = {"y": TABLE["y"][:60], "X": rng.normal(size=(60, 200))}
    with pytest.raises(InputError, match=r"cannot tell `X\[59\]`.*`priors`"):
        model_of("X", table)


def test_a_gap_in_a_column_that_is_left_out_still_drops_its_row():
    table = TABLE | {"five": [None, *TABLE["five"][1:]]}
    assert list(model_of("x + five", table, "drop").dropped_rows) == [0]


def test_the_fit_is_that_of_least_squares_and_warns_without_failing():
    fit = mixwell.sample({"formula": "y ~ a * b"}, TABLE, seed=1, bagging={"bags": 3})
    assert fit.converged and "aliased_coefficients" in {w.code for w in fit.result.diagnostics.warnings}
    (row,) = fit.predict({"a": ["p"], "b": ["w"]}, seed=1).predictions
    assert row.expected.mean == pytest.approx(TABLE["y"][_b == "w"].mean(), abs=0.02)


def test_quine_has_no_slow_learners_in_the_oldest_form():
    file = Path(os.environ.get("MIXWELL_CASES", "examples")).parent / "data" / "quine.csv"
    if not file.exists():
        pytest.skip("The quine data is not ours to include. Put it in data/ beside MIXWELL_CASES.")
    table = pytest.importorskip("pandas").read_csv(file)
    fit = mixwell.sample({"formula": "Days ~ Age * Lrn", "family": "negative_binomial"}, table, seed=1)
    assert fit.converged and "Age:Lrn[F3, SL]" in fit.result.diagnostics.warnings[-1].message
    with pytest.raises(InputError, match=r"Age:Lrn\[F3, SL\]"):
        fit.predict({"Age": ["F3"], "Lrn": ["SL"]}, seed=1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ('require(x < 100 and x > x - 1 and five < 5, "too {big}")', r"row 0 of .*: too \{big\}"),
        ('require(m > 0, "")', "checks data"),
        ("require(x > 0)", "a condition and a reason"),
    ],
)
def test_require_in_model_text(call, message):
    with pytest.raises(InputError, match=message):
        TextModel(f"param m ~ normal(0, 1); y ~ normal(m + {call}, 1)", from_python(TABLE))


@pytest.mark.parametrize("seed", range(20))
def test_rounding_neither_hides_a_relation_among_powers_of_a_year_nor_makes_one(seed):
    rng = np.random.default_rng(seed)
    year = rng.integers(1990, 2021, rng.choice([50, 5000])).astype(float)
    for last, aliased in [((year - 2000) ** 2, [3]), (year**3, [])]:
        columns = np.array([year, year**2, last])
        standard = (columns - columns.mean(axis=1, keepdims=True)) / columns.std(axis=1, keepdims=True)
        assert list(find_aliasing(Matrix(np.vstack([np.ones(len(year)), standard]))).relations) == aliased
