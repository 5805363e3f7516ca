import contextlib
import datetime
import decimal
import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mixwell.data import encode, from_python, read_table
from mixwell.errors import InputError, LimitError
from mixwell.schema.limits import Limits

COLUMNS = {"y": [1.5, -2.25, 300], "âge": [1, 2, 3], "g": ["Zürich", "b", "b"], "ok": [True, False, True]}
HEADER = "y,âge,g,ok\n"
ROWS = "1.5,1,Zürich,true\n-2.25,2,b,false\n300,3,b,true\n"
CLEAN = HEADER + ROWS
SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": HEADER + ROWS.replace("\n", "\r\n"),
    "no last line end": CLEAN.strip(),
    "quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "quoted after spaces": '"' + CLEAN.strip().replace(",", '", "').replace("\n", '"\n"') + '"',
    "padded": CLEAN.replace(",", " , "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": "Sleep study, 2024\n\n" + CLEAN,
    "padded title": "Sleep study,,,\nSaved,2024-01-02,,\n,,,\n" + CLEAN,
    "long preamble": "# a note\n" * 5 + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": HEADER + ROWS.replace("\n", ",\n"),
    "unnamed index": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "decomposed accents": CLEAN.replace("â", "a\u0302").replace("ü", "u\u0308"),
    "capital truth": CLEAN.replace("true", "TRUE").replace("false", "False"),
    "R's write.table": '"y" "âge" "g" "ok"\n'
    '"1" 1.5 1 "Zürich" TRUE\n"2" -2.25 2 "b" FALSE\n"3" 300 3 "b" TRUE\n',
    "R's row names, tabs": (HEADER + "".join(f"r{i},{row}\n" for i, row in enumerate(ROWS.split()))).replace(
        ",", "\t"
    ),
    "R's row names, commas": HEADER + "".join(f"{i},{row}\n" for i, row in enumerate(ROWS.split(), 1)),
    "JSON columns": json.dumps(COLUMNS),
    "JSON rows": json.dumps(
        [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
    ),
    "JSON with a byte-order mark": "\ufeff" + json.dumps(COLUMNS),
}


def read(text):
    return read_table(text.encode(), None)


def parquet(table, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(table), file, **options)
    return file.getvalue()


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_gives_the_same_data(form):
    assert encode(read(SAME[form])) == encode(from_python(COLUMNS))


def test_parquet_gives_the_same_data():
    content = parquet(COLUMNS | {"__index_level_0__": [4, 7, 9]}, row_group_size=2)
    assert encode(read_table(content, "a")) == encode(from_python(COLUMNS))


def test_a_title_above_a_header_of_years():
    assert list(read("Harvests\nfarm,2023,2024\na,1,2\nb,3,4\n")) == ["farm", "2023", "2024"]


@pytest.mark.parametrize(
    "title", ["Sleep study, 2024\n\n", "Saved,today\nBy,me\n,\n", "# by us, v1, 2024\n# in kg, 2\n"]
)
@pytest.mark.parametrize("table", ["y\n1.5\n2\n3\n4\n", "g,y\na,1.5\nb,2\na,3\nb,4\n"])
def test_a_title_as_wide_as_a_narrow_table(title, table):
    assert encode(read(title + table)) == encode(read(table))


@pytest.mark.parametrize("top", ["g,y\n\na,\n", "g,y\n\na,NA\n", "g,y\na,oops\n", "g,y\na,1\n\ng,y\n"])
def test_no_row_of_data_passes_for_the_header(top):
    data = read(top + "b,2\nc,3\n")
    assert data["g"].to_json()[0] == "a"


@pytest.mark.parametrize(
    "rows",
    [
        "Poor,1\nGood,3\nAverage,2\nGood,2\nAverage,5\n",
        "HDL,1\nLDL,2\nTotal,3\nHDL,1\nLDL,3\nTotal,5\n",
        "".join(f"a,{2**power}\n" for power in [0, *range(12)]),
        "a,0\n" * 20 + "a,1\na,1\n",
    ],
    ids=["a rating", "a measure", "doubling", "rare events"],
)
def test_chance_does_not_make_a_row_a_total(rows):
    assert read("g,y\n" + rows)["y"].shape == (rows.count("\n"),)


def test_a_name_that_is_not_unicode_can_be_stored():
    assert encode(read('{"a\\ud800": [1]}')) == encode(from_python({"a?": [1]}))


def test_parquet_types():
    table = {
        "id": [2**60, 2**60 + 1],
        "gap": [1, None],
        "a.b": pa.array(["u", None]).dictionary_encode(),
        "price": [decimal.Decimal("1.50"), decimal.Decimal("2.25")],
        "m": [[1.0, 2.0], [3.0, 4.0]],
        "day": [datetime.date(2024, 1, 2)] * 2,
        "nested": [{"a": 1}, {"a": 2}],
        "blob": [b"\xff", b""],
    }
    data = read_table(parquet(table), None)
    assert data["id"].labels().levels == (str(2**60), str(2**60 + 1))
    assert data["gap"].missing.tolist() == data["a.b"].missing.tolist() == [False, True]
    assert data["price"].numbers().tolist() == [1.5, 2.25]
    assert data["m"].numbers().tolist() == table["m"]
    assert data["day"].numbers().tolist() == [19724] * 2
    for name, cause in [("nested", "nested"), ("blob", "UTF-8")]:
        with pytest.raises(InputError, match=cause):
            data[name].numbers()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"1,2\n3,4\n", "no header"),
        (b"y,x\n1,2\n1,5,2\n3,4\n", "Row 1 .* 3 fields"),
        (b"y,x\n1,2\n3,4\n5\n", "Row 2 .* 1 field "),
        (b"y\n1,5\n2,5\n3,5\n", "decimal commas"),
        (b'y,g\n1,a\n2,"b\n3,c\n4,d\n', "Row 1 .* quote"),
        (b'y,g\n1,a\n2,"b\n3,c\n4,"d\n', "Row 1 .* quote"),
        (b"g,y\na,1\nb,2\nc,4\nTotal,7\n", "Row 3 .* sums up"),
        (b"g,y\nTotal,7\na,1\nb,2\nc,4\n", "Row 0 .* sums up"),
        (b"g,y\na,1\nb,2\nc,6\nTotal,9\nMean,3\nSource: ours,\n", "sums up"),
        (b"g,y\na,1\na,2\nSubtotal,3\nb,4\nb,7\nSubtotal,11\n", "Row 2 .* sums up"),
        (b"g,y\na,1\na,2\na Total,3\nb,4\nb,7\nb Total,11\nGrand Total,14\n", "sums up"),
        (b"g,y\n" + b"a,1.1\nb,2.3\n" * 5 + b",17\n", "last row holds the sum of `y`"),
        (b"y\tx\tg\n1\t0.9\t0\t\n2\t4.2\t1.5\t\n", "row name from R"),
        (b'"y","x","g"\n"Fiat",0.9,0,\n"Ford",4.2,1.5,\n', "row name from R"),
        (b"name,y\nLee, Ann,1\nRoy, Al,2\n", "3 fields"),
        (b"y\tx\n0.5\t1\ta\n0.7\t2\tb\n", "3 fields"),
        (b"PK\x03\x04 cut short", "workbook"),
        (CLEAN.encode("latin-1"), "UTF-8"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0), "compressed"),
        (b'{"y": [1,]}', "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"PAR1 cut short PAR1", "Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_whole_is_refused_with_the_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        read_table(content, None)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"y,x,x\n1,2,3\n", "more than once"),
        (b'{"y": [1], "x": [2], "x": [3]}', "more than once"),
        (b"y,x\n1,caf\xe9\n", "UTF-8"),
        (b'y,x\n1,"1,5"\n', "decimal comma"),
        (b'y,x\n1,"1,234"\n', "thousands"),
        (b"y;x\n1;1,234\n", "thousands"),
        (b"y;x\n1;1.000\n", "thousands"),
        (b"y\tx\tz\n1\t1.234\t0,5\n", "thousands"),
        (b'{"y": [1], "x": [1e999]}', "not finite"),
        (b"y,x\n1,#DIV/0!\n", "spreadsheet's error"),
    ],
)
def test_a_doubtful_column_is_refused_only_when_used(content, cause):
    data = read_table(content, None)
    assert data["y"].numbers().tolist() == [1]
    assert not data["x"].is_text
    with pytest.raises(InputError, match=cause):
        data["x"].numbers()


