"""Leave-one-out cross-validation of one fit, and the comparison of several.

Vehtari, Gelman and Gabry (2017), "Practical Bayesian model evaluation using leave-one-out cross-validation
and WAIC".
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mixwell.analysis.diagnostics import summarise
from mixwell.analysis.psis import leave_one_out
from mixwell.analysis.r_squared import left_out_expectations, r_squared
from mixwell.analysis.rows import fitted_rows, rows_per_block
from mixwell.analysis.selection import refuse_prior_only, select, thinned_posterior
from mixwell.errors import refusal
from mixwell.model.interface import Model, Pointwise
from mixwell.model.scoring import UNLIKE_SCORES
from mixwell.numerics.arrays import Floats, Ints
from mixwell.schema.outputs import Comparison, Loo, ParetoK, PointwiseLoo, Ranked
from mixwell.schema.result import Notice
from mixwell.storage.draws import Draws
from mixwell.storage.states import Array

MAX_DRAWS = 100_000
_MIN_THINNED_DRAWS = 10_000
_MIN_DRAWS = 25  # Fewer leave no tail to fit.
_MAX_R_HAT = 1.05
_LISTED_ROWS = 20
_BLOCK_VALUES = 2**18
_MAX_SHARE_DISTINCT = 0.8  # With more, copying the repeats costs as much as evaluating them.
_DRAWS_PER_EFFECTIVE_DRAW = 4  # More cost time and add nothing.
_MAX_PARETO_K = 0.7
# Without a row that sets an edge, the posterior has mass where no draw is. Its ratios then have no mean, as
# with this k. So many draws are moved this much further from their mean, to find such rows.
_EDGE_K, _EDGE_PROBES, _EDGE_STRETCH = 1.0, 64, 0.25
_MIN_CLEAR_DIFFERENCE = 4  # Below this, se_diff is itself unreliable, and the models predict nearly alike.


@dataclass(frozen=True)
class RowScores:
    """What importance sampling gives for each fitted row."""

    elpd: Array
    in_sample: Array
    pareto_k: Array
    expected: Array | None
    """The outcome's mean had the row been left out, if it has one."""
    draws: int
    warnings: list[Notice]

    @property
    def threshold(self) -> float:
        return min(1 - 1 / math.log10(self.draws), _MAX_PARETO_K)

    @property
    def unreliable(self) -> Ints:
        return np.flatnonzero(self.pareto_k > self.threshold)


class Refitted(NamedTuple):
    """A row that was scored by fitting without it."""

    row: int
    elpd: float
    expected: float
    fault: str | None
    """Why that failed."""


def loo(model: Model, draws: Draws) -> Loo:
    """With the entries for each row; `Loo.brief` leaves them out."""
    return summarise_scores(model, psis_scores(model, draws))


def psis_scores(model: Model, draws: Draws) -> RowScores:
    refuse_prior_only(model, "LOO")
    pointwise = model.pointwise()
    chains = thinned_posterior(draws, MAX_DRAWS)
    if (count := chains.shape[0] * chains.shape[1]) < _MIN_DRAWS:
        raise refusal(f"LOO needs at least {_MIN_DRAWS} draws, and this job has {count}.")
    if not pointwise.rows:
        raise refusal("LOO needs observations, and this job has none.")
    efficiency, warnings = _relative_efficiency(draws, chains)
    if (thin := int(min(1 / (_DRAWS_PER_EFFECTIVE_DRAW * efficiency), count / _MIN_THINNED_DRAWS))) > 1:
        chains = chains[:, ::thin]
        efficiency, _ = _relative_efficiency(draws, chains)
    values = chains.reshape(-1, chains.shape[2])
    numbers = fitted_rows(model, pointwise.rows)
    figures = np.empty((3, pointwise.rows))
    # Most of a random walk's draws repeat the one before, and need no evaluation of their own.
    moved = np.concatenate([[True], (values[1:] != values[:-1]).any(axis=1)])
    distinct, origins = values if moved.mean() > _MAX_SHARE_DISTINCT else values[moved], moved.cumsum() - 1
    stop = 0
    for block in pointwise.by_row(distinct, rows_per_block(len(values), _BLOCK_VALUES)):
        start, stop = stop, stop + len(block)
        if len(distinct) < len(values):
            block = block.take(origins, axis=1)
        figures[:, start:stop] = leave_one_out(block, efficiency)
        if not (finite := np.isfinite(figures[:2, start:stop]).all(axis=0)).all():
            row = numbers[start + finite.argmin()]
            raise refusal(f"The log likelihood of row {row} (from 0) is not finite.")
    elpd, in_sample, k = figures
    k[_rows_at_an_edge(model, pointwise, values)] = _EDGE_K
    expected = left_out_expectations(model, pointwise, values, efficiency, k)
    return RowScores(elpd, in_sample, k, expected, len(values), warnings)


