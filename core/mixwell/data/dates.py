"""Reads dates as days since 1 January 1970, as R counts them. A time of day is a fraction of a day."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache

import numpy as np

from mixwell.data import times
from mixwell.numerics.arrays import Floats

_EPOCH = date(1970, 1, 1).toordinal()
_SECONDS = 86_400
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.]*(Z|[-+][\d:]+)?)?")
_CLOCK = re.compile(
    r"(?:T|:|,? )(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?\s?(?:([ap])m)?"
    r"\s?(?:Z|UTC|GMT)?(?:([-+]\d\d):?(\d\d)?)?$",
    re.IGNORECASE,
)
_DAY = re.compile(f"({times.WEEKDAY})?(?P<day>{times.DATE}|{times.MONTH_OF_YEAR})", re.IGNORECASE)
# Two digits of a year mean the 2000s below this range, and the 1900s above it. Inside, they may mean either.
_EITHER_CENTURY = range(50, 70)
_WRITE_ISO = "Write dates like 2024-03-15."

_Fields = tuple[int, int, int]


@dataclass(frozen=True)
class Dates:
    days: Floats
    """For each text; NaN if it is no date."""
    day_first: bool | None = None
    """Whether dates like 15/03/2024 showed that the day or the month comes first."""
    doubt: tuple[int, str] | None = None
    """A text that could mean two dates, and why."""


def looks_like_date(text: str) -> bool:
    return bool(_DAY.fullmatch(_CLOCK.sub("", text[:64])))


def read_dates(texts: Sequence[str], day_first: bool | None = None, *, settled: bool = False) -> Dates:
    """The whole column settles the order of day and month. If it cannot, `day_first` does.

    With `settled`, the texts are some of a column that left no doubt, so their own pattern raises none.
    """
    days, fractions = np.full(len(texts), np.nan), np.zeros(len(texts))
    unsettled: dict[int, _Fields] = {}
    split, doubt = cache(_split), None
    for place, text in enumerate(texts):
        if _ISO.fullmatch(text):
            days[place] = _from_iso(text)
            continue
        clock = _CLOCK.search(text[:64])
        day = text[: clock.start()] if clock else text
        fields, is_ordered = split(day) if len(day) <= 64 else (None, True)
        fractions[place] = _fraction(clock) if clock else 0
        if isinstance(fields, str):
            doubt = doubt or (place, fields)
        elif fields and is_ordered:
            days[place] = _days(*fields)
        elif fields:
            unsettled[place] = fields
    if unsettled:
        days[list(unsettled)], day_first, unclear = _settled(unsettled, day_first, year_is_last=settled)
        doubt = doubt or unclear
    if not settled and len(texts) > 1 and all(map(_spans_two_years, texts)):
        doubt = (0, f"which may be a month or a span of two years. {_WRITE_ISO}")
    return Dates(days + fractions, day_first, doubt)


def _settled(
    unsettled: dict[int, _Fields], day_first: bool | None, *, year_is_last: bool
) -> tuple[Floats, bool | None, tuple[int, str] | None]:
    """Of fields that end with the year, or seem to."""
    places, fields = list(unsettled), list(unsettled.values())
    by_day = np.array([_days(year, second, first) for first, second, year in fields])
    by_month = np.array([_days(year, first, second) for first, second, year in fields])
    if not year_is_last and all(
        last < 100 and np.isfinite(_days(first, second, last)) for first, second, last in fields
    ):
        # Days vary more than years do.
        firsts, _, lasts = (len(set(each)) for each in zip(*fields, strict=True))
        if firsts < lasts:
            return by_day, None, (places[0], f"where the year may come first or last. {_WRITE_ISO}")
    failures = int(np.isnan(by_day).sum()) - int(np.isnan(by_month).sum())
    if day_first is None and failures:
        day_first = failures < 0
    differing = np.flatnonzero(np.isfinite(by_day + by_month) & (by_day != by_month))
    if day_first is None and len(differing):
        return (
            by_day,
            None,
            (places[differing[0]], f"where the day or the month may come first. {_WRITE_ISO}"),
        )
    return by_month if day_first is False else by_day, day_first, None


def _split(text: str) -> tuple[_Fields | str | None, bool]:
    """Its numbers, or why they are in doubt; and whether they are known to be year, month and day."""
    found = _DAY.fullmatch(text)
    if not found:
        return None, True
    parts = re.findall(r"\d+", found["day"])
    numbers = list(map(int, parts))
    name = re.search("|".join(_MONTHS), found["day"].lower())
    year_first = len(parts[0]) == 4
    year = numbers.pop(0 if year_first else -1)
    if not year_first and len(parts[-1]) != 4:
        if len(parts) + bool(name) < 3:
            return f"a date whose number may be the day or the year. {_WRITE_ISO}", True
        if len(parts[-1]) != 2 or year in _EITHER_CENTURY:
            return f"a date whose century is not clear. {_WRITE_ISO}", True
    if name:
        return (year, _MONTHS.index(name[0]) + 1, numbers[0] if numbers else 1), True
    if year_first or len(numbers) == 1:
        return (year, numbers[0], numbers[1] if len(numbers) > 1 else 1), True
    if "." in found["day"] and len(parts[-1]) == 4:  # No country writes the month first with dots.
        return (year, numbers[1], numbers[0]), True
    return (numbers[0], numbers[1], year), False


def _days(year: int, month: int, day: int) -> float:
    year += 0 if year >= 100 else 2000 if year < _EITHER_CENTURY.start else 1900
    try:
        return date(year, month, day).toordinal() - _EPOCH
    except ValueError:
        return np.nan


def _from_iso(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return np.nan
    offset = moment.utcoffset()
    seconds = 3600 * moment.hour + 60 * moment.minute + moment.second + moment.microsecond / 1e6
    return moment.toordinal() - _EPOCH + (seconds - (offset.total_seconds() if offset else 0)) / _SECONDS


def _fraction(clock: re.Match[str]) -> float:
    hours, minutes, seconds, half, zone_hours, zone_minutes = clock.groups()
    hour = int(hours) % 12 + 12 * (half.lower() == "p") if half else int(hours)
    if int(hours) > (12 if half else 24) or int(minutes) > 59:
        return np.nan
    zone = (
        (60 * abs(int(zone_hours)) + int(zone_minutes or 0)) * int(zone_hours[0] + "1") if zone_hours else 0
    )
    return (60 * (60 * hour + int(minutes) - zone) + float(seconds or 0)) / _SECONDS


def _spans_two_years(text: str) -> bool:
    """As the season 2011-12 does."""
    return bool(re.fullmatch(r"\d{4}[-/]\d\d", text)) and (int(text[:4]) + 1) % 100 == int(text[5:])
