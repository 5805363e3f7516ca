"""LOO in which each row with a high Pareto k is scored by fitting again without it.

The row's predictive density is the ratio of the constants of the posteriors with and without it. A plain mean
of its likelihood over the refit's draws rests on a few of them for just such rows, so the ratio is found by
bridge sampling between the two sets of draws. Where they hardly overlap, fits that give the row a weight
between 0 and 1 are put between them: Gelman and Meng (1998), "Simulating normalizing constants".
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic

import numpy as np

from mixwell.analysis.evidence.bridge import bridge
from mixwell.analysis.loo import Refitted, RowScores, psis_scores, summarise_scores
from mixwell.analysis.r_squared import expectations
from mixwell.analysis.selection import thinned_posterior
from mixwell.engine.refits.base import Finished, Output, Refits, Refittable, RefitTask
from mixwell.errors import about_job
from mixwell.numerics.arrays import Floats
from mixwell.schema.outputs import Loo
from mixwell.storage import states
from mixwell.storage.states import Array

# Standard errors of a log density: what each bridge aims at, and the most that a row's may come to.
_BRIDGE_ERROR, _LARGEST_ERROR = 0.04, 0.25
_MOST_FITS = 40
_KEPT_DRAWS = 4000


@dataclass(frozen=True)
class _Rung:
    weight: float
    log_likelihood: Array
    """The row's, in chains × draws of a fit that gave it this weight."""


@dataclass(kw_only=True)
class RowTask(RefitTask):
    rungs: list[_Rung] = field(default_factory=list)
    weight: float = 0.0
    """The row's, in the fit that is under way."""
    elpd: float = math.nan
    expected: float = math.nan

    def weights(self, source: Refittable) -> Floats:
        return np.where(np.arange(source.pointwise.rows) == self.number, self.weight, 1.0)

    def take_in(self, source: Refittable, chains: Floats) -> None:
        self.done = True
        if self.fault:
            return
        if self.weight == 0 and (expect := expectations(source.job.model, np.concatenate(chains))):
            self.expected = float(expect(self.number, self.number + 1).mean())
        self.add_rung(source, self.weight, chains)
        if self.rungs[-1].weight < 1:
            self.weight, self.done = 1.0, False
            return
        pairs = list(itertools.pairwise(self.rungs))
        ratios, errors = np.transpose([_log_ratio(*pair) for pair in pairs])
        lower, upper = pairs[errors.argmax()]
        # No weight above 0 lets in the draws under which the row is impossible, so a rung would not help.
        if (
            errors.max() > _BRIDGE_ERROR
            and self.fits + 1 < _MOST_FITS
            and np.isfinite(lower.log_likelihood).all()
        ):
            self.weight, self.done = _halfway(lower, upper), False
            return
        self.elpd, self.rungs = float(ratios.sum()), []
        if not math.hypot(*errors) <= _LARGEST_ERROR:
            self.fault = "The row is so unlikely without itself that its density could not be measured."

    def add_rung(self, source: Refittable, weight: float, chains: Floats) -> None:
        chains = chains[:, :: -(-chains.shape[0] * chains.shape[1] // _KEPT_DRAWS)]
        terms = source.pointwise.log_likelihood(np.concatenate(chains), self.number, self.number + 1)
        rung = _Rung(weight, np.fmax(terms, -np.inf).reshape(chains.shape[:2]))
        self.rungs = sorted([*self.rungs, rung], key=lambda each: each.weight)


@np.errstate(all="ignore")
def _log_ratio(lower: _Rung, upper: _Rung) -> tuple[float, float]:
    """With its error. `bridge` allows for autocorrelation on one side only, so each side takes that turn."""
    below, above = ((upper.weight - lower.weight) * rung.log_likelihood for rung in (lower, upper))
    (ratio, error), (_, reverse_error) = bridge(above, below.ravel()), bridge(-below, -above.ravel())
    return ratio, max(error, reverse_error) if math.isfinite(ratio + error + reverse_error) else math.inf


def _halfway(lower: _Rung, upper: _Rung) -> float:
    """The weight that overlaps both alike, if 1 ÷ the sd of the log likelihood is linear in the weight."""
    below, above = (math.sqrt(rung.log_likelihood.std()) for rung in (lower, upper))
    share = above / (below + above) if 0 < below * above < math.inf else 0.5
    return lower.weight + share * (upper.weight - lower.weight)


@dataclass(frozen=True)
class LooPlan(states.State):
    scores: list[RowScores]


class RefittedLoo(Refits[RowTask, Output], Generic[Output]):
    """`answer` makes the output from each job's LOO. Given `names`, a refusal says which job it is about."""

    def __init__(
        self, jobs: Sequence[Finished], answer: Callable[[list[Loo]], Output], names: Sequence[str] = ()
    ) -> None:
        super().__init__(jobs)
        self._answer, self._names = answer, names

    def begin(self) -> tuple[bytes, list[RowTask]]:
        scores, tasks = [], []
        for index, source in enumerate(self.sources):
            with about_job(self._names, index):
                scores.append(psis_scores(source.job.model, source.job.draws))
        # A comparison that is to be refused should be refused before the refits.
        self.conclude(plan := states.dump(LooPlan(scores)), [])
        for index, (source, own) in enumerate(zip(self.sources, scores, strict=True)):
            job, rows = source.job, own.unreliable.tolist()
            if not rows:
                continue
            with about_job(self._names, index):
                job.model.row_units(None)
                job.limits.enforce("max_refits", len(rows), "The number of rows to refit", "/refit")
            chains = thinned_posterior(job.draws, _KEPT_DRAWS)
            for row in rows:
                tasks.append(RowTask(job=index, number=row))
                if job.result.diagnostics.converged:
                    tasks[-1].add_rung(source, 1.0, chains)
        return plan, tasks

    def conclude(self, plan: bytes, tasks: Sequence[RowTask]) -> Output:
        stored: LooPlan = states.load(plan)
        loos = []
        for index, (source, scores) in enumerate(zip(self.sources, stored.scores, strict=True)):
            refitted = [Refitted(t.number, t.elpd, t.expected, t.fault) for t in tasks if t.job == index]
            loos.append(summarise_scores(source.job.model, scores, refitted))
        return self._answer(loos)
