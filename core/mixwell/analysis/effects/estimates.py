"""An effect as estimates: predictions at each value, contrasts with the first, and slopes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixwell.analysis.effects.averages import Averager, average_slopes, difference
from mixwell.analysis.effects.population import Population, default_values, population_of, row_model
from mixwell.analysis.selection import predictive_draws
from mixwell.analysis.spreads import chosen_draws, headers
from mixwell.analysis.summary import summary_rows
from mixwell.data import Data
from mixwell.errors import refusal
from mixwell.model.interface import Model
from mixwell.numerics.arrays import Floats, Ints
from mixwell.schema.limits import Limits
from mixwell.schema.questions import Average, EffectOptions
from mixwell.schema.spec import Level
from mixwell.storage.draws import Draws

_OPERATIONS = 4  # What a row's expected outcome costs in one draw, as a count of sums.
_BINDING_OPERATIONS = 100_000  # And what binding the model to new rows does.


def effects(
    model: Model, draws: Draws, data: Data | None, options: EffectOptions, seed: int, limits: Limits
) -> dict[str, Any]:
    """The fields of an `Effects`, over the rows of `data` or, with None, the fitted ones."""
    chains = predictive_draws(draws, options.draws)
    posterior, weights = chains.reshape(-1, chains.shape[2]), options.weights
    if weights is None and data is None:  # A row that stood for several in the fit does so here too.
        fitted = row_model(model).predictor(
            posterior[:1], None, np.random.default_rng(seed), outcome=options.outcome
        )
        weights = fitted.weights
    population = population_of(model, data, options.of, options.by, weights, outcome=options.outcome)
    values = options.values or default_values(population.fitted, population.is_number)
    averager = Averager(
        model, posterior, population.without(options.of), seed, options.group_effects, options.outcome
    )
    first = averager.at(values, 0)
    _check_size(averager, population, len(values), len(first.levels), options, limits)
    describer = _Describer(
        options, len(chains), chosen_draws(options.draws, len(posterior), seed), list(first.levels)
    )
    reference, predictions, contrasts = averager.averages(first), [], []
    if not first.levels and np.isnan(reference).all():
        raise refusal(
            f"`{first.outcome}` has no expected value under this model. Ask for predictions' medians."
        )
    for place, value in enumerate(values):
        averages = averager.averages(averager.at(values, place)) if place else reference
        predictions.append(describer.rows(averages, population.labels, {"value": value}, signed=False))
        if place:
            labels = {"value": value, "reference": values[0]}
            contrasts.append(
                describer.rows(difference(averages, reference, first.is_angle), population.labels, labels)
            )
    answer: dict[str, Any] = {
        "outcome": first.outcome,
        "of": options.of,
        "values": values,
        "predictions": [row for group in zip(*predictions, strict=True) for row in group],
        "contrasts": [row for group in zip(*contrasts, strict=True) for row in group],
        "slope": None,
    }
    if (slopes := average_slopes(replace(averager, population=population), values)) is not None:
        overall = np.einsum("dgk,g->dk", slopes, population.shares)[:, None]
        (answer["slope"],) = describer.rows(overall, [{}], {})
        if options.by:
            answer["slopes"] = describer.rows(slopes, population.labels, {})
    return answer


def _check_size(
    averager: Averager, whole: Population, values: int, levels: int, options: EffectOptions, limits: Limits
) -> None:
    cells, draws = 2 * values * len(whole.labels) * (1 + levels), len(averager.values)
    slope_rows = 2 * whole.rows * (1 if whole.of in whole.data else values) * whole.is_number
    rows = (values * averager.population.rows + slope_rows) * (1 + levels)
    operations = draws * (rows + 2 * cells) * _OPERATIONS + values * _BINDING_OPERATIONS
    limits.enforce_output(cells * (len(headers(options)) + (options.draws or 0)), operations)
    held = draws * len(whole.labels) * (1 + levels)
    limits.enforce("max_array_elements", held, "The number of draws of the groups' averages", "/by")


@dataclass(frozen=True)
class _Describer:
    options: EffectOptions
    chains: int
    chosen: Ints
    levels: list[str]

    def rows(
        self, sums: Floats, groups: Sequence[Mapping[str, Level]], labels: dict[str, Any], signed: bool = True
    ) -> list[dict[str, Any]]:
        """An `Effect` for each group."""
        flat = sums.reshape(len(sums), -1)
        rows = summary_rows([""] * flat.shape[1], flat.reshape(self.chains, -1, flat.shape[1]), self.options)
        averages = [{key: row[key] for key in Average.model_fields if key in row} for row in rows]
        for average, draws in zip(averages, flat.T, strict=True):
            if signed and not np.isnan(draws).any():
                average["probability_positive"] = float((draws > 0).mean())
            if self.options.draws:
                average["draws"] = draws[self.chosen]
        found, width = [], sums.shape[2]
        for k, group in enumerate(groups):
            own, *others = averages[k * width : (k + 1) * width]
            by_level = dict(zip(self.levels, others, strict=True))
            found.append(labels | ({"by": group} if group else {}) | own)
            if by_level and not signed:
                found[-1]["probabilities"] = {level: each["mean"] for level, each in by_level.items()}
            if by_level:
                found[-1]["levels"] = by_level
        return found
