"""A column of dates is a number of days, however it was written."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from mixwell.data import decode, encode, from_python
from mixwell.errors import InputError
from mixwell.frontends.formula import FormulaModel
from mixwell.schema.limits import Limits
from mixwell.schema.spec import Formula
from tests.core.test_categories import by_client, by_parquet
from tests.core.test_formula import expected, model_of

MARCH_15 = 19_797  # as.numeric(as.Date("2024-03-15")) in R.
DAYS = [datetime.date(2023, 12, 25) + datetime.timedelta(9 * k) for k in range(40)]
NUMBERS = 19_716 + 9 * np.arange(40)
Y = np.random.default_rng(0).normal(size=40)


def days(cells):
    return from_python({"d": cells})["d"].numbers()


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m/%d/%y", "%d.%m.%y",
     "%d-%b-%y", "%d%b%Y", "%A, %B %d, %Y", "%Y %b %d", "%Y-%m-%dT00:00:00Z", "%m/%d/%Y 12:00 AM",
     "%Y年%m月%d日"],
)  # fmt: skip
def test_each_spelling_gives_the_same_days(form):
    np.testing.assert_array_equal(days([day.strftime(form) for day in DAYS]), NUMBERS)


@pytest.mark.parametrize(
    ("cell", "later"),
    [
        ("2024-03-15 18:00", 0.75),
        ("3/15/2024 6:00:00 PM", 0.75),
        ("15MAR24:06:00:00", 0.25),
        ("2024-03-15T03:00:00-03:00", 0.25),
        ("15 March 2024 09:30 +0330", 0.25),
        ("March 15th, 2024", 0),
        ("2024-03", -14),
        ("Mar 2024", -14),
    ],
)
def test_times_and_months(cell, later):
    assert days([cell, None]).tolist()[0] == MARCH_15 + later


@pytest.mark.parametrize("route", [from_python, by_client, by_parquet])
@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"d": pd.to_datetime(DAYS)}),
        pd.DataFrame({"d": pd.to_datetime(DAYS, utc=True).tz_convert("Asia/Tokyo")}),
        pl.DataFrame({"d": DAYS}),
    ],
)
def test_typed_dates(route, table):
    np.testing.assert_array_equal(route(table)["d"].numbers(), NUMBERS)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/02/2024"], "row 0 .*day or the month"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "row 2 .*not a valid date"),
        (["2023-02-28", "2023-02-29"], "row 1 .*not a valid date"),
        (["2024-01-02", "2024-01-03", "soon"], "row 2 .*not a valid date"),
        (["Jan-24", "Feb-24"], "day or the year"),
        (["15-Mar-24", "15-Mar-62"], "row 1 .*century"),
        (["24/01/02", "24/01/13"], "first or last"),
        (["2010-11", "2011-12"], "two years"),
    ],
)
def test_a_date_in_doubt_is_refused_with_the_cause(cells, message):
    with pytest.raises(InputError, match=message):
        model_of("y ~ d", {"y": Y[: len(cells)], "d": cells})


@pytest.mark.parametrize("right", ["d + fourier(d, 365.25, 2)", "s(d)", "poly(d, 2) + I(d >= {step})"])
def test_terms_and_new_rows_count_days_in_a_worker_too(right):
    stored = decode(encode(from_python({"y": Y, "d": [day.strftime("%d/%m/%Y") for day in DAYS]})))
    formula = Formula(formula="y ~ " + right.format(step="as.Date('2024-03-15')"))
    by_date = FormulaModel(formula, stored, "refuse", Limits())
    by_number = model_of("y ~ " + right.format(step=MARCH_15), {"y": Y, "d": NUMBERS})
    means = expected(by_number, {"d": [MARCH_15 - 12]})[1]
    for new in ("03/03/2024", "2024-03-03", MARCH_15 - 12):
        np.testing.assert_allclose(expected(by_date, {"d": [new]})[1], means)
    # The training data says that the day comes first.
    assert (expected(by_date, {"d": ["01/02/2024"]})[1] == expected(by_date, {"d": "2024-02-01"})[1]).all()


@pytest.mark.parametrize(("training", "new"), [(DAYS, 2025), (DAYS, 45_366), (NUMBERS / 365, "2024-03-15")])
def test_new_rows_in_another_unit_are_refused(training, new):
    with pytest.raises(InputError, match="in the training data"):
        expected(model_of("y ~ d", {"y": Y, "d": training}), {"d": [new]})
