"""K-fold cross-validation: each fold's rows are scored by a fit to all the others.

Vehtari, Gelman and Gabry (2017), "Practical Bayesian model evaluation using leave-one-out cross-validation
and WAIC", section 2.3.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mixwell.analysis.diagnostics import summarise
from mixwell.analysis.loo import standard_error_of_sum
from mixwell.analysis.rows import fitted_rows, rows_per_block
from mixwell.analysis.selection import refuse_prior_only, thinned_posterior
from mixwell.engine.refits.base import Finished, Refits, Refittable, RefitTask
from mixwell.errors import refusal
from mixwell.model.interface import Pointwise
from mixwell.numerics.arrays import Floats, Ints
from mixwell.schema.outputs import USUAL_FOLDS, KFold, KFoldOptions, PointwiseKFold
from mixwell.schema.result import Notice
from mixwell.storage.states import Array

_IN_SAMPLE_DRAWS = 4000
# A row's mean likelihood is doubtful if it rests on fewer effective draws than this.
_FEWEST_EFFECTIVE_DRAWS = 10


@dataclass(kw_only=True)
class FoldTask(RefitTask):
    rows: Array
    elpd: Array = field(default_factory=lambda: np.empty(0))
    in_sample: Array = field(default_factory=lambda: np.empty(0))
    mcse: float = math.nan
    doubtful: int = 0

    def weights(self, source: Refittable) -> Floats:
        weights = np.ones(source.pointwise.rows)
        weights[self.rows.astype(np.int64)] = 0
        return weights

    def take_in(self, source: Refittable, chains: Floats) -> None:
        held_out = source.pointwise.only(self.rows.astype(np.int64))
        self.elpd, shares, effective = _log_mean_likelihoods(held_out, np.concatenate(chains))
        # By the delta method, the error of the fold's score is that of the mean of these sums.
        statistics = summarise(shares.reshape(*chains.shape[:2], 1))
        self.mcse = 0.0 if statistics.constant[0] else float(statistics.mcse_mean[0])
        self.doubtful = int((~(effective >= _FEWEST_EFFECTIVE_DRAWS)).sum())
        fitted = np.concatenate(thinned_posterior(source.job.draws, _IN_SAMPLE_DRAWS))
        self.in_sample, self.done = _log_mean_likelihoods(held_out, fitted)[0], True


@np.errstate(all="ignore")
def _log_mean_likelihoods(pointwise: Pointwise, values: Floats) -> tuple[Floats, Floats, Floats]:
    """Each row's; for each draw, its likelihoods over their means, summed; and each row's effective draws."""
    scores, effective, shares = np.empty(pointwise.rows), np.empty(pointwise.rows), np.zeros(len(values))
    stop = 0
    for terms in pointwise.by_row(values, rows_per_block(len(values))):
        start, stop = stop, stop + len(terms)
        highest = np.fmax(terms, -np.inf, out=terms).max(axis=1)
        terms -= np.where(np.isfinite(highest), highest, 0)[:, None]
        means = np.exp(terms, out=terms).mean(axis=1)
        scores[start:stop] = highest + np.log(means)
        effective[start:stop] = (len(values) * means) ** 2 / np.vecdot(terms, terms)
        shares += (1 / means) @ terms
    return scores, shares, effective


def _deal(units: Ints, folds: int, seed: int) -> Ints:
    """Each row's fold. Units are dealt in random order, so the folds get nearly as many each."""
    return np.asarray(np.random.default_rng(seed).permutation(units.max() + 1) % folds)[units]


class KFoldRun(Refits[FoldTask, KFold]):
    def __init__(self, job: Finished, options: KFoldOptions) -> None:
        super().__init__([job])
        self._options = options

    def begin(self) -> tuple[bytes, list[FoldTask]]:
        job, by = self.sources[0].job, self._options.by or None
        refuse_prior_only(job.model, "Cross-validation")
        units = job.model.row_units(by)
        count, what = int(units.max()) + 1, f"groups in `{by}`" if by else "rows"
        folds = self._options.folds or max(min(USUAL_FOLDS, count), 2)
        if folds > count:
            raise refusal(f"{folds:,} folds need as many {what}, and there are {count:,}.", "/folds")
        job.limits.enforce("max_refits", folds, "The number of folds", "/folds")
        dealt = _deal(units, folds, self._options.seed)
        rows = np.split(np.argsort(dealt, kind="stable").astype(float), np.bincount(dealt).cumsum()[:-1])
        return b"folds", [FoldTask(number=fold, rows=own) for fold, own in enumerate(rows)]

    def conclude(self, plan: bytes, tasks: Sequence[FoldTask]) -> KFold:
        job, pointwise = self.sources[0].job, self.sources[0].pointwise
        (elpd, in_sample), folds = np.empty((2, pointwise.rows)), np.empty(pointwise.rows, np.int64)
        for task in tasks:
            if not len(task.elpd):
                raise refusal(f"The fit without fold {task.number} could not start. {task.fault}")
            rows = task.rows.astype(np.int64)
            elpd[rows], in_sample[rows], folds[rows] = task.elpd, task.in_sample, task.number
        if not (finite := np.isfinite(elpd)).all():
            row = fitted_rows(job.model, len(elpd))[finite.argmin()]
            raise refusal(f"Row {row} (from 0) is impossible under every draw of the fit that left it out.")
        scores = KFold(
            elpd=elpd.sum(),
            se=standard_error_of_sum(elpd),
            mcse=math.hypot(*(task.mcse for task in tasks)),
            p_kfold=(in_sample - elpd).sum() if job.result.diagnostics.converged else None,
            rows=len(elpd),
            folds=len(tasks),
            by=self._options.by,
            converged=not any(task.fault for task in tasks),
            warnings=_warnings(tasks),
            fingerprint=pointwise.fingerprint,
            scored_by=pointwise.scoring.kinds,
        )
        if self._options.pointwise:
            scores.pointwise = PointwiseKFold(elpd=elpd.tolist(), fold=folds.tolist())
        return scores


def _warnings(tasks: Sequence[FoldTask]) -> list[Notice]:
    warnings = []
    if failed := [task for task in tasks if task.fault]:
        message = (
            f"The fits of {len(failed)} of {len(tasks)} folds did not converge, so the score is in doubt. "
            f"Give priors that hold when some rows are absent. In fold {failed[0].number}: {failed[0].fault}"
        )
        warnings.append(Notice(code="refits_unconverged", message=message))
    if doubtful := sum(task.doubtful for task in tasks):
        message = (
            f"For {doubtful:,} of the rows the score rests on fewer than {_FEWEST_EFFECTIVE_DRAWS} draws, "
            "so the total is probably too low, by more than `mcse`. The other folds hardly predict them."
        )
        warnings.append(Notice(code="imprecise_rows", message=message))
    return warnings
