"""What the text of a cell means. Patterns in plain strings suit both Python's engine and Arrow's."""

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from mixwell.data import times

EXACT_INTEGERS = 2**53

# "." is Stata's and SAS's. "None" and "-" are left out: they are often real categories.
MISSING_VALUES = (
    "",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "NaN",
    "nan",
    "NAN",
    "NaT",
    "null",
    "NULL",
    "\\N",
    ".",
)
TRUTHS = {"false": 0.0, "true": 1.0}
NUMBER = r"^[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?$"
# The spellings that `label_of` gives back, whose text need not be kept.
PLAIN_NUMBER = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]*[1-9]|\.0*)?$"

_SIGN = r"[-+−–]?"
_MONEY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽]|USD|EUR|GBP|CHF)"
_DIGITS = r"[.,]?\d[\d.,'’\s]*"
_NOT_FINITE = "which is not finite. Correct it or leave it empty."
_IS_DATE = "which is a date or time. Write the whole column like 2024-03-15, or as numbers."
_IS_DURATION = "which is a duration. Give it as a number in the unit that you want, such as days."

# Cells that were meant as quantities. They must never pass for categories.
_NEAR_NUMBERS = [
    (re.compile(pattern, re.IGNORECASE), reason)
    for pattern, reason in [
        (rf"{_SIGN}(inf|infinity|∞)", _NOT_FINITE),
        (
            r"#(DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?)",
            "which is a spreadsheet's error. Correct it or leave it empty.",
        ),
        (r"(?-i:\.[a-z])", "which is one of Stata's codes for a missing value. Leave it empty."),
        (r"[-－]?[０-９][０-９.,．，]*", "which has full-width digits. Write numbers like 1234.5."),
        (times.DATE_OR_TIME, _IS_DATE),
        (times.DURATION, _IS_DURATION),
        (
            rf"{_SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}",
            "where the mark could be a decimal one or separate thousands. Write numbers like 1234.5.",
        ),
        (rf"{_SIGN}\d*,\d+(e[-+]?\d+)?", "which seems to have a decimal comma. Write numbers like 1234.5."),
        (
            rf"{_SIGN}\d{{1,3}}([.,'’\s]\d{{2,3}})+([.,]\d+)?",
            "which has thousands separators. Write numbers like 1234.5.",
        ),
        (
            rf"[(<>≤≥~=\"']*\s?{_SIGN}{_MONEY}?\s?{_SIGN}{_DIGITS}(%|‰|{_MONEY})?[-)\"]?",
            "which has marks around its digits. Write the bare number, like -1234.5.",
        ),
    ]
]
# A label can look like one of these by chance, so they count only if most of a column's labels do.
_LIKELY_TIMES = re.compile(f"{times.PERIOD}|{times.ISO_DURATION}", re.IGNORECASE)
_WITH_UNIT = re.compile(rf"{_SIGN}{_DIGITS}(°?[^\W\d]+(?:/\w+)?)")
_BOUND = re.compile(rf"([<>]=?|[≤≥]|=<)\s?{_SIGN}{_MONEY}?\s?{_DIGITS}(%|{_MONEY})?|{_DIGITS}-")
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\ufeff]")
_MAX_QUANTITY_LENGTH = 64
_MAX_QUOTED_LENGTH = 40


def number_in(text: str) -> float:
    return float(text) if re.match(NUMBER, text) else TRUTHS.get(text.lower(), math.nan)


def label_of(number: float) -> str:
    """A number as a label: 308.0 is `308`."""
    if number.is_integer() and abs(number) <= EXACT_INTEGERS:
        return str(int(number))
    return np.format_float_positional(number, trim="-")


def are_words(texts: Sequence[str]) -> bool:
    """Whether these distinct texts, none of which parses as a number, can only be categories."""
    # Among words, "<25" is a class like "25-34". Alone, it is a measurement that was cut off.
    texts = (
        [text for text in texts if not _BOUND.fullmatch(text[:_MAX_QUANTITY_LENGTH])]
        if len(texts) > 1
        else texts
    )
    if not texts:
        return True
    if any(map(_near_number, texts)):
        return False
    if 2 * sum(bool(_LIKELY_TIMES.fullmatch(text)) for text in texts) > len(texts):
        return False
    # "5 kg" and "7 kg" are quantities; "1st" and "2nd" are not.
    units = {match and match[1] for match in (_WITH_UNIT.fullmatch(t[:_MAX_QUANTITY_LENGTH]) for t in texts)}
    return None in units or len(units) > 1


def why_not_a_number(text: str) -> str:
    if math.isinf(number_in(text)):
        return _NOT_FINITE
    if re.fullmatch(times.PERIOD, text, re.IGNORECASE):
        return _IS_DATE
    if re.fullmatch(f"{times.ISO_DURATION}|{times.COUNT_OF_UNITS}", text):
        return _IS_DURATION
    return _near_number(text) or "which is not a number. Correct it, or leave it empty if it is missing."


def folded(label: str) -> str:
    """Equal for labels that differ only by case, width, spacing or a trailing full stop."""
    plain = " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFKC", label)).casefold().split())
    return plain.rstrip(".。") or plain


def two_spellings(labels: Sequence[str]) -> list[tuple[str, str]]:
    """The pairs of these distinct labels that are probably one."""
    seen: dict[str, str] = {}
    return [(first, label) for label in labels if (first := seen.setdefault(folded(label), label)) != label]


def quoted(text: str) -> str:
    return f'"{text[:_MAX_QUOTED_LENGTH]}…"' if len(text) > _MAX_QUOTED_LENGTH else f'"{text}"'


def _near_number(text: str) -> str | None:
    if len(text) > _MAX_QUANTITY_LENGTH:
        return None
    return next((reason for pattern, reason in _NEAR_NUMBERS if pattern.fullmatch(text)), None)
