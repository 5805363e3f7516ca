"""BayesBag (Huggins and Miller): each bag is a short fit of its own, and their draws are pooled."""

import time
from dataclasses import dataclass, field

import numpy as np

from mixwell.analysis.diagnostics import summarise
from mixwell.engine.course import ChainTask, Course
from mixwell.engine.notices import notice
from mixwell.engine.posterior import BAG_STREAM, Posterior, Standard
from mixwell.engine.sampling import advance_chain, begin, decide
from mixwell.engine.search import Search, new_search, search_near
from mixwell.engine.streams import Streams
from mixwell.engine.verdict import summary_rows
from mixwell.engine.warmup import first_warmup
from mixwell.schema.result import BagDiagnostics, Bagging, Result
from mixwell.schema.spec import BAG_DRAWS, BaggingSpec
from mixwell.schema.variables import column_names, spans

_BAG_ESS = 100
_BAG_STANDARD = Standard(
    max_r_hat=1.05, max_divergent_share=0.01, needs_tail_ess=False, least_draws=BAG_DRAWS, climbs=2
)


@dataclass(frozen=True)
class Tuned:
    """What a bag takes over from the ordinary fit."""

    search: Search
    step_size: float | None


@dataclass
class BagTask:
    number: int
    tuned: Tuned | None
    course: Course | None = None
    chains: list[ChainTask] = field(default_factory=list)
    draws: dict[str, list[bytes]] = field(default_factory=dict)
    """The bag's own streams, which end with it."""
    outcome: BagDiagnostics | None = None
    seconds: float = 0.0

    @property
    def fraction(self) -> float:
        return float(self.outcome is not None)


class Bags:
    def __init__(self, posterior: Posterior, spec: BaggingSpec) -> None:
        self._posterior, self._spec = posterior, spec
        self._resampler = posterior.model.resampler(spec.by)
        self._size = spec.sample_size or self._resampler.units
        self.variables = list(self._resampler.variables)
        self.width = sum(variable.size for variable in self.variables)
        self._current: tuple[int, Posterior] | None = None

    def tasks(self, course: Course) -> list[BagTask]:
        assert course.warmup is not None and course.result is not None
        search, tuned = course.search, None
        if self._resampler.shares_positions:
            step_size = course.result.diagnostics.chains[0].step_size if self._posterior.walks else None
            rivals = [] if self._posterior.walks else search.rivals
            tuned = Tuned(
                Search(search.centring, course.warmup.frame, search.starts[:1], rivals=rivals), step_size
            )
        return [BagTask(number, tuned) for number in range(self._spec.bags)]

    def advance(self, task: BagTask, pooled: Streams) -> None:
        """One bounded step of a bag's fit."""
        started = time.perf_counter()
        bag, streams = self._bag(task.number), Streams(added=task.draws)
        if task.course is None and task.tuned is None:
            task.course = Course(new_search(bag))
        elif task.course is None:
            assert task.tuned is not None
            task.course = Course(search_near(bag, task.tuned.search))
            warmup = first_warmup(bag, task.course.search, near=True)
            task.chains = begin(bag, task.course, warmup, task.tuned.step_size)
        elif task.chains and task.chains[0].fraction < 1:
            advance_chain(bag, task.chains[0], streams)
        else:
            task.chains = decide(bag, task.course, task.chains, streams)
        if (result := task.course.result) is not None:
            draws = streams.array("posterior", 1, result.draws, bag.width)[0]
            kept = draws[np.linspace(0, result.draws - 1, BAG_DRAWS).round().astype(int)]
            columns = spans(bag.model.variables)
            pooled.append(
                "bagged", task.number, np.hstack([kept[:, columns[v.name]] for v in self.variables])
            )
            task.outcome = BagDiagnostics(draws=result.draws, **result.diagnostics.model_dump())
            task.tuned, task.course, task.draws = None, None, {}
        task.seconds += time.perf_counter() - started

    def _bag(self, number: int) -> Posterior:
        if self._current is None or self._current[0] != number:
            ordinary = self._posterior
            model = self._resampler.bag(ordinary.rng(BAG_STREAM, number), self._size)
            sampler = ordinary.sampler.model_copy(
                update={"chains": 1, "draws": None, "warmup": None, "init": {}, "keep_proposals": False}
                | {
                    "thin": ordinary.thin,
                    "target_ess": _BAG_ESS,
                    "seed": ordinary.spawn_seed(BAG_STREAM, number, 0),
                }
                | ({"method": "spectral_rwm"} if ordinary.walks and ordinary.sampler.method == "auto" else {})
            )
            self._current = number, Posterior(model, sampler, ordinary.limits, _BAG_STANDARD)
        return self._current[1]

    def add_to(self, result: Result, tasks: list[BagTask], streams: Streams) -> None:
        """Bags that the time limit cut off are missing from the pool, and keep the job from converging."""
        outcomes = [task.outcome for task in tasks]
        # Streams are numbered without gaps, so the pool ends at the first bag that is not done.
        done = [outcome for outcome in outcomes[: [*outcomes, None].index(None)] if outcome is not None]
        draws = streams.array("bagged", len(done), BAG_DRAWS, self.width)
        pooled = summarise(draws.reshape(1, -1, self.width))
        with np.errstate(all="ignore"):
            mcse = np.sqrt(
                ((draws.mean(axis=1) - pooled.mean) ** 2).sum(axis=0) / len(done) / (len(done) - 1)
            )
        ordinary_sd = {row.name: row.sd for row in result.summary}
        names = column_names(self.variables)
        sds = np.array([ordinary_sd.get(name) for name in names], dtype=float)
        with np.errstate(all="ignore"):
            mismatch = 1 - 2 * (sds / pooled.sd) ** 2 * self._resampler.units / self._size
        result.bagging = Bagging(
            bags=len(done),
            sample_size=self._size,
            by=self._spec.by,
            summary=summary_rows(self.variables, pooled, mcse_mean=mcse, mismatch=mismatch),
            diagnostics=done,
        )
        result.timing.bagging_seconds = sum(task.seconds for task in tasks)
        warnings = result.diagnostics.warnings
        if failed := self._spec.bags - sum(outcome.converged for outcome in done):
            result.diagnostics.converged = False
            warnings.append(notice("bags_unconverged", count=failed, bags=self._spec.bags))
        # Under a right model the index has an sd of about 0.7 / √bags.
        elif (overconfident := np.flatnonzero(mismatch > 0.1 + 1.5 / np.sqrt(len(done)))).size:
            worst = mismatch[overconfident].max()
            warnings.append(notice("model_mismatch", [names[i] for i in overconfident], mismatch=worst))