@pytest.mark.parametrize("text", ["x;z\n1,234;0,5\n", "x;z\n1.234;0.5\n", "x,z\n1.234,5\n"])
def test_the_rest_of_the_table_settles_a_decimal_mark(text):
    assert read(text)["x"].numbers().tolist() == [1.234]


@pytest.mark.parametrize("separator", "\t,; ")
def test_row_names_with_a_blank_last_column_shift_nothing(separator):
    data = read('"y"|"x"|"g"\n"1"|0.92|0|\n"2"|4.21|1.5|\n"5"|5.22|3|\n'.replace("|", separator))
    assert [data[name].to_json() for name in "yxg"] == [[0.92, 4.21, 5.22], [0, 1.5, 3], [None] * 3]


@pytest.mark.parametrize(
    "text",
    ["y,x,g\nMazda,1.5,2,\nFiat,2.5,2,\n", "y,x,g\n3,1.5,2,\n7,2.5,2,\n", "id,y,g\n1,11,0.5,\n2,12,3,\n"],
)
def test_unquoted_row_names_with_a_blank_last_column_are_refused(text):
    with pytest.raises(InputError, match="row name from R"):
        read(text)


@pytest.mark.parametrize("text", ["id,y\n1,0.5,\n2,3,\n", '"k","y"\n"1","0.5",\n"2","3",\n'])
def test_a_column_of_ids_is_not_taken_for_row_names(text):
    assert read(text)["y"].to_json() == [0.5, 3]


