"""A column keeps what the user gave. It is checked only when a model reads it, as numbers or as labels."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, NoReturn
from weakref import WeakKeyDictionary

import numpy as np
import orjson
from numpy.typing import NDArray

from mixwell.data import spelling
from mixwell.data.dates import Dates, looks_like_date, read_dates
from mixwell.errors import column_refusal
from mixwell.numerics.arrays import Flags, Floats, Ints
from mixwell.numerics.distinct import distinct

_MAX_PAIRS_SHOWN = 5
_DATES_SAMPLED = 20


class Labels(NamedTuple):
    codes: Ints
    """Indices into `levels`; -1 where missing."""
    levels: tuple[str, ...]
    """Those that occur: in their declared order, or by value if all are numbers, or else by code point."""


@dataclass(frozen=True, eq=False)
class Dictionary:
    """A text column's distinct values, in order. Packed, so that a column of ids costs no Python objects."""

    utf8: NDArray[np.uint8]
    offsets: Ints
    numbers: Floats
    """The value of each text; NaN if it has none."""

    @classmethod
    def of(cls, texts: Sequence[str], numbers: Floats) -> "Dictionary":
        encoded = [text.encode() for text in texts]
        offsets = np.array([0, *itertools.accumulate(map(len, encoded))], np.int64)
        return cls(np.frombuffer(b"".join(encoded), np.uint8), offsets, numbers)

    def pick(self, indices: Ints) -> list[str]:
        packed = self.utf8.data
        starts, ends = self.offsets[indices].tolist(), self.offsets[indices + 1].tolist()
        return [str(packed[start:end], "utf-8") for start, end in zip(starts, ends, strict=True)]