def _rows_at_an_edge(model: Model, pointwise: Pointwise, values: Floats) -> Ints:
    """Those that alone rule out values just beyond the draws, as the largest does under a uniform."""
    probes = values[:: -(-len(values) // _EDGE_PROBES)]
    reals = np.repeat([v.dtype == "float" for v in model.variables], [v.size for v in model.variables])
    probes = np.where(reals, probes + _EDGE_STRETCH * (probes - probes.mean(axis=0)), probes)
    objectors, last, start = np.zeros(len(probes), np.int64), np.zeros(len(probes), np.int64), 0
    for block in pointwise.by_row(probes, rows_per_block(len(probes), _BLOCK_VALUES)):
        rows, draws = np.nonzero(block == -np.inf)
        objectors += np.bincount(draws, minlength=len(probes))
        last[draws], start = start + rows, start + len(block)
    return np.unique(last[objectors == 1])


def summarise_scores(model: Model, scores: RowScores, refitted: Sequence[Refitted] = ()) -> Loo:
    """A row whose refit failed keeps its estimate, and with it its high k."""
    pointwise, numbers = model.pointwise(), fitted_rows(model, len(scores.elpd))
    scores = _with_refitted(scores, exact := [each for each in refitted if not each.fault])
    elpd, k, high, warnings = scores.elpd, scores.pareto_k, scores.unreliable, list(scores.warnings)
    if failed := [each for each in refitted if each.fault]:
        message = (
            f"The refits of {len(failed):,} of {len(refitted):,} rows failed their checks, so they keep "
            f"their unreliable estimates. Without row {numbers[failed[0].row]}: {failed[0].fault}"
        )
        warnings.append(Notice(code="refits_unconverged", message=message))
    if len(high):
        message = (
            f"Pareto k is above {scores.threshold:.2f} for {len(high):,} of {len(k):,} "
            "rows, so the estimate is unreliable and probably too high. Such rows are outliers or sway a "
            "parameter alone: look at `worst_rows`, and try a likelihood with heavier tails."
        )
        advice = " `refit` scores them exactly." if model.observed and not refitted else ""
        warnings.append(Notice(code="high_pareto_k", message=message + advice))
    return Loo(
        elpd=elpd.sum(),
        se=standard_error_of_sum(elpd),
        p_loo=(scores.in_sample - elpd).sum(),
        rows=len(elpd),
        draws=scores.draws,
        pareto_k=ParetoK(
            max=np.fmax.reduce(k),
            threshold=scores.threshold,
            above_threshold=len(high),
            worst_rows=numbers[high[np.argsort(-k[high])[:_LISTED_ROWS]]].tolist(),
        ),
        refitted_rows=[numbers[each.row] for each in exact],
        r_squared=None
        if scores.expected is None
        else r_squared(next(iter(model.observed.values())), scores.expected),
        warnings=warnings,
        fingerprint=pointwise.fingerprint,
        scored_by=pointwise.scoring.kinds,
        pointwise=PointwiseLoo.model_construct(  # Validating each row would take a tenth of the time.
            elpd=elpd.tolist(),
            pareto_k=np.where(np.isfinite(k), k.astype(object), np.array(None)).tolist(),
            scored_by=pointwise.scoring.rows,
        ),
    )


def _with_refitted(scores: RowScores, exact: Sequence[Refitted]) -> RowScores:
    rows, elpd, k = [each.row for each in exact], scores.elpd.copy(), scores.pareto_k.copy()
    elpd[rows], k[rows] = [each.elpd for each in exact], np.nan
    expected = None if scores.expected is None else scores.expected.copy()
    if expected is not None:
        expected[rows] = [each.expected for each in exact]
    return replace(scores, elpd=elpd, pareto_k=k, expected=expected)


def compare(fits: Mapping[str, Loo]) -> Comparison:
    """Ranks jobs, given by id, that explain the same observations."""
    if len(fits) < 2:
        raise refusal("A comparison needs at least two different jobs.", "/jobs")
    first_job, first = next(iter(fits.items()))
    terms = {}
    for index, (job, fit) in enumerate(fits.items()):
        if (fit.fingerprint, fit.rows) != (first.fingerprint, first.rows):
            raise refusal(
                f"Jobs {first_job} ({first.rows:,} rows) and {job} ({fit.rows:,} rows) do not explain the "
                "same observations. Fit each model to the same outcome, on the same scale, "
                "with the same rows in the same order.",
                f"/jobs/{index}",
            )
        if fit.pointwise is None:
            raise refusal(f"The LOO of {job} lacks the pointwise entries that a comparison needs.")
        terms[job] = np.array(fit.pointwise.elpd)
    unchecked = _check_scoring(fits)
    jobs = sorted(fits, key=lambda job: -fits[job].elpd)
    ranking = [
        Ranked(
            job=job,
            elpd=fits[job].elpd,
            se=fits[job].se,
            p_loo=fits[job].p_loo,
            elpd_diff=fits[job].elpd - fits[jobs[0]].elpd,
            se_diff=standard_error_of_sum(terms[job] - terms[jobs[0]]),
        )
        for job in jobs
    ]
    warnings = [
        Notice(code=w.code, message=f"Job {job}: {w.message}") for job in jobs for w in fits[job].warnings
    ]
    if unchecked:
        message = (
            f"It is not known which rows of {', '.join(unchecked)} are scored by a probability. "
            "The ranking holds only if all jobs score each row alike, and censor the same rows."
        )
        warnings.append(Notice(code="scoring_unknown", message=message))
    if close := [
        row.job for row in ranking[1:] if -row.elpd_diff < max(_MIN_CLEAR_DIFFERENCE, 2 * row.se_diff)
    ]:
        message = (
            f"The data do not clearly favour {jobs[0]} over {', '.join(close)}. Prefer the simpler model."
        )
        warnings.append(Notice(code="no_clear_winner", message=message))
    return Comparison(ranking=ranking, warnings=warnings)


def _check_scoring(fits: Mapping[str, Loo]) -> list[str]:
    """Refuses to rank a density against a probability. Gives the jobs whose rows could not all be checked."""
    rows = {job: fit.pointwise and fit.pointwise.scored_by for job, fit in fits.items()}
    for (_, a), (index, b) in itertools.combinations(enumerate(fits), 2):
        these, those, kinds = rows[a], rows[b], (fits[a].scored_by, fits[b].scored_by)
        if these and those and these != those:
            row = next(row for row, pair in enumerate(zip(these, those, strict=True)) if pair[0] != pair[1])
            found = f"Fitted row {row} (from 0) is `{these[row]}` in job {a} and `{those[row]}` in {b}."
        elif all(kinds) and kinds[0] != kinds[1] and min(map(len, kinds)) == 1:
            shown = [" and ".join(f"`{kind}`" for kind in each) for each in kinds]
            found = f"Rows are {shown[0]} in job {a} and {shown[1]} in {b}."
        else:
            continue
        raise refusal(f"The jobs score their rows differently. {found} {UNLIKE_SCORES}", f"/jobs/{index}")
    return [job for job in fits if not rows[job]]


def standard_error_of_sum(terms: Floats) -> float:
    return math.sqrt(len(terms) * terms.var(ddof=1)) if len(terms) > 1 else 0.0


def _relative_efficiency(draws: Draws, chains: Floats) -> tuple[float, list[Notice]]:
    """Mean ESS over the number of draws, which sets the tail's length; and a warning if R-hat is high."""
    statistics = summarise(chains)
    selected = select(draws.layout.groups["posterior"].variables, None)
    columns = [column for c in selected if c.variable.kind != "generated" for column in c.columns]
    with np.errstate(invalid="ignore"):
        sizes = (statistics.sd[columns] / statistics.mcse_mean[columns]) ** 2
    sizes = sizes[np.isfinite(sizes)]
    warnings = []
    if not len(sizes) or (statistics.r_hat[columns] > _MAX_R_HAT).any():
        message = "The chains have not mixed, so LOO cannot be trusted. Mend the job's warnings first."
        warnings.append(Notice(code="chains_not_mixed", message=message))
    return sizes.mean() / (chains.shape[0] * chains.shape[1]) if len(sizes) else 1.0, warnings
