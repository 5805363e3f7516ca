import datetime
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mixwell.data import Column, Labels, decode, encode, from_python
from mixwell.errors import InputError, LimitError
from mixwell.schema.limits import Limits


def column(cells):
    return from_python({"x": cells})["x"]


def spelt(column):
    codes, levels = column.labels()
    return [levels[code] if code >= 0 else None for code in codes]


def refusal(call):
    with pytest.raises(InputError) as caught:
        call()
    return caught.value.problems[0]


def test_scalars_vectors_and_matrices_keep_their_shapes():
    data = from_python({"n": 3, "one": [3], "none": [], "tall": [[1], [2]], "m": np.ones((2, 3), np.int8).T})
    assert {name: c.numbers().shape for name, c in data.items()} == {
        "n": (),
        "one": (1,),
        "none": (0,),
        "tall": (2, 1),
        "m": (3, 2),
    }


def test_rows_and_columns_give_the_same_data():
    rows = [{"x": 1, "g": "b"}, {"g": "a"}, {"x": 2.5, "g": None}]
    assert encode(from_python(rows)) == encode(from_python({"x": [1, None, 2.5], "g": ["b", "a", None]}))


def test_a_pandas_frame_keeps_its_gaps():
    frame = pd.DataFrame(
        {"x": pd.array([1, None], "Int64"), "g": pd.array([None, "a"], "string"), "z": [np.nan, 2]}
    )
    assert encode(from_python(frame)) == encode(
        from_python({"x": [1, None], "g": [None, "a"], "z": [None, 2]})
    )


def test_a_masked_cell_is_missing():
    assert column(np.ma.masked_equal([1, -999], -999)).missing.tolist() == [False, True]


@pytest.mark.parametrize("gap", [None, float("nan"), "NA", "NaN", "n/a", "", " ", "null", "#N/A", "."])
def test_a_gap_is_missing_and_makes_no_category(gap):
    x = column([1, gap, "2.5"])
    assert not x.is_text
    np.testing.assert_array_equal(x.numbers(), [1, np.nan, 2.5])
    assert x.missing.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (float("inf"), "not finite"),
        ("Infinity", "not finite"),
        ("1e999", "not finite"),
        (10**400, "not finite"),
        ("1,5", "decimal comma"),
        ("1,234", "thousands"),
        ("1,23,45", "thousands"),
        (".a", "Stata"),
        ("12%", "bare number"),
        ("<0.5", "bare number"),
        ("2024-01-02", "date"),
        ("?", "not a number"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_stray_cell_is_refused_with_its_row(cell, cause):
    x = column([1, 2, cell])
    assert not x.is_text
    problem = refusal(x.numbers)
    assert (problem.column, problem.row, problem.pointer) == ("x", 2, "/data/x")
    assert cause in problem.detail


@pytest.mark.parametrize(
    "cells",
    [
        ["1,5", "2,5"],
        ["$3", "$1,200"],
        ["5%", "7%"],
        ["5 kg", "7.5 kg"],
        ["3 Jan 2024"],
        ["9:30"],
        ["<1", "1,5"],
        ["<5", 7],
    ],
)
def test_quantities_in_disguise_are_not_categories(cells):
    assert not column(cells).is_text


@pytest.mark.parametrize(
    "cells",
    [
        ["a", "b"],
        ["1st", "2nd"],
        ["18-25", "26-35"],
        ["None", "-"],
        ["T", "F"],
        ["Jan", "Feb"],
        ["2011-12", "2012-13", "2013-14"],
        ["OCT4", "SEPT2", "Marker 12"],
        ["P1D", "P1M", "P2M"],
        ["Q1", "Q2"],
        ["3+", "none", "one"],
        ["25-34", "35+", "<25"],
        ["<25", ">=25"],
        ["$10-20k", "<$10", ">50%", "other"],
    ],
)
def test_words_are_categories(cells):
    assert column(cells).is_text
    assert spelt(column(cells)) == cells


@pytest.mark.parametrize("cells", [["01", "1"], ["1.1", "1.10"], [2**53, 2**53 + 1], ["1e3", "1000"]])
def test_distinct_labels_never_merge(cells):
    assert spelt(column(cells)) == list(map(str, cells))


@pytest.mark.parametrize(
    "date",
    [
        "Jan-24",
        "24-Jan",
        "Sept-24",
        "Jan24",
        "2024m1",
        "2024q3",
        "Q1 2024",
        "2024-W05",
        "Mon Jan 1 10:30:00 UTC 2024",
    ],
)
def test_a_date_that_cannot_be_read_is_no_category_unless_asked(date):
    x = column([date])
    assert not x.is_text
    assert "date" in refusal(x.numbers).detail
    assert spelt(x) == [date]


@pytest.mark.parametrize(
    "cells",
    [
        np.array([5, 7], "m8[ns]"),
        list(np.array([5, 7], "m8[ns]")),
        np.ma.masked_array(np.array([5, 7], "m8[ns]"), [False, True]),
        pd.Series(pd.to_timedelta([1, 2], "D")),
        [datetime.timedelta(days=1), datetime.timedelta(days=2)],
        ["P1D", "PT1H30M"],
    ],
)
def test_a_duration_is_never_ticks_or_categories(cells):
    assert not column(cells).is_text
    assert "duration" in refusal(column(cells).numbers).detail


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,420.6", "980", "2,000", None], [1420.6, 980, 2000, np.nan]),
        (["1.420,6", "0,5", "2.000"], [1420.6, 0.5, 2000]),
        (["-1,234,567", "1,000"], [-1234567, 1000]),
        (["12,34,567.5"], [1234567.5]),
        (["1\u202f420,6", "1,234"], [1420.6, 1.234]),
        (["1'420.6", 3], [1420.6, 3]),
    ],
)
def test_thousands_separators_that_leave_no_doubt(cells, numbers):
    np.testing.assert_array_equal(column(cells).numbers(), numbers)
    assert spelt(column(cells))[0] == cells[0]


