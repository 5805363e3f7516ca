"""A job's summary for chosen variables, with any quantiles and a highest-density interval."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mixwell.analysis.selection import select
from mixwell.analysis.spreads import headers, intervals, spreads
from mixwell.numerics.angles import unwrapped
from mixwell.numerics.arrays import Floats
from mixwell.schema.limits import Limits
from mixwell.schema.questions import IntervalOptions, SummaryOptions
from mixwell.schema.result import Result, SummaryRow
from mixwell.storage.draws import Draws, Layout

HELD_VALUES = 2**23  # The most draws × columns in memory at once.
SUMMARY_OPERATIONS = 8  # What a draw's share of sorting, ESS and R-hat costs, as a count of sums.

Row = dict[str, Any]
"""The fields of a `PosteriorRow`."""


def stored_rows(result: Result, layout: Layout, options: SummaryOptions) -> list[Row] | None:
    """The answer, unless it needs the draws."""
    columns, stored = _columns(layout, options.variables), _stored(result, layout)
    if options.quantiles or options.hdi or not stored.keys() >= columns.keys():
        return None
    return [stored[column].model_dump() for column in columns]


def summary(result: Result, draws: Draws, options: SummaryOptions, limits: Limits) -> list[Row]:
    """The stored rows, and new ones for hidden variables."""
    if (plain := stored_rows(result, draws.layout, options)) is not None:
        return plain
    group, stored = draws.layout.groups["posterior"], _stored(result, draws.layout)
    columns = _columns(draws.layout, options.variables)
    names, places = list(columns.values()), list(columns)
    count = group.chains * group.draws
    limits.enforce_output(len(names) * len(headers(options)), count * len(names) * SUMMARY_OPERATIONS)
    circular = np.repeat([each.circular for each in group.variables], [each.size for each in group.variables])
    rows: list[Row] = []
    for start in range(0, len(places), step := max(1, HELD_VALUES // max(1, count))):
        part = places[start : start + step]
        chains = unwrapped(draws.array("posterior", part), circular[part])
        if stored.keys() >= set(part):
            known = [stored[column].model_dump() for column in part]
            rows += _with_intervals(known, chains, options)
        else:
            rows += summary_rows(names[start : start + step], chains, options)
    return rows


def _columns(layout: Layout, variables: Sequence[str] | None) -> dict[int, str]:
    """The names of the chosen elements, by their columns."""
    return {
        column: name
        for each in select(layout.groups["posterior"].variables, variables)
        for name, column in zip(each.variable.element_names(), each.columns, strict=True)
    }


def _stored(result: Result, layout: Layout) -> dict[int, SummaryRow]:
    """By column, since two elements may have one name."""
    shown = select(layout.groups["posterior"].variables, None)
    return dict(zip((column for each in shown for column in each.columns), result.summary, strict=False))


def summary_rows(names: Sequence[str], chains: Floats, options: IntervalOptions) -> list[Row]:
    """Of chains × draws × columns."""
    from mixwell.analysis.diagnostics import summarise

    statistics, keys = summarise(chains), list(SummaryRow.model_fields)
    figures = zip(names, *(getattr(statistics, key).tolist() for key in keys[1:]), strict=True)
    return _with_intervals([dict(zip(keys, row, strict=True)) for row in figures], chains, options)


def _with_intervals(rows: list[Row], chains: Floats, options: IntervalOptions) -> list[Row]:
    if not (options.quantiles or options.hdi):
        return rows
    pooled = chains.reshape(-1, len(rows)) if chains.size else np.full((1, len(rows)), np.nan)
    figures = spreads(pooled, options).tolist()
    return [row | intervals(own, options) for row, own in zip(rows, figures, strict=True)]
