"""Numbers with thousands separators. They are read only where a cell shows which mark is which."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

_FIRST_CELLS = 100
_SPACES = " \u00a0\u2009\u202f'’"  # Apostrophes are the Swiss way. None of these is ever a decimal mark.


@dataclass(frozen=True)
class Grouping:
    """One way to write numbers, such as `1,234.5`."""

    separators: str
    decimal_mark: str

    def fits(self, cells: pa.Array) -> bool:
        """Whether every cell is a number written this way, with or without separators."""
        mark = f"[{self.separators}]"
        usual = f"[1-9][0-9]{{0,2}}({mark}[0-9]{{3}})+"
        indian = "|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}" if self.separators == "," else ""
        return all_match(cells, f"^[-+−]?([0-9]+|{usual}{indian})([{self.decimal_mark}][0-9]+)?$")

    def is_complete_in(self, cells: pa.Array) -> bool:
        """Whether the cells fit, and one has both a separator and a decimal mark."""
        return self.fits(cells) and _any_match(cells, f"[{self.separators}].*[{self.decimal_mark}]")

    def plain(self, cells: pa.Array) -> pa.Array:
        """The cells written like `1234.5`."""
        digits = pc.replace_substring_regex(cells, f"[{self.separators}]", "")
        return pc.replace_substring(pc.replace_substring(digits, self.decimal_mark, "."), "−", "-")


GROUPINGS = (Grouping(",", "."), Grouping(".", ","), Grouping(_SPACES, "."), Grouping(_SPACES, ","))


def grouping_of(cells: pa.Array) -> Grouping | None:
    """The way that these cells are written, if they have separators and can be read in only one way."""
    # A lone comma or point, as in 1,234, could be either mark.
    beyond_doubt = f"[,.].*[,.]|[{_SPACES}]"
    if not all_match(cells, f"^[-+−]?[0-9,.{_SPACES}]+$") or not _any_match(cells, beyond_doubt):
        return None
    return next((grouping for grouping in GROUPINGS if grouping.fits(cells)), None)


def all_match(cells: pa.Array, pattern: str) -> bool:
    parts = (cells[:_FIRST_CELLS], cells)  # Most columns fail at once.
    return all(pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py() for part in parts)


def _any_match(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())
