"""Posterior predictions for new rows."""

import numpy as np

from mixwell.analysis.diagnostics import describe
from mixwell.analysis.rows import row_ranges
from mixwell.analysis.selection import thinned_posterior
from mixwell.data import Data
from mixwell.errors import refusal
from mixwell.model.interface import Model
from mixwell.numerics.arrays import Floats
from mixwell.schema.outputs import Predictions, Spread
from mixwell.storage.draws import Draws

MAX_DRAWS = 10_000


def predict(model: Model, draws: Draws, data: Data | None, seed: int) -> Predictions:
    """For the rows of `data`, or with None for the fitted ones. A seed fixes the answer."""
    chains = thinned_posterior(draws, MAX_DRAWS)
    values = chains.reshape(-1, chains.shape[2])
    if len(values) < 2:
        raise refusal(f"Predictions need at least 2 draws, and this job has {len(values)}.")
    rng = np.random.default_rng(seed)
    predictor = model.predictor(values, data, rng)
    rows = []
    for start, stop in row_ranges(predictor.rows, len(values)):
        blocks = predictor.draw(start, stop, rng)
        if (
            predictor.is_nominal
        ):  # Any mean or quantile would change if the categories were numbered otherwise.
            blocks = (np.full((1, stop - start), np.nan),) * 2
        outcomes, expectations = map(_spreads, blocks)
        rows += [{**outcome, "expected": e} for outcome, e in zip(outcomes, expectations, strict=True)]
    return Predictions.model_validate(
        {"outcome": predictor.outcome, "draws": len(values), "predictions": rows}
    )


def _spreads(draws: Floats) -> list[dict[str, float]]:
    """The fields of `Spread` for each column."""
    figures = describe(draws).tolist()
    return [dict(zip(Spread.model_fields, row, strict=True)) for row in figures]
