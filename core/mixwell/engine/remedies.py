"""What to do about draws that fell short: start again more carefully, sample on, or give up."""

import math

from mixwell.engine.course import ChainTask, Course
from mixwell.engine.posterior import Posterior
from mixwell.engine.warmup import NUTS_TARGETS, Warmup, new_warmup
from mixwell.inference import statistics as stat
from mixwell.inference.chain import NUTS, WALK, Chain
from mixwell.schema.result import Result

_MOST_RESTARTS = 4
# The cap on draws, as a multiple of the first try's.
_MOST_GROWTH = 128
_MOST_BLIND_GROWTH = 16


def first_draws(posterior: Posterior, kernel: int) -> int:
    """For each chain. A walk's draws are worth about 0.3 / d independent ones each."""
    sampler = posterior.sampler
    if sampler.draws is not None:
        return sampler.draws
    draws_for_one = (5 * posterior.model.dimension + 3) / posterior.thin if kernel == WALK else 1
    wanted = max(posterior.standard.least_draws, sampler.target_ess * max(draws_for_one, 1) / sampler.chains)
    return min(math.ceil(wanted), _storable_draws(posterior))


def _storable_draws(posterior: Posterior) -> int:
    sampler = posterior.sampler
    values = posterior.width * (1 + 2 * sampler.thin * sampler.keep_proposals) + len(stat.STORED_NAMES)
    return max(posterior.limits.max_draw_values // (sampler.chains * values), 1)


def _codes(result: Result) -> set[str]:
    return {warning.code for warning in result.diagnostics.warnings}


def mode_misled(posterior: Posterior, course: Course, chains: list[Chain]) -> bool:
    """Whether chains could hardly move around the one mode. Then it is a spike, as where a scale is 0."""
    assert course.warmup is not None
    first_try = not course.restarts and not course.warmup.windows_done and len(course.search.peaks) == 1
    ours_to_choose = posterior.sampler.method == "auto" and posterior.sampler.step_size is None
    at_the_mode = course.search.at_peaks and not posterior.sampler.init
    return first_try and ours_to_choose and at_the_mode and max(chain.step_size for chain in chains) < 0.03


def restart(posterior: Posterior, course: Course, tasks: list[ChainTask], result: Result) -> Warmup | None:
    """A more careful warm-up, if `auto` is free to choose one and it could help."""
    warmup, codes = course.warmup, _codes(result)
    assert warmup is not None
    if (
        posterior.sampler.method != "auto"
        or warmup.kernel == WALK
        or codes & {"improper_posterior", "multiple_modes"}
    ):
        return None
    totals = [sum(task.chain.totals[which] for task in tasks) for which in (stat.DIVERGING, stat.BLOCKED)]
    steps = sum(task.chain.step for task in tasks)
    efficiency = (result.diagnostics.min_ess_bulk or 0) / (result.chains * result.draws)
    far_apart = not (result.diagnostics.max_r_hat or math.inf) < 1.2
    if course.restarts >= (2 if far_apart else _MOST_RESTARTS):
        return None
    if "divergences" in codes:
        # No step is small enough for a wall, but a walk does not mind one.
        if totals[1] > 0.8 * totals[0] > 0.01 * steps and course.search.peaks:
            return new_warmup(posterior, "spectral_rwm", warmup.frame, 1)
        caution = warmup.caution + (warmup.kernel == NUTS) + (totals[0] > 0.01 * steps and not warmup.caution)
        if caution < len(NUTS_TARGETS):
            return new_warmup(posterior, "nuts", warmup.frame, 1 + caution, int(caution))
    elif steps >= 200 and warmup.kernel != NUTS and efficiency < 0.05:
        return new_warmup(posterior, "nuts", warmup.frame, 1)
    elif steps >= 200 and not course.last_draws and course.restarts <= 1 and efficiency < 0.02:
        # On a curved ridge, steps of half the size can mix twenty times as well.
        return new_warmup(posterior, "nuts", warmup.frame, 3, max(warmup.caution, 1))
    return None


def more_draws(posterior: Posterior, course: Course, result: Result) -> int | None:
    """How many draws each chain should reach before the next check, if more could help."""
    assert course.warmup is not None
    diagnostics, sampler = result.diagnostics, posterior.sampler
    if sampler.draws is not None or _codes(result) & {"improper_posterior", "divergences", "not_finite"}:
        return None
    ess = diagnostics.min_ess_bulk or 0
    if posterior.standard.needs_tail_ess:
        ess = min(ess, diagnostics.min_ess_tail or 0)
    # Chains that mix gain effective draws in proportion to their length. Those that never will gain none.
    stalled = course.last_draws and ess <= course.last_ess * (result.draws / course.last_draws) ** 0.3
    course.stalls = course.stalls + 1 if stalled else 0
    course.last_ess, course.last_draws = ess, result.draws
    first = first_draws(posterior, course.warmup.kernel)
    most = min(_MOST_GROWTH * first, _storable_draws(posterior))
    # A thousand paths that follow the gradient are plenty to make chains meet, if ever they will.
    apart = 1.1 if _codes(result) & {"max_tree_depth", "multiple_modes"} else 1.5
    hopeless = course.warmup.kernel != WALK and not (diagnostics.max_r_hat or math.inf) < apart
    # These two are not measured by an ESS, so nothing tells whether more draws are helping.
    unmeasured = _codes(result) & {"multiple_modes", "stuck_parameter"}
    hopeless |= bool(unmeasured) and result.draws >= _MOST_BLIND_GROWTH * first
    if hopeless or course.stalls >= (2 if ess < 10 * sampler.chains else 3) or result.draws >= most:
        return None
    growth = min(max(1.3 * sampler.target_ess / max(ess, 1), 2), 4)
    return min(math.ceil(growth * result.draws), most)
