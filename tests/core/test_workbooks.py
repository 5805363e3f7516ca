import datetime
import io
import zipfile

import openpyxl
import pytest

from mixwell.data import encode, from_python, read_table
from mixwell.errors import InputError, LimitError
from mixwell.schema.limits import Limits

COLUMNS = {"y": [1.234, -2.25e-7, 300], "g": ["Zürich", 'a, "b"', None], "ok": [True, False, True]}
TABLE = [list(COLUMNS), *map(list, zip(*COLUMNS.values(), strict=True))]


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "sheets",
    [
        {"data": TABLE},
        {"data": [["Sleep study"], [], *([None, *row] for row in TABLE), []]},
        {"empty": [], "notes": [["About"], ["Saved by", "me"]], "data": TABLE, "sums": [["n"], [3], [4]]},
        {"hidden": [TABLE[0], [1, "a", True], [2, "a", True]], "data": TABLE},
    ],
    ids=["clean", "title and margin", "other sheets", "hidden sheet"],
)
def test_a_workbook_gives_the_same_data(sheets):
    assert encode(read_table(workbook(**sheets))) == encode(from_python(COLUMNS))


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (datetime.date(2024, 1, 2), "date"),
        (datetime.time(9, 30), "time"),
        (datetime.timedelta(hours=30), "duration"),
        ("#DIV/0!", "spreadsheet's error"),
        ("1,234", "thousands"),
    ],
)
def test_a_cell_that_is_no_number_is_refused_with_the_cause(cell, cause):
    x = read_table(workbook(data=[["y", "x"], [1, 2], [2, cell]]))["x"]
    with pytest.raises(InputError, match=f"row 1 .*{cause}"):
        x.numbers()


@pytest.mark.parametrize(
    ("sheets", "cause"),
    [
        ({"data": []}, "no visible sheet"),
        ({"first": TABLE, "second": TABLE}, '"first" and "second" have the same columns'),
        ({"data": [["g", "y"], ["a", 1], ["b", 2], ["c", 4], ["Total", 7]]}, "sums up"),
    ],
)
def test_a_workbook_that_cannot_be_read_whole(sheets, cause):
    with pytest.raises(InputError, match=cause):
        read_table(workbook(**sheets))


def test_a_workbook_that_unpacks_hugely_is_refused_unread():
    file = io.BytesIO(workbook(data=TABLE))
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/filler.xml", bytes(10**7))
    with pytest.raises(LimitError, match="unpacks"):
        read_table(file.getvalue())


def test_one_far_cell_cannot_widen_a_table_past_the_limit():
    content = workbook(data=[["y"], {9000: 1}, *[[1]] * 200])
    with pytest.raises(LimitError, match="once read"):
        read_table(content, None, Limits(max_table_bytes=10**6))
