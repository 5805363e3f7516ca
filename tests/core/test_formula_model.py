"""A formula as a model: what it takes, and where its errors point."""

import numpy as np
import pytest
from pydantic import ValidationError

import mixwell
from mixwell.data import from_python
from mixwell.errors import InputError, LimitError, SamplingError
from mixwell.frontends.formula import FormulaModel
from mixwell.schema.limits import Limits
from mixwell.schema.spec import Formula

TABLE = {
    "y": [0.1, 0.0, 0.5, 0.7, 0.3, 0.9],
    "x": [1, 2, 3, 4, 5, 7],
    "k": [1, 2, 3, 3, 2, 1],
    "yes": [True, False, False, True, True, False],
    "answer": ["true", "false", "unknown"] * 2,
    "s": list("aabbcc"),
}


def model_of(formula, limits=None, **fields):
    return FormulaModel(Formula(formula=formula, **fields), from_python(TABLE), "refuse", limits or Limits())


def expectation(model, new):
    rng = np.random.default_rng(0)
    values = model.values(rng.normal(size=(2, model.dimension)), model.first_centring, 0, 0)
    return model.predictor(values, from_python(new), rng).draw(0, 1, rng)[1]


def place_of(action, kind=InputError):
    with pytest.raises(kind) as caught:
        action()
    (problem,) = caught.value.problems
    assert problem.line is None and "line" not in problem.detail
    return problem.pointer, problem.column, problem.row


def test_faults_of_the_data_name_their_cell_and_no_line():
    assert place_of(lambda: model_of("y ~ x", family="beta")) == ("/data/y", "y", 1)
    assert place_of(lambda: expectation(model_of("y ~ log(x)"), {"x": [1, -1]})) == ("/data/x", "x", 1)
    assert place_of(lambda: expectation(model_of("y ~ s"), {"s": ["z"]})) == ("/data/s", "s", 0)


@pytest.mark.parametrize(
    ("action", "column"),
    [
        (lambda: model_of("y ~ x + (1 | s)").resampler(None), 14),
        (lambda: model_of("y ~ k + log(cumsum(x))").pointwise(), 13),
        (lambda: expectation(model_of("y ~ k * s * log(k) + cumsum(x)"), {"x": [1]}), 22),
        (lambda: model_of("y ~ k + unknown(x)"), 9),
    ],
)
def test_refusals_point_at_their_place_in_the_formula(action, column):
    assert place_of(action) == ("/model/formula", column, None)


def test_a_fault_that_only_the_whole_model_shows_points_at_the_prior():
    table = {"y": np.arange(60.0), "g": np.arange(60) % 30}
    formula = Formula(formula="y ~ C(g)", priors={"C(g)": "normal([0, 1], 1)"})
    place = place_of(lambda: FormulaModel(formula, from_python(table), "refuse", Limits()))
    assert place[0] == "/model/priors/C(g)"


def test_brackets_that_shorthands_add_count_against_the_formula():
    deep = "y ~ " + "center(" * 8 + "x" + ")" * 8
    assert place_of(lambda: model_of(deep, Limits(max_model_nesting=12)), LimitError)[0] == "/model/formula"


def test_limits_point_at_the_formula_in_a_bag_too():
    bags = model_of("y ~ (1 | s)", Limits(max_parameters=10)).resampler("s")
    assert place_of(lambda: bags.bag(np.random.default_rng(0), 9), LimitError)[0] == "/model/formula"


def test_a_density_that_is_nowhere_finite_is_laid_to_the_formula():
    formula = {"formula": "y ~ x", "priors": {"x": "uniform(1e200, 2e200)", "sigma": "uniform(0, 1)"}}
    assert place_of(lambda: mixwell.sample(formula, TABLE, seed=1), SamplingError)[0] == "/model/formula"


@pytest.mark.parametrize("formula", ["y ~ C(answer)", "y ~ (1 | answer)", "y ~ (1 | answer:s)"])
def test_a_truth_value_is_predicted_alike_alone_and_among_words(formula):
    model = model_of(formula)
    alone = expectation(model, {"answer": [True], "s": "a"})
    assert alone == pytest.approx(expectation(model, {"answer": ["true", "unknown"], "s": ["a", "b"]}))


@pytest.mark.parametrize(
    ("outcome", "levels", "as_text"),
    [("k", [3, 2.0, 1], ["3", "2", "1"]), ("yes", [True, False], ["true", "false"])],
)
def test_levels_may_be_numbers_or_truth_values(outcome, levels, as_text):
    typed, text = (model_of(f"{outcome} ~ x", family="ordinal", levels=given) for given in (levels, as_text))
    assert typed.text == text.text
    assert next(iter(typed.observed.values()))[0] == levels.index(TABLE[outcome][0])


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ x"])
def test_an_empty_list_of_rows_is_refused(formula):
    assert place_of(lambda: expectation(model_of(formula), []))[0].startswith("/data")


@pytest.mark.parametrize(("new", "rows"), [({}, 1), ([{}, {}], 2)])
def test_rows_need_no_columns_if_the_model_reads_none(new, rows):
    predictor = model_of("y ~ 1").predictor(np.ones((2, 2)), from_python(new), np.random.default_rng(0))
    assert predictor.rows == rows


@pytest.mark.parametrize("level", [None, [1], float("nan")])
def test_a_level_that_is_no_cell_is_one_error(level):
    with pytest.raises(ValidationError) as caught:
        Formula(formula="k ~ x", family="ordinal", levels=[1, level])
    assert [error["loc"] for error in caught.value.errors()] == [("levels", 1)]


def test_a_word_in_place_of_a_new_number_is_laid_to_its_cell():
    with pytest.raises(InputError, match=r'holds "high" in row 0 .* not a number'):
        expectation(model_of("y ~ x"), {"x": "high"})


def test_correlated_slopes_converge_in_bags_of_groups():
    rng = np.random.default_rng(0)
    subject, days = np.repeat(np.arange(18), 10), np.tile(np.arange(10), 18)
    y = rng.normal(rng.normal(250, 25, 18)[subject] + rng.normal(10, 6, 18)[subject] * days, 25)
    table, bagging = {"y": y, "days": days, "subject": subject}, {"bags": 4, "by": "subject"}
    assert mixwell.sample(
        {"formula": "y ~ days + (days | subject)"}, table, bagging=bagging, seed=1
    ).converged