@pytest.mark.parametrize("cells", [["1,420.6", "1.420,6"], ["1,420.6", "0,5"], ["1,420", "2,000"], ["1,2,3"]])
def test_thousands_separators_in_doubt(cells):
    refusal(column(cells).numbers)


@pytest.mark.parametrize("odd", ["north pole", "NORTH POLE", "North Pole.", "Ｎorth Pole", "North\u00a0Pole"])
def test_two_spellings_of_a_label_are_named(odd):
    x = column(["North Pole", "South", odd, "North Pole"])
    problem = refusal(x.labels)
    assert f'"{odd}"' in problem.detail and '"North Pole"' in problem.detail
    assert problem.row == 2
    assert len(replace(x, as_written=True).labels().levels) == 3


def test_one_message_names_several_pairs_of_spellings():
    detail = refusal(column(["North", "north", "South", "South."]).labels).detail
    assert all(f'"{label}"' in detail for label in ("North", "north", "South", "South."))


def test_stored_labels_are_not_checked_again():
    stored = decode(encode(from_python({"g": ["a", "A"], "d": ["Jan-24", "Feb-24"]})))
    assert spelt(stored["g"]) == ["a", "A"]
    assert stored["d"].is_text


def test_spellings_of_one_label_merge():
    assert spelt(column([308, 308.0, "308.0", " 308 "])) == ["308"] * 4
    assert column(["é", "e\u0301"]).labels().levels == ("é",)


def test_levels_sort_by_value_if_all_are_numbers():
    assert column(["10", "9", "08"]).labels().levels == ("08", "9", "10")
    assert column(["10", "9", "a"]).labels().levels == ("10", "9", "a")


def test_truth_values_are_ones_and_zeros():
    assert column([True, "FALSE", "True", 0]).numbers().tolist() == [1, 0, 1, 0]


def test_take_drops_levels_and_remembers_rows():
    taken = column(["1", "b", "2", "c"]).take(np.array([0, 2, 3])).take(np.array([1, 2]))
    assert taken.labels().levels == ("2", "c")
    assert refusal(taken.numbers).row == taken.row_number(1) == 3


def test_labels_make_a_column_in_their_own_order():
    assert spelt(Column.of_labels("g", Labels(np.array([1, -1, 0]), ("z", "é")))) == ["é", None, "z"]


def test_a_ragged_matrix_is_refused_only_when_used():
    data = from_python({"m": [[1, 2], [3]], "y": [1]})
    assert data["y"].numbers().tolist() == [1]
    assert "row 1" in refusal(data["m"].numbers).detail


def test_stan_gets_its_own_forms_back():
    given = {"n": 3, "x": [[1, 2.5]], "odd": ["Inf", "NaN", 1], "pair": {"1": 2, "2": [0.5]}, "empty": []}
    data = decode(encode(from_python(given | {"n": 3.0})))
    assert repr({name: c.to_json() for name, c in data.items()}) == repr(given)


@pytest.mark.parametrize("data", [3, "y", [1, 2], [{"x": 1}, [2]]])
def test_what_is_not_data_is_refused(data):
    assert refusal(lambda: from_python(data)).pointer.startswith("/data")


def test_sparse_rows_are_refused_before_they_are_filled_in():
    with pytest.raises(LimitError, match="max_table_bytes"):
        from_python([{f"x{i}": 1} for i in range(1000)], Limits(max_table_bytes=10**6))


def test_decoding_copies_nothing():
    stored = encode(from_python({"g": ["a"], "x": [1.5, 2.5]}))
    numbers = decode(stored)["x"].numbers()
    assert np.shares_memory(numbers, np.frombuffer(stored, np.uint8))
    assert numbers.flags.aligned


cells = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
values = st.recursive(cells, lambda inner: st.lists(inner, max_size=3) | st.fixed_dictionaries({"1": inner}))


@settings(max_examples=150)
@given(values)
def test_any_json_is_stored_faithfully_and_fails_only_by_refusal(value):
    def uses(x):
        for use in (x.numbers, x.labels, x.to_json, lambda: (x.shape, x.is_text, x.missing)):
            try:
                yield repr(use())
            except InputError as error:
                yield str(error)

    data = from_python({"x": value})
    assert list(uses(decode(encode(data))["x"])) == list(uses(replace(data["x"], as_written=True)))


def test_a_frame_is_taken_by_way_of_arrow_as_polars_offers_it():
    pa = pytest.importorskip("pyarrow")
    columns = {"x": [1, None], "g": [None, "a"], "m": [[1.5, 2], [3, 4]]}
    assert encode(from_python(pa.table(columns))) == encode(from_python(columns))
