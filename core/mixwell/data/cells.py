"""Parses cells of text into a column, with Arrow's kernels, which release the GIL."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mixwell.data import spelling
from mixwell.data.column import Column, Dictionary
from mixwell.data.thousands import Grouping, grouping_of
from mixwell.numerics.arrays import Flags, Floats

# Fractions with more distinct values than this are measurements, whose spelling cannot matter.
_MAX_FRACTIONAL_LABELS = 20_000


def trimmed(cells: pa.Array) -> pa.Array:
    """As strings without surrounding spaces, and null where they spell a missing value."""
    cells = pc.utf8_trim_whitespace(cells.cast(pa.large_string()))
    missing = pc.is_in(cells, pa.array(spelling.MISSING_VALUES, cells.type))
    return pc.if_else(missing, None, cells) if pc.any(missing).as_py() else cells


def matches(cells: pa.Array, pattern: str) -> Flags:
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))


def column_of_text(
    name: str, cells: pa.Array, *, verbatim: bool = False, grouping: Grouping | None = None
) -> Column:
    """From trimmed cells. The text is kept only if it says more than the numbers do: `01`, `1.10`, a word."""
    measurements = None if verbatim or grouping else _measurements(cells)
    if measurements is not None:
        return Column(name, measurements)
    codes, distinct = _encode(cells)
    grouping = grouping or grouping_of(distinct)
    verbatim = verbatim or grouping is not None  # `1.000` may be a thousand, and must not become `1`.
    merged, distinct = _encode(distinct if verbatim else _normalised(distinct))
    numbers = _parse(grouping.plain(distinct) if grouping else distinct)
    plain = matches(distinct, spelling.PLAIN_NUMBER) | matches(distinct, "^(?i:true|false)$")
    if plain.all() and not verbatim:
        return Column(name, np.append(numbers[merged], np.nan)[codes])
    order = np.asarray(pc.sort_indices(distinct))
    if not np.isnan(numbers).any():
        order = order[np.argsort(numbers[order], kind="stable")]
    ranks = np.append(np.argsort(order)[merged], -1).astype(np.int32)
    _, offsets, utf8 = distinct.take(order).buffers()
    ends = np.frombuffer(offsets, np.int64, len(order) + 1)
    return Column(
        name, ranks[codes], Dictionary(np.frombuffer(utf8, np.uint8, ends[-1]), ends, numbers[order])
    )


def _measurements(cells: pa.Array) -> Floats | None:
    """A fast path for a long column of distinct fractions, which needs no dictionary."""
    if len(cells) <= _MAX_FRACTIONAL_LABELS:
        return None
    try:
        numbers: Floats = np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    sample = numbers[: 4 * _MAX_FRACTIONAL_LABELS]
    varied = len(np.unique(sample[sample != np.floor(sample)])) > _MAX_FRACTIONAL_LABELS
    return numbers if varied and np.isnan(numbers).sum() == cells.null_count else None


def _encode(cells: pa.Array) -> tuple[NDArray[np.int32], pa.Array]:
    encoded = cells.dictionary_encode()
    return np.asarray(encoded.indices.fill_null(-1)), encoded.dictionary


def _normalised(texts: pa.Array) -> pa.Array:
    """One spelling for what a reader takes to be the same: `308.0` and `308`, `é` in one code or two."""
    texts = pc.replace_substring_regex(texts, r"^(-?[0-9]+)\.0*$", r"\1")
    if pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        return texts
    texts = pa.array([unicodedata.normalize("NFC", text) for text in texts.to_pylist()], texts.type)
    return pc.replace_substring_regex(texts, r"^−([0-9.])", r"-\1")


def _parse(texts: pa.Array) -> Floats:
    numbers = np.array(pc.if_else(matches(texts, spelling.NUMBER), texts, None).cast(pa.float64()))
    for word, value in spelling.TRUTHS.items():
        numbers[matches(texts, f"^(?i:{word})$")] = value
    return numbers
