"""Decimal marks. `1,234` and `1.234` each have two readings; the rest of the table may settle which."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mixwell.data.cells import column_of_text, matches
from mixwell.data.column import Column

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

    @classmethod
    def seen_in(cls, samples: list[pa.Array], separator: str) -> "DecimalMarks":
        comma = any(_shows_decimals(cells, _WITH_COMMA, _GROUPED_BY_COMMA) for cells in samples)
        point = any(_shows_decimals(cells, _WITH_POINT, _GROUPED_BY_POINT) for cells in samples)
        return cls(separator, comma, point)

    def column(self, name: str, cells: pa.Array) -> Column:
        """From trimmed cells. What stays ambiguous is refused as a number, and still serves as a label."""
        # Between commas, a quoted "1,2" is as likely a list as a number.
        if self.comma and self.separator != "," and _all(cells, _WITH_COMMA):
            if not self.point or not _all(cells, _GROUPED_BY_COMMA):
                return column_of_text(name, pc.replace_substring(cells, ",", "."))
        elif not self.point and (self.comma or self.separator == ";") and _all(cells, _GROUPED_BY_POINT):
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


def _all(cells: pa.Array, pattern: str) -> bool:
    parts = (cells[:100], cells)  # Most columns fail at once.
    return all(pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py() for part in parts)


def _shows_decimals(cells: pa.Array, number: str, grouped: str) -> bool:
    return _all(cells, number) and bool((matches(cells, "[.,]") & ~matches(cells, grouped)).any())