@pytest.mark.parametrize(
    "text",
    [
        'x,z\n"1,000","1,420.6"\n7,2\n',
        "x;z\n1.000;1.420,6\n7;2\n",
        "x;z\n1 000;1\n7;2\n",
    ],
)
def test_one_column_shows_how_the_table_separates_thousands(text):
    assert read(text)["x"].numbers().tolist() == [1000, 7]


def test_version_numbers_do_not_turn_fractions_into_thousands():
    assert read("x,v\n1.234,1.200.300\n2.345,1.200.301\n")["x"].numbers().tolist() == [1.234, 2.345]


@pytest.mark.parametrize("row", [0, 150])
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "cell", ["a" * 140_000, '"' + 'one, two; ""x""\n' * 9000 + '"'], ids=["word", "prose"]
)
def test_a_long_cell_in_an_unused_column(cell, separator, row):
    rows = [["y", "note", "x"], *([str(i), cell if i == row else "a", "1"] for i in range(200))]
    assert read("\n".join(map(separator.join, rows)))["y"].to_json() == list(range(200))


def test_no_row_passes_for_a_comment_or_a_quotation():
    data = read('g,y\n#1,1\n\'a,2\nb\',3\n5" nail,4\n"two\nlines",5\nNA,NA\nTotal,9\n')
    assert data["g"].to_json() == ["#1", "'a", "b'", '5" nail', "two\nlines", None, "Total"]


@pytest.mark.parametrize("last", ["n/a", "oops", "1,5", "inf", "+nan"])
def test_the_last_cell_of_a_long_column_counts_like_the_first(last):
    values = np.random.default_rng(0).normal(size=30_000).tolist()
    x = read("x;n\n" + "".join(f"{value};1\n" for value in [*values, last]))["x"]
    assert not x.is_text
    assert x.take(np.arange(30_000)).numbers().tolist() == values
    if last == "n/a":
        assert x.missing[-1]
    else:
        with pytest.raises(InputError, match="row 30000"):
            x.numbers()


@pytest.mark.parametrize(
    "make",
    [
        lambda: parquet({"x": np.zeros(200_000)}),
        lambda: parquet(
            {"x": pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int8), ["a" * 100_000])},
            store_schema=False,
        ),
        lambda: b"a,b\n" + b"1,1\n" * 100_000,
        lambda: b'{"x":[' + b"1," * 200_000 + b"1]}",
    ],
    ids=["parquet of zeros", "parquet of one long text", "csv", "json"],
)
def test_a_small_file_of_a_large_table_is_refused(make):
    content = make()
    assert len(content) < 10**6
    with pytest.raises(LimitError, match="max_table_bytes"):
        read_table(content, None, Limits(max_table_bytes=10**6))


@settings(max_examples=200)
@given(st.lists(st.sampled_from([b"a", b"1", b".", b",", b";", b'"', b"\n", b"\r", b" ", b"\t", b"\xe9"])))
def test_any_bytes_give_a_rectangle_or_a_refusal(pieces):
    with contextlib.suppress(InputError):
        assert len({column.shape for column in read_table(b"".join(pieces), None).values()}) <= 1
