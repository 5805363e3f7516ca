"""A rough maximum-likelihood fit, which says how large the data needs each coefficient to be.

On a logit or log link no scale of the predictors alone can say that: a slope may be steep, or be settled by
a few rows at one end. Gelman, Jakulin, Pittau and Su (2008) let heavy tails yield to such data, and fit them
as normal priors whose scales follow the estimates. Here that normal prior is kept, since heavy tails mix
badly under separation and can add a mode.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mixwell.frontends.formula.design.matrix import Indicators, Matrix
from mixwell.frontends.formula.design.response import Response
from mixwell.frontends.formula.design.screening import Design
from mixwell.numerics.arrays import Floats

# Rows are weighed so many at a time, which keeps the temporaries in the cache.
_CACHED_ROWS = 2**15
# A larger problem is fitted on a sample of its rows, or without its further factors, or not at all.
_MOST_ROWS = 50_000
_MOST_CELLS = 1_000_000
_MOST_COLUMNS = 500
_MOST_FACTOR_LEVELS = 200
_MOST_STEPS = 50
_MOST_HALVINGS = 40
_LEAST_GAIN = 1e-6
# The precision, in standardised units, that keeps a step finite along a direction with no information.
_RIDGE = 1e-10
# How far the log likelihood may stay below its maximum, for each coefficient, and at most.
_SLACK_PER_COLUMN = 0.25
_MOST_SLACK = 5.0
# Under complete separation no slope is too steep for the data, so the prior has to hold it. The fit then
# leaves this share of the null deviance unexplained.
_SEPARATED_SLACK = 0.2
# One level may stand out from the rest of its vector. A prior of this share of its size is wide enough.
_LONE_LEVEL_SHARE = 0.3
# A row whose predictor lies this many spreads from the bulk does not count towards the centre.
_FAR = 10


@dataclass(frozen=True)
class Pilot:
    centres: Mapping[str, Floats]
    """By column or large factor, the means of the rows, weighted by how much each says of the intercept."""
    sizes: Mapping[str, float] = field(default_factory=dict)
    """By column, large factor or group, how large its coefficients are."""
    intercept_gap: float = 0
    """How far the intercept at the centres, or the farthest threshold, lies from the response's centre."""


def run_pilot(design: Design, groups: Mapping[str, Indicators], response: Response, group_sd: float) -> Pilot:
    """The intercepts of `groups` are fitted with the sd `group_sd`."""
    factors = {factor.subterm.name: factor.indicators for factor in design.large}
    columns = [each for each in design.columns if each.place is not None]
    # A least-squares coefficient never exceeds the response's spread times its column's unit.
    is_bounded = response.kind == "normal" and not (factors or design.has_few_rows)
    if is_bounded or len(columns) > _MOST_COLUMNS or not (columns or factors or groups):
        return Pilot(_centres(design, _bulk_rows(design)))

    blocks = _affordable(factors if response.kind == "normal" else factors | dict(groups))
    places = [0] * design.intercept + [each.place for each in columns if each.place is not None]
    dense = design.dense if len(places) == len(design.dense) else design.dense[places]
    matrix = Matrix(dense, tuple(blocks.values()), absorbs_last=bool(blocks))
    ridge = np.full(matrix.bounds[-1], _RIDGE)
    spans = dict(zip(blocks, map(slice, matrix.bounds, matrix.bounds[1:]), strict=True))
    for name in spans.keys() & groups:
        ridge[spans[name]] = np.float64(group_sd) ** -2
    with np.errstate(all="ignore"):
        shifts, estimates = _fit_splits(matrix, response, ridge, design.intercept)
        weights = np.empty(len(response.offset))
        for start in range(0, len(weights), _CACHED_ROWS):
            part = response.take(rows := slice(start, start + _CACHED_ROWS))
            eta = shifts[:, None] + matrix.take(rows).times(estimates) + part.offset
            weights[rows] = part.derivatives(eta)[1].sum(0)
    if response.kind == "normal" or not 0 < weights.sum() < np.inf:
        weights = _bulk_rows(design)
    centres = _centres(design, weights)

    slopes = estimates[int(design.intercept) : len(places)] / [each.scale.spread for each in columns]
    sizes = {each.column.name: abs(float(slope)) for each, slope in zip(columns, slopes, strict=True)}
    at_centre = float(slopes @ [centres[each.column.name][0] - each.scale.centre for each in columns])
    spreads = {factor.subterm.name: factor.spread for factor in design.large}
    for name, span in spans.items():
        effects, spread = estimates[span], spreads.get(name, 1)
        size = max(np.sqrt(np.mean(effects**2)), _LONE_LEVEL_SHARE * np.abs(effects).max())
        sizes[name] = float(size) / spread
        at_centre += float(effects @ centres[name]) / spread if name in factors else 0
    levels = (shifts + estimates[0] + at_centre) * (-1 if response.is_ordered else 1)
    return Pilot(centres, sizes, float(np.abs(levels - response.intercept.centre).max()))


