"""BayesBag (Huggins and Miller, 2019): each bag is a short fit of its own, and their draws are pooled."""

from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from mixwell.analysis.diagnostics import summarise
from mixwell.engine.groups import per_column
from mixwell.engine.kept_draws import KeptDraws
from mixwell.engine.posterior import Posterior
from mixwell.engine.stages.base import Stage, Task, Work
from mixwell.engine.stages.fitting import Fitted
from mixwell.engine.stages.nested import NestedFit
from mixwell.engine.stages.results import summary_rows
from mixwell.engine.stages.search.found import Found
from mixwell.engine.streams import Streams
from mixwell.engine.warnings import notice
from mixwell.numerics.angles import unwrapped
from mixwell.schema.result import BagDiagnostics, Bagging
from mixwell.schema.spec import BAG_DRAWS
from mixwell.schema.variables import column_names, spans
from mixwell.storage.draws import Packing

# Under a right model the mismatch index has an sd of about 0.7 / √bags. A warning takes twice that, and more.
_MISMATCH_FLOOR, _MISMATCH_NOISE = 0.1, 1.5


@dataclass
class BagTask(Task):
    number: int
    inherited: Found | None
    """What the bag takes over from the ordinary fit, if its positions mean the same."""
    fit: NestedFit | None = None
    draws: dict[str, list[bytes]] = field(default_factory=dict)
    """The bag's own streams, which end with it."""
    outcome: BagDiagnostics | None = None

    @property
    def fraction(self) -> float:
        return float(self.outcome is not None)

    def work(self, posterior: Posterior, streams: Streams) -> None:
        bag, own = posterior.bag(self.number), Streams(added=self.draws)
        if self.fit is None:
            self.fit, self.inherited = NestedFit.begin(bag, self.inherited), None
        if (result := self.fit.advance(bag, own)) is None:
            return
        draws = KeptDraws(own, 1, result.draws, bag.packing).whole[0]
        kept = draws[np.linspace(0, result.draws - 1, BAG_DRAWS).round().astype(int)]
        columns = spans(bag.model.variables)
        pooled = [kept[:, columns[variable.name]] for variable in posterior.resampler.variables]
        streams.append("bagged", self.number, Packing(posterior.resampler.variables).pack(np.hstack(pooled)))
        self.outcome = BagDiagnostics(draws=result.draws, **result.diagnostics.model_dump())
        self.fit, self.draws = None, {}


@dataclass(frozen=True)
class Bags(Stage):
    phase = "bagging"
    ordinary: Fitted

    def conclude(self, posterior: Posterior, tasks: list[Task], streams: Streams) -> Fitted:
        """Bags that the time limit cut off are missing from the pool, and keep the job from converging."""
        assert posterior.bagging is not None
        result, resampler = self.ordinary.result.model_copy(deep=True), posterior.resampler
        outcomes = [task.outcome for task in cast(list[BagTask], tasks)]
        # Streams are numbered without gaps, so the pool ends at the first bag that is not done.
        done = [outcome for outcome in outcomes[: [*outcomes, None].index(None)] if outcome is not None]
        names, packing = column_names(resampler.variables), Packing(resampler.variables)
        draws = streams.array("bagged", len(done), BAG_DRAWS, packing.width, packing.places)
        draws = unwrapped(draws, per_column(resampler.variables, lambda variable: variable.circular))
        pooled = summarise(draws.reshape(1, -1, len(names)))
        ordinary_sd = {row.name: row.sd for row in result.summary}
        sds = np.array([ordinary_sd.get(name) for name in names], dtype=float)
        with np.errstate(all="ignore"):
            mcse = np.sqrt(
                ((draws.mean(axis=1) - pooled.mean) ** 2).sum(axis=0) / len(done) / (len(done) - 1)
            )
            mismatch = 1 - 2 * (sds / pooled.sd) ** 2 * resampler.units / posterior.bag_size
        result.bagging = Bagging(
            bags=len(done),
            sample_size=posterior.bag_size,
            by=posterior.bagging.by,
            summary=summary_rows(resampler.variables, pooled, mcse_mean=mcse, mismatch=mismatch),
            diagnostics=done,
        )
        result.timing.bagging_seconds = sum(task.seconds for task in tasks)
        warnings = result.diagnostics.warnings
        if failed := len(tasks) - sum(outcome.converged for outcome in done):
            result.diagnostics.converged = False
            warnings.append(notice("bags_unconverged", count=failed, bags=len(tasks)))
        elif (wide := np.flatnonzero(mismatch > _MISMATCH_FLOOR + _MISMATCH_NOISE / np.sqrt(len(done)))).size:
            warnings.append(notice("model_mismatch", [names[i] for i in wide], mismatch=mismatch[wide].max()))
        return replace(self.ordinary, result=result)


def begin(posterior: Posterior, ordinary: Fitted) -> Work:
    assert posterior.bagging is not None
    attempt, found, inherited = ordinary.attempt, ordinary.attempt.found, None
    if posterior.resampler.shares_positions and attempt.method.fits_the_posterior:
        others = tuple((mode.value, mode.preconditioner.centre) for mode in found.modes[1:])
        step_size = ordinary.result.diagnostics.chains[0].step_size
        inherited = Found(
            found.centring,
            found.modes[0].preconditioner if found.warp.layers else attempt.preconditioner,
            found.starts[:1],
            lesser_optima=others + found.lesser_optima,
            tuned_by=attempt.method_name,
            step_size=None if attempt.method.kernel.uses_gradient else step_size,
        )
    return Work(Bags(ordinary), [BagTask(number, inherited) for number in range(posterior.bagging.bags)])