# A column is copied for each subset of its rows, and a million dates take seconds to read.
_DATES: WeakKeyDictionary[Dictionary, dict[bool | None, Dates]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Column:
    """A scalar, vector or matrix. Arrays that it returns may be shared and read-only."""

    name: str
    cells: NDArray[Any]
    """Floats with NaN where missing; or, with `texts`, indices into them with -1 where missing."""
    texts: Dictionary | None = None
    fault: str | None = None
    """Why the column cannot be used, if it cannot."""
    source: str | None = None
    """The JSON that was given, kept where only a Stan program can make sense of it."""
    rows: Ints | None = None
    """The user's row numbers, after `take`."""
    declared: Literal["unordered", "ordered"] | None = None
    """Set if the user's table gave the column a categorical type. `texts` is then in the declared order."""
    as_written: bool = False
    """Whether to skip the checks for labels that are misspelt, or are quantities in disguise."""
    day_first: bool | None = None
    """How to read a date like 01/02/2024, if other data has shown that."""
    dates_settled: bool = False
    """Whether these rows are from a longer column that left no doubt about how to read its dates."""

    @classmethod
    def of_labels(cls, name: str, labels: Labels) -> "Column":
        """The levels keep the order given."""
        numbers = np.array([spelling.number_in(level) for level in labels.levels], np.float64)
        return cls(name, np.asarray(labels.codes, np.int32), Dictionary.of(labels.levels, numbers))

    @classmethod
    def unusable(cls, name: str, rows: int, fault: str, source: str | None = None) -> "Column":
        return cls(name, np.zeros(rows), fault=fault, source=source)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape

    @property
    def nbytes(self) -> int:
        parts = vars(self.texts).values() if self.texts else ()
        return self.cells.nbytes + sum(part.nbytes for part in parts)

    @property
    def missing(self) -> Flags:
        self._check_usable()
        return np.asarray(np.isnan(self.cells) if self.texts is None else self.cells < 0)

    @cached_property
    def is_text(self) -> bool:
        """Whether the cells can only be categories: they are declared so, or none resembles a quantity."""
        if self.texts is None or not self._used.size:
            return False
        if self.declared:
            return True
        if not np.isnan(self.texts.numbers[self._used]).all():
            return False
        if self.dates and np.isfinite(self.dates.days[self._used]).all():
            return False
        return self.as_written or spelling.are_words(self.texts.pick(self._used))

    @cached_property
    def dates(self) -> Dates | None:
        """Its texts as dates, if most look like dates and none is a number."""
        if self.texts is None or self.declared or not np.isnan(self.texts.numbers[self._used]).all():
            return None
        sample = self.texts.pick(self._used[:: len(self._used) // _DATES_SAMPLED + 1])
        if 2 * sum(map(looks_like_date, sample)) <= len(sample):
            return None
        known = _DATES.setdefault(self.texts, {})
        if self.day_first not in known:
            texts = self.texts.pick(np.arange(len(self.texts.numbers)))
            known[self.day_first] = read_dates(texts, self.day_first, settled=self.dates_settled)
        return known[self.day_first]

    @property
    def categories(self) -> tuple[str, ...]:
        """The declared levels, with those that no row has. Empty if none were declared."""
        if not (self.declared and self.texts):
            return ()
        return tuple(self.texts.pick(np.arange(len(self.texts.numbers))))

    @property
    def has_given_order(self) -> bool:
        """Whether the user chose the order of the categories.

        Libraries order those of an unordered type themselves: by sorting, or as the rows first have them.
        """
        if self.declared != "unordered":
            return self.declared == "ordered"
        categories, codes = self.categories, self.cells[self.cells >= 0]
        first_rows = np.unique(codes, return_index=True)[1]
        as_met = len(first_rows) == len(categories) and (np.diff(first_rows) > 0).all()
        return not (as_met or list(categories) == sorted(categories))

    def numbers(self) -> Floats:
        """NaN exactly where missing, and finite elsewhere. A date is a number of days."""
        self._check_usable()
        if self.declared:
            reason = "is declared as categories, where numbers are needed. Give it a numeric type."
            raise column_refusal(self.name, reason)
        values = self._days(self.dates) if self.dates else self.numbers_or_nan()
        wrong = ~(np.isfinite(values) | self.missing)
        if wrong.any():
            self._refuse_cells(np.flatnonzero(wrong))
        return values

    def numbers_or_nan(self) -> Floats:
        """Unchecked: NaN where a cell is missing or is not a number."""
        if self.texts is None:
            return self.cells
        return np.asarray(np.append(self.texts.numbers, np.nan)[self.cells])

    def labels(self) -> Labels:
        return self._labels

    @cached_property
    def _labels(self) -> Labels:
        self._check_usable()
        if self.texts is None:
            present, codes = ~self.missing, np.full(self.shape, -1, np.int64)
            values, codes[present] = distinct(self.cells[present])
            return Labels(codes, tuple(map(spelling.label_of, values.tolist())))
        renumbered = np.full(len(self.texts.numbers) + 1, -1, np.int64)
        renumbered[self._used] = np.arange(len(self._used))
        labels = Labels(np.asarray(renumbered[self.cells]), tuple(self.texts.pick(self._used)))
        if not (self.declared or self.as_written) and (spellings := spelling.two_spellings(labels.levels)):
            self._refuse_spellings(labels, spellings)
        return labels

    def take(self, rows: Ints) -> "Column":
        """These rows. Errors still name the rows as the user counts them."""
        rows = np.asarray(rows, np.int64)
        origins = rows if self.rows is None else self.rows[rows]
        return replace(self, cells=self.cells[rows], source=None, rows=origins)

    def row_number(self, index: int) -> int:
        return int(index if self.rows is None else self.rows[index])

    def to_json(self) -> Any:
        """Nested lists in Stan's form: whole numbers are ints, infinities "Inf", and missing values None."""
        if self.source is not None:
            return orjson.loads(self.source)
        self._check_usable()
        if self.texts is None:
            return _json_numbers(self.cells).tolist()
        cells = _json_numbers(np.append(self.texts.numbers, np.nan))
        words = np.flatnonzero(~np.isfinite(self.texts.numbers))
        cells[words] = self.texts.pick(words)
        return np.asarray(cells[self.cells], object).tolist()

    @cached_property
    def _used(self) -> Ints:
        return np.flatnonzero(np.bincount(self.cells.ravel() + 1)[1:])

    def _days(self, dates: Dates) -> Floats:
        days = np.asarray(np.append(dates.days, np.nan)[self.cells])
        unread = np.isnan(days) & ~self.missing
        if dates.doubt:
            text, reason = dates.doubt
            # If the text's own rows were dropped, the first of the others stands for them.
            self._refuse_cells(
                np.argmax(~self.missing + 1 * (self.cells == text), keepdims=True).ravel(), reason
            )
        if unread.any():
            reason = (
                "which is not a valid date like the others. Correct it, or leave it empty if it is missing."
            )
            self._refuse_cells(np.flatnonzero(unread), reason)
        return days

    def _check_usable(self) -> None:
        if self.fault:
            raise column_refusal(self.name, self.fault)

    def _refuse_spellings(self, labels: Labels, pairs: list[tuple[str, str]]) -> NoReturn:
        """Points at the rarer spelling, which is more likely the mistake."""
        spellings, *others = pairs[:_MAX_PAIRS_SHOWN]
        likewise = "".join(f" Also {spelling.quoted(a)} and {spelling.quoted(b)}." for a, b in others)
        places = [np.argwhere(np.atleast_1d(labels.codes) == labels.levels.index(s))[:, 0] for s in spellings]
        rare = int(len(places[1]) <= len(places[0]))
        row = self.row_number(places[rare][0])
        reason = (
            f"holds both {spelling.quoted(spellings[1 - rare])} and, in row {row} (counting from 0), "
            f"{spelling.quoted(spellings[rare])}.{likewise} If they are one category, spell them alike. "
            f"If they are two, write `C({self.name})` to take the labels as written."
        )
        raise column_refusal(self.name, reason, row)

    def _refuse_cells(self, places: Ints, reason: str = "") -> NoReturn:
        cell = self.cells.ravel()[places[:1]]
        text = self.texts.pick(cell)[0] if self.texts else str(cell[0])
        found, row = f"holds {spelling.quoted(text)}", None
        if self.shape:
            row = self.row_number(int(np.unravel_index(places[0], self.shape)[0]))
            found += f" in row {row} (counting from 0)"
        others = f" In all, {len(places):,} cells are not numbers." if len(places) > 1 else ""
        raise column_refusal(self.name, f"{found}, {reason or spelling.why_not_a_number(text)}{others}", row)


Data = Mapping[str, Column]


def _json_numbers(values: Floats) -> NDArray[np.object_]:
    whole = (values == np.floor(values)) & (np.abs(values) <= spelling.EXACT_INTEGERS)
    cells = values.astype(object)
    cells[whole] = values[whole].astype(np.int64)
    cells[np.isnan(values)] = None
    cells[values == np.inf] = "Inf"
    cells[values == -np.inf] = "-Inf"
    return cells
