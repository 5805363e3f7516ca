"""Posterior predictions for new rows, or for the fitted ones."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import orjson

from mixwell.analysis.rows import fitted_rows, row_ranges
from mixwell.analysis.selection import predictive_draws
from mixwell.analysis.spreads import chosen_draws, fields, headers, spreads
from mixwell.data import Data
from mixwell.model.columns import Subset
from mixwell.model.graph_model import GraphModel
from mixwell.model.interface import Model, Predictor
from mixwell.model.rows.parts import separate_parts
from mixwell.numerics.arrays import Floats, Ints
from mixwell.schema.limits import Limits
from mixwell.schema.questions import PredictionOptions
from mixwell.storage.draws import Draws

_OPERATIONS = 8  # What drawing and sorting an outcome costs, as a count of sums.
_ROWS_AS_OBJECTS = 1000
_NEW_GROUP_VALUES = 2**21


@dataclass(frozen=True)
class PredictionTable:
    """Predictions as arrays, which take a tenth of the memory of objects."""

    options: PredictionOptions
    outcome: str
    levels: Mapping[str, float]
    posterior_draws: int
    numbers: Ints
    """Of the rows, in the data as it was sent."""
    figures: Floats
    """The outcome's and then its expectation's: 2 × rows × `headers`."""
    probabilities: Floats
    """Rows × levels."""
    draws: Floats
    """2 × the draws that were asked for × rows."""
    names: Sequence[str] = ()

    def json(self) -> Iterator[bytes]:
        """A `Predictions`, in pieces."""
        head: dict[str, Any] = {"outcome": self.outcome, "levels": self.levels, "draws": self.posterior_draws}
        if not self.levels:
            del head["levels"]
        if self.options.draws:
            head["draws"], head["expected_draws"] = self.draws
        yield orjson.dumps(head, option=orjson.OPT_SERIALIZE_NUMPY)[:-1] + b',"predictions":['
        for start in range(0, len(self.numbers), _ROWS_AS_OBJECTS):
            block = slice(start, start + _ROWS_AS_OBJECTS)
            rows: Iterator[dict[str, Any]] = map(
                self._row,
                self.numbers[block].tolist(),
                *self.figures[:, block].tolist(),
                self.probabilities[block].tolist(),
            )
            if self.names:
                rows = ({"name": name} | row for name, row in zip(self.names[block], rows, strict=True))
            yield b"," * bool(start) + orjson.dumps(list(rows))[1:-1]
        yield b"]}"

    def columns(self) -> dict[str, Floats | Ints]:
        """As one flat table."""
        names, count = headers(self.options), self.draws.shape[1]
        return {
            "row": self.numbers,
            **dict(zip(names, self.figures[0].T, strict=True)),
            **{f"expected_{name}": column for name, column in zip(names, self.figures[1].T, strict=True)},
            **{f"probability_{level}": p for level, p in zip(self.levels, self.probabilities.T, strict=True)},
            **{f"draw_{k}": self.draws[0, k] for k in range(count)},
            **{f"expected_draw_{k}": self.draws[1, k] for k in range(count)},
        }

    def _row(
        self, number: int, outcome: list[float], expected: list[float], chances: list[float]
    ) -> dict[str, Any]:
        row = {"row": number} | fields(outcome, self.options) | {"expected": fields(expected, self.options)}
        return row | {"probabilities": dict(zip(self.levels, chances, strict=True))} if chances else row


def check_size(
    rows: int, options: PredictionOptions, limits: Limits, draws: int = 1, levels: int = 0
) -> None:
    """Without the last two, what the request alone shows."""
    width = 2 * (len(headers(options)) + (options.draws or 0)) + levels
    limits.enforce_output(rows * width, rows * draws * (_OPERATIONS + 2 * levels))


def prediction_table(
    model: Model, draws: Draws, data: Data | None, options: PredictionOptions, seed: int, limits: Limits
) -> PredictionTable:
    """For the rows of `data`, or with None for the fitted ones. A seed fixes the answer."""
    chains = predictive_draws(draws, options.draws)
    values = chains.reshape(-1, chains.shape[2])
    chosen, rng = chosen_draws(options.draws, len(values), seed), np.random.default_rng(seed)
    bind = partial(
        model.predictor, values, rng=rng, group_effects=options.group_effects, outcome=options.outcome
    )
    parts = _parts(model, data, len(values))
    first = bind(parts[0][1] if parts else data)
    rows, levels = sum(len(places) for places, _ in parts) or first.rows, first.levels
    check_size(rows, options, limits, len(values), len(levels))
    table = PredictionTable(
        options,
        first.outcome,
        levels,
        len(values),
        fitted_rows(model, rows) if data is None else np.arange(rows),
        np.full((2, rows, len(headers(options))), np.nan),
        np.empty((rows, len(levels))),
        np.full((2, len(chosen), rows), np.nan),
        first.names,
    )
    _fill(table, parts[0][0] if parts else np.arange(rows), first, chosen, rng)
    for places, part in parts[1:]:
        _fill(table, places, bind(part), chosen, rng)
    return table


def _parts(model: Model, data: Data | None, draws: int) -> list[tuple[Ints, Data]]:
    """The rows and the data of each part, if there are too many new groups to draw them all at once."""
    if data is None or not isinstance(model, GraphModel):
        return []
    parts = separate_parts(model.checked, data, max(1, _NEW_GROUP_VALUES // draws))
    count = sum(map(len, parts))
    by_row = [name for name, column in data.items() if column.shape[:1] == (count,)]
    return [(places, Subset(data, by_row, places)) for places in parts]


def _fill(
    table: PredictionTable, places: Ints, predictor: Predictor, chosen: Ints, rng: np.random.Generator
) -> None:
    for start, stop in row_ranges(len(places), table.posterior_draws):
        (outcomes, expected), rows = predictor.draw(start, stop, rng), places[start:stop]
        table.draws[0][:, rows] = outcomes[chosen]
        # Any mean or quantile of unordered categories would change if they were numbered otherwise.
        if not predictor.is_nominal:
            table.figures[:, rows] = spreads(outcomes, table.options), spreads(expected, table.options)
            table.draws[1][:, rows] = expected[chosen]
        for level, chances in enumerate(predictor.probabilities(start, stop)):
            table.probabilities[rows, level] = chances.mean(axis=0)
