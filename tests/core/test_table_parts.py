"""A table's groups, and a table in parts, are the tables that would have been sent."""

import random

import pytest

from mixwell.data import decode, encode, from_python
from mixwell.data.appending import check_appendable
from mixwell.data.groups import Grouping
from mixwell.errors import InputError

CELLS = [[1, 2.5, None, -3], ["b", "a", "é", None, 10, 9], ["01", "10", 2, None], [None], [[1, 2], [3, None]]]


def read(data):
    """All that a model can see of it."""
    return {
        name: (column.labels().codes.tolist(), column.labels().levels, repr(column.numbers_or_nan()))
        for name, column in data.items()
    }


def random_table(rng, rows):
    return {f"c{k}": [rng.choice(cells) for _ in range(rows)] for k, cells in enumerate(CELLS)}


def joined(*parts):
    return decode(b"".join(encode(from_python(part)) for part in parts))


@pytest.mark.parametrize("seed", range(20))
def test_appended_rows_give_the_bytes_of_the_whole_table(seed):
    rng = random.Random(seed)
    parts = [random_table(rng, rng.randint(1, 4)) for _ in range(3)]
    whole = {name: [cell for part in parts for cell in part[name]] for name in parts[0]}
    assert encode(joined(parts[0] | {"k": 1}, parts[1] | {"k": 1}, parts[2])) == encode(
        from_python(whole | {"k": 1})
    )


@pytest.mark.parametrize("seed", range(20))
def test_a_group_reads_as_its_rows_alone(seed):
    rng = random.Random(seed)
    table, groups = random_table(rng, 12), [rng.choice("xyz") for _ in range(12)]
    grouping = Grouping(from_python(table | {"g": groups, "k": 3, "prior": [1, 2]}), "g")
    assert grouping.labels == sorted(set(groups))
    for number, label in enumerate(grouping.labels):
        rows = [row for row, group in enumerate(groups) if group == label]
        alone = {name: [cells[row] for row in rows] for name, cells in (table | {"g": groups}).items()}
        assert read(decode(encode(grouping.table(number)))) == read(
            from_python(alone | {"k": 3, "prior": [1, 2]})
        )


@pytest.mark.parametrize(
    ("cells", "labels"),
    [([10, 9, 2.5], [2.5, 9, 10]), (["007", "8"], ["007", "8"]), ([2**60, 1], ["1", str(2**60)])],
)
def test_labels_are_numbers_only_where_nothing_is_lost(cells, labels):
    assert repr(Grouping(from_python({"g": cells}), "g").labels) == repr(labels)


def test_a_group_does_not_carry_the_labels_of_the_others():
    labels = [f"store {k}" for k in range(1000)]
    for cells in (labels, {"categories": labels, "values": labels}):
        assert len(encode(Grouping(from_python({"g": cells}), "g").table(5))) < 400


def test_declared_categories_keep_their_order_as_rows_are_added():
    def sizes(categories, values):
        return {"s": {"categories": categories, "values": values, "ordered": True}}

    old = sizes(["S", "L"], ["L", "S"])
    assert joined(old, {"s": ["L"]})["s"].categories == ("S", "L")
    grown = joined(old, sizes(["S", "M", "L"], ["M"]))["s"]
    assert (grown.categories, grown.cells.tolist()) == (("S", "M", "L"), [2, 0, 1])
    with pytest.raises(InputError, match="has no place"):
        joined(old, {"s": ["M"]})


@pytest.mark.parametrize(
    ("new", "said"),
    [
        ({"x": (2,)}, "`m` is in the data set"),
        ({"x": (2,), "m": (2, 3), "z": (2,)}, "`z` is not in"),
        ({"x": (2,), "m": (2, 4)}, "`m` has the shape"),
        ({"x": (1,), "m": (2, 3)}, "`x` has the shape"),
        ({"x": (2,), "m": (2, 3), "prior": (2,)}, "`prior` does not run"),
    ],
)
def test_rows_that_do_not_fit_are_refused(new, said):
    with pytest.raises(InputError, match=said):
        check_appendable({"x": (5,), "m": (5, 3), "prior": (2,)}, new)


@pytest.mark.parametrize("words", [["true", "unknown"], ["unknown"]])
def test_truths_that_lost_their_spelling_are_not_joined_to_words(words):
    for parts in ([[True, False], words], [words, [True, False]]):
        with pytest.raises(InputError, match="lost their spelling"):
            joined(*({"a": part} for part in parts))
    levels = ("false", "true", "unknown")
    declared = [{"a": {"categories": list(levels), "values": part}} for part in ([True, False], words)]
    assert joined(*declared)["a"].labels().levels == levels


@pytest.mark.parametrize("old", [["1.10", "2"], ["2", "2a"], [True, None]])
def test_ones_and_zeros_are_added_to_numbers(old):
    assert read(joined({"a": old}, {"a": [1, 0]})) == read(from_python({"a": [*old, 1, 0]}))


def test_only_the_scalar_that_counts_the_rows_may_change():
    old, more = {"y": [3, 4], "N": 2, "n": 10}, {"y": [5]}
    assert joined(old, more | {"N": 3, "n": 10}, more | {"N": 4})["N"].to_json() == 4
    for change, said in [({"n": 20}, "old rows too"), ({"n": 3}, "old rows too"), ({"N": 1}, "give 3")]:
        with pytest.raises(InputError, match=said):
            joined(old, more | change)


@pytest.mark.parametrize(
    "dates",
    [
        ["01/02/2024", "03/04/2024", "25/04/2024"],
        ["01/02/2024", "03/04/2024", "04/25/2024"],
        ["01/02/23", "01/02/24", "04/25/24"],
        ["2010-11", "2011-12", "2012-01"],
    ],
)
def test_a_group_reads_dates_as_the_whole_column_does(dates):
    whole = from_python({"day": dates, "g": ["a", "a", "b"]})
    group = decode(encode(Grouping(whole, "g").table(0)))
    assert group["day"].numbers().tolist() == whole["day"].numbers()[:2].tolist()
