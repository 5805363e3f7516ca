"""Decimal marks. `1,234` and `1.234` each have two readings; the rest of the table may settle which."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mixwell.data.cells import column_of_text, matches
from mixwell.data.column import Column
from mixwell.data.thousands import GROUPINGS, Grouping, all_match

_WITH_COMMA = r"^[-+]?[0-9]+(,[0-9]+)?([eE][-+]?[0-9]+)?$"
_WITH_POINT = r"^[-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?$"
_GROUPED_BY_COMMA = r"^[-+]?([0-9]+|[1-9][0-9]{0,2},[0-9]{3})$"
_GROUPED_BY_POINT = r"^[-+]?([0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})$"


@dataclass(frozen=True)
class DecimalMarks:
    """Whether any column of a table has an unambiguous decimal comma, or decimal point."""

    separator: str
    comma: bool
    point: bool
    grouping: Grouping | None = None
    """Set if a cell like `1,234.5` shows both marks, and no column contradicts it."""

    @classmethod
    def seen_in(cls, samples: list[pa.Array], separator: str) -> "DecimalMarks":
        comma = any(_shows_decimals(cells, _WITH_COMMA, _GROUPED_BY_COMMA) for cells in samples)
        point = any(_shows_decimals(cells, _WITH_POINT, _GROUPED_BY_POINT) for cells in samples)
        shown = [grouping for grouping in GROUPINGS if any(map(grouping.is_complete_in, samples))]
        comma |= any(grouping.decimal_mark == "," for grouping in shown)
        point |= any(grouping.decimal_mark == "." for grouping in shown)
        return cls(separator, comma, point, shown[0] if len(shown) == 1 and comma != point else None)

    def column(self, name: str, cells: pa.Array) -> Column:
        """From trimmed cells. What stays ambiguous is refused as a number, and still serves as a label."""
        grouping = self.grouping
        if grouping and grouping.fits(cells) and matches(cells, f"[{grouping.separators}]").any():
            return column_of_text(name, cells, grouping=grouping)
        # Between commas, a quoted "1,2" is as likely a list as a number.
        if self.comma and self.separator != "," and all_match(cells, _WITH_COMMA):
            if not self.point or not all_match(cells, _GROUPED_BY_COMMA):
                return column_of_text(name, pc.replace_substring(cells, ",", "."))
        elif not self.point and (self.comma or self.separator == ";") and all_match(cells, _GROUPED_BY_POINT):
            return _without_fractions(name, cells)
        return column_of_text(name, cells)


def _without_fractions(name: str, cells: pa.Array) -> Column:
    """Where `1.234` is ambiguous, it serves as a label and is refused as a number."""
    if not matches(cells, r"\.").any():
        return column_of_text(name, cells)
    column = column_of_text(name, cells, verbatim=True)
    assert column.texts is not None
    pointed = ["." in text for text in column.texts.pick(np.arange(len(column.texts.numbers)))]
    numbers = np.where(pointed, np.nan, column.texts.numbers)
    return replace(column, texts=replace(column.texts, numbers=numbers))


def _shows_decimals(cells: pa.Array, number: str, grouped: str) -> bool:
    return all_match(cells, number) and bool((matches(cells, "[.,]") & ~matches(cells, grouped)).any())
