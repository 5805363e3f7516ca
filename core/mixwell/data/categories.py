"""Columns whose type is categorical: a pandas Categorical, a Polars Enum, an Arrow dictionary."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mixwell.data.column import Column, Labels
from mixwell.numerics.arrays import Ints

if TYPE_CHECKING:
    import pyarrow as pa


def categorical(categories: Column, codes: Ints, *, ordered: bool) -> Column:
    """`codes` index the cells of `categories`, with -1 for a missing value.

    The categories were read like any cells, so that `2.0` is the label `2` and `NA` is missing here too.
    """
    if categories.fault or len(categories.shape) != 1:
        return Column.unusable(categories.name, len(codes), "has categories that are not numbers or text.")
    spelt, levels = replace(categories, as_written=True).labels()
    order = list(dict.fromkeys(spelt[spelt >= 0].tolist()))
    ranks = np.full(len(levels) + 1, -1)
    ranks[order] = np.arange(len(order))
    labels = Labels(ranks[np.append(spelt, -1)[codes]], tuple(levels[code] for code in order))
    return replace(Column.of_labels(categories.name, labels), declared="ordered" if ordered else "unordered")


def undeclared_order(values: Column, *, ordered: bool = False) -> Column:
    """Categories whose order was not given, or was not kept by a file. They sort as plain labels do."""
    if values.fault:
        return values
    labels = replace(values, as_written=True).labels()
    return replace(Column.of_labels(values.name, labels), declared="ordered" if ordered else "unordered")


def split_dictionary(cells: "pa.ChunkedArray") -> tuple["pa.Array", Ints]:
    """The categories of an Arrow dictionary column, and each row's code."""
    import pyarrow as pa

    # Each chunk has a dictionary of its own. They are joined end to end, and `categorical` merges repeats.
    dictionaries, codes, start = [pa.array([], cells.type.value_type)], [np.empty(0, np.int64)], 0
    for chunk in cells.chunks:
        if not chunk.dictionary.equals(dictionaries[-1]):
            start += len(dictionaries[-1])
            dictionaries.append(chunk.dictionary)
        own = np.asarray(chunk.indices.cast(pa.int64()).fill_null(-1))
        codes.append(np.where(own < 0, -1, own + start))
    return pa.concat_arrays(dictionaries), np.concatenate(codes)


def is_polars_categorical(field: "pa.Field") -> bool:
    """Unlike an Enum, it has no order: its dictionary lists labels as Polars happened to meet them."""
    return any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ())