def _bulk_rows(design: Design) -> Floats:
    """1 for the rows in which no predictor is an outlier, or for all rows if that leaves none."""
    near = np.ones(design.dense.shape[1])
    for each in design.columns:
        if each.scale.has_outliers and each.place is not None:
            near *= np.abs(design.dense[each.place]) < _FAR
    return near if near.any() else near + 1


def _centres(design: Design, weights: Floats) -> dict[str, Floats]:
    shares = weights / weights.sum()
    means, centres = design.dense @ shares, {}
    for each in design.columns:
        shift = 0 if each.place is None else means[each.place] * each.scale.spread
        centres[each.column.name] = np.array([each.scale.centre + shift])
    for factor in design.large:
        centres[factor.subterm.name] = factor.centres(shares)
    return centres


def _affordable(blocks: Mapping[str, Indicators]) -> dict[str, Indicators]:
    """The smallest blocks, and then the largest, which is absorbed and so costs little."""
    names = sorted(blocks, key=lambda name: blocks[name].size)
    fitting = np.cumsum([blocks[name].size for name in names[:-1]]) <= _MOST_FACTOR_LEVELS
    return {name: blocks[name] for name in [*names[: fitting.sum()], *names[-1:]]}


def _fit_splits(matrix: Matrix, response: Response, ridge: Floats, intercept: bool) -> tuple[Floats, Floats]:
    """How far each split's intercept lies from the first's, and the coefficients.

    The splits of an ordered outcome are stacked as rows of one logistic regression with common slopes.
    """
    splits, count = response.y.shape
    most = min(_MOST_ROWS, _MOST_CELLS // (len(matrix.dense) + splits)) // splits
    if count > most:
        rows = np.random.default_rng(0).choice(count, most, replace=False)
        matrix, response, count = matrix.take(rows), response.take(rows), most
    if splits > 1:
        rows = np.tile(np.arange(count), splits)
        matrix, response = matrix.take(rows), replace(response.take(rows), y=response.y.reshape(1, -1))
        matrix = replace(
            matrix, dense=np.vstack([np.repeat(np.eye(splits)[1:], count, axis=1), matrix.dense])
        )
        ridge = np.concatenate([np.full(splits - 1, _RIDGE), ridge])
    start = np.zeros(len(ridge))
    if intercept:
        start[splits - 1] = response.intercept.centre * (-1 if response.is_ordered else 1)
    estimates = _newton(matrix, response, ridge, start)
    return np.concatenate([[0], estimates[: splits - 1]]), estimates[splits - 1 :]


def _newton(matrix: Matrix, response: Response, ridge: Floats, start: Floats) -> Floats:
    """The first of Newton's iterates that fits about as well as the last.

    Under separation the iterates grow without end, and that one is as large as the data demands. The search
    cannot stop there, though: an outlying row can hold it on a plateau for many steps.
    """

    def at(point: Floats) -> tuple[float, Floats, Floats]:
        eta = (matrix.times(point) + response.offset)[None]
        return response.log_likelihood(eta) - 0.5 * float(ridge @ point**2), point, eta

    value, point, eta = at(start)
    path = [(value, point)]
    slack = min(_SLACK_PER_COLUMN * len(matrix.dense), _MOST_SLACK)
    separated_slack = max(slack, -_SEPARATED_SLACK * value)
    for _ in range(_MOST_STEPS):
        (scores,), (weights,) = response.derivatives(eta)
        gradient = matrix.sums(scores) - ridge * point
        try:
            step = matrix.gram(weights, ridge).solve(gradient)
        except np.linalg.LinAlgError:
            break
        if not gradient @ step > _LEAST_GAIN:
            break
        trials = (at(point + step / 2**halvings) for halvings in range(_MOST_HALVINGS))
        better = next((trial for trial in trials if trial[0] > path[-1][0]), None)
        if better is None:
            break
        value, point, eta = better
        path.append((value, point))
        if value >= -separated_slack and response.is_separated_by(eta):
            value, slack = 0, separated_slack
            break
    return next((early for reached, early in path if reached >= value - slack), start)
