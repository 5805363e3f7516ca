"""An effect along the whole range of its column, from few enough rows and draws to plot, and the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mixwell.analysis.effects.averages import Averager
from mixwell.analysis.effects.population import Population, coded, labels_of, population_of, row_model
from mixwell.analysis.selection import thinned_posterior
from mixwell.data import Column
from mixwell.errors import InputError, refusal
from mixwell.model.interface import Model, Predictor
from mixwell.numerics.arrays import Floats, Ints
from mixwell.storage.draws import Draws

MAX_GROUPS = 8
_DRAWS, _PROBED_DRAWS = 500, 8
_ROWS, _LEAST_ROWS_IN_GROUP, _SAMPLED_ROWS = 100, 25, 20_000
_POINTS, _MOST_POINTS, _FEW_NUMBERS, _MOST_LABELS = 41, 120, 8, 40
# Weights are calibrated at so many values, but not for differences between rows below this share.
_ANCHORS, _RIDGE = 5, 1e-3
_BAND = (0.05, 0.5, 0.95)


@dataclass(frozen=True)
class Curves:
    outcome: str
    levels: Mapping[str, float]
    is_share: bool
    """Whether the outcome is divided by its trials."""
    x: Floats
    labels: Sequence[str]
    """Of `x`, if it is not a quantity. It then counts from 0."""
    all_labels: int
    is_date: bool
    groups: Sequence[str]
    bands: Floats
    """Low, middle and high × groups × (the expectation, then each level's probability) × `x`."""
    data_x: Floats
    data_y: Floats
    data_groups: Ints
    data_weights: Floats


def curves(model: Model, draws: Draws, of: str, by: str | None, seed: int) -> Curves:
    table = row_model(model).checked
    values = np.concatenate(thinned_posterior(draws, _DRAWS))
    fitted = model.predictor(values[:_PROBED_DRAWS], None, np.random.default_rng(seed))
    assert fitted.observed is not None
    weights = np.ones(fitted.rows) if fitted.weights is None else np.array(fitted.weights, float)
    if fitted.rows > _SAMPLED_ROWS:
        weights *= np.random.default_rng(0).random(fitted.rows) < _SAMPLED_ROWS / fitted.rows
    population = population_of(model, None, of, [by] if by else [], weights, MAX_GROUPS)
    if len(population.labels) > MAX_GROUPS:
        raise refusal(f"`{by}` has {len(population.labels):,} labels, and a plot shows {MAX_GROUPS}.", "/by")
    averager, column = Averager(model, values, population.without(of), seed), population.fitted
    is_quantity = population.is_number and len(np.unique(column.cells)) > 2
    if is_quantity:
        data_x, labels = column.numbers(), []
        x, bands = _along_numbers(averager, np.unique(data_x))
    else:
        codes, labels = column.labels().codes, [str(label) for label in labels_of(column)]
        firsts = np.unique(codes, return_index=True)[1][:_MOST_LABELS]
        data_x, x = codes.astype(float), np.arange(float(len(firsts)))
        bands = _bands(averager, column.take(firsts))
    if not np.isfinite(bands).any():
        raise refusal(
            f"`{fitted.outcome}` has no expected value under this model, so it has no effect to plot."
        )
    kept = np.flatnonzero(weights)
    groups = coded(replace(table.data[by], as_written=True).take(kept), MAX_GROUPS)[0] if by else 0 * kept
    observed = fitted.observed / (1 if fitted.trials is None else fitted.trials)
    shown = np.isfinite(observed[kept]) & (data_x[kept] <= x[-1])
    return Curves(
        fitted.outcome,
        fitted.levels,
        fitted.trials is not None,
        x,
        labels[:_MOST_LABELS],
        len(labels),
        is_quantity and column.dates is not None,
        [str(label[by]) for label in population.labels] if by else [""],
        bands,
        data_x[kept][shown],
        observed[kept][shown],
        groups[shown],
        weights[kept][shown],
    )


def _along_numbers(averager: Averager, known: Floats) -> tuple[Floats, Floats]:
    name = averager.population.of
    if len(known) > _FEW_NUMBERS:
        x = np.linspace(known[0], known[-1], int(np.clip(len(known), _POINTS, _MOST_POINTS)))
        try:
            return x, _bands(averager, Column(name, x))
        except InputError:  # The model may take whole numbers alone.
            known = known[np.unique(np.linspace(0, len(known) - 1, _POINTS).round().astype(int))]
    return known, _bands(averager, Column(name, known))


def _bands(averager: Averager, values: Column) -> Floats:
    """All values at once, as one table whose groups are the pairs of a group and a value."""
    sample, count = _stratified(averager, values), values.shape[0]
    rows, places = np.tile(np.arange(sample.rows), count), np.repeat(np.arange(count), sample.rows)
    table = sample.taken(rows, sample.weights[rows])
    table = replace(table, groups=table.groups * count + places, labels=sample.labels * count)
    stacked = replace(averager, population=table)
    predictor = stacked.predictor(values.take(places))
    sums = stacked.averages(predictor, _for_one_trial(predictor))
    bands = np.quantile(sums, _BAND, axis=0).reshape(len(_BAND), len(sample.labels), count, -1)
    return bands.swapaxes(2, 3)


def _for_one_trial(predictor: Predictor) -> Floats | float:
    return 1.0 if predictor.trials is None else 1 / np.maximum(predictor.trials, 1)


def _stratified(averager: Averager, values: Column) -> Population:
    """A few rows of each group, with weights under which their average is nearly that of all."""
    population = averager.population
    most = max(_LEAST_ROWS_IN_GROUP, _ROWS // len(population.labels))
    if np.bincount(population.groups).max() <= most:
        return population
    anchors = np.unique(np.linspace(0, values.shape[0] - 1, _ANCHORS).round().astype(int))
    scores = np.array([_scores(averager, values.take(np.full(population.rows, at))) for at in anchors])
    weights = np.zeros(population.rows)
    for group in range(len(population.labels)):
        rows = np.flatnonzero(population.groups == group)
        own = population.weights[rows]
        chosen, totals = _strata(scores[len(anchors) // 2, rows], own, most)
        weights[rows[chosen]] = _calibrated(totals, scores[:, rows[chosen]], scores[:, rows] @ own)
    kept = np.flatnonzero(weights)
    return population.taken(kept, weights[kept])


def _scores(averager: Averager, column: Column) -> Floats:
    """Each row's expected outcome, over a few draws."""
    probe = replace(averager, values=averager.values[:: len(averager.values) // _PROBED_DRAWS + 1])
    predictor = probe.predictor(column)
    return np.asarray(predictor.expected(0, predictor.rows).mean(axis=0) * _for_one_trial(predictor))


def _strata(scores: Floats, weights: Floats, most: int) -> tuple[Ints, Floats]:
    """Rows evenly spaced in the order of their scores, and the weight that each stands for."""
    rows = np.argsort(scores, kind="stable")
    own, score = weights[rows], scores[rows]
    # Strata are narrow where the outcome changes fast, or a few large rows would be missed.
    reach = np.nan_to_num((score - score[0]) / (score[-1] - score[0])) + np.cumsum(own) - own / 2
    strata = np.unique((reach * most / 2).astype(np.int64), return_inverse=True)[1]
    totals = np.bincount(strata, own)
    distances = np.abs(score - (np.bincount(strata, own * score) / totals)[strata])
    return rows[np.lexsort((distances, strata))[np.unique(strata, return_index=True)[1]]], totals.astype(
        float
    )


def _calibrated(weights: Floats, scores: Floats, averages: Floats) -> Floats:
    """The nearest weights that give these averages (Deville and Särndal, 1992).

    Rows that are alike in the middle of a curve part towards its ends, if their slopes differ.
    """
    known = np.isfinite(averages)
    gaps = scores[known] - (scores[known] @ weights)[:, None]
    sizes = np.abs(scores[known]) @ weights + np.finfo(float).tiny
    shortfall = (averages[known] - scores[known] @ weights) / sizes
    roots = np.sqrt(weights)
    left, spreads, right = np.linalg.svd(gaps / sizes[:, None] * roots, full_matrices=False)
    return np.asarray(weights + roots * ((shortfall @ left * spreads / (spreads**2 + _RIDGE**2)) @ right))
