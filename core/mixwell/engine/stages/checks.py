"""The convergence checks: from the kept draws to findings."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mixwell.analysis.diagnostics import Statistics
from mixwell.engine.findings import Findings, Names
from mixwell.engine.groups import per_column
from mixwell.engine.kept_draws import KeptDraws
from mixwell.engine.posterior import SEARCH_KEY, Posterior
from mixwell.engine.stages import thin_regions
from mixwell.engine.stages.chains import Attempt, DrawTask
from mixwell.engine.stages.search.found import Found
from mixwell.engine.stages.stays import Stays
from mixwell.engine.stages.weighing import Weighing, weigh_modes
from mixwell.engine.streams import Streams
from mixwell.inference.kernels import statistics as stat
from mixwell.numerics.arrays import Flags, Floats
from mixwell.schema.result import ChainDiagnostics, Notice
from mixwell.schema.variables import column_names

_FEWEST_DRAWS = 8
# To compute, store and summarise one value of a draw.
_OPERATIONS_PER_VALUE = 300
_MAX_DEPTH_SHARE = 0.05
_LOW_E_BFMI = 0.3  # Betancourt (2016).
# A whole number must have left its commonest value about this often.
_LEAST_EXCURSIONS = 10
# A point to cover is missed if its log density is within this of the chains', and it lies well outside their
# draws.
_COVERED_DENSITY_GAP = 5
# Only a chain that has run away to where doubles end gets a parameter this large, or this small.
_RUNAWAY = 1e100
# Below this, chains that differ about so small a value only need more draws.
_RUNAWAY_R_HAT = 1.1
# Shares of the largest difference between positions: from which a column is named, and below which it is
# fixed.
_NAMED_SHARE, _ROUNDING = 0.01, 1e-14


@dataclass(frozen=True)
class Review:
    findings: Findings
    statistics: Statistics
    chains: list[ChainDiagnostics]
    positions: Floats
    """Where the chains are."""
    mode_weights: Floats
    model_warnings: list[Notice]


def check_draws(posterior: Posterior, attempt: Attempt, tasks: list[DrawTask], streams: Streams) -> Review:
    """Chains of different lengths are cut to the shortest, which has at least one draw."""
    criteria, found, kernel = posterior.criteria, attempt.found, attempt.method.kernel
    draws, steps = min(task.draws for task in tasks), sum(task.chain.step for task in tasks)
    values = KeptDraws(streams, len(tasks), draws, posterior.packing)
    statistics = values.summarise(posterior.circular_columns)
    sample_stats = streams.array("sample_stats", len(tasks), draws, len(kernel.statistics))
    chains = [_chain_diagnostics(task, kernel.acceptance, sample_stats[task.number]) for task in tasks]
    totals = np.sum([task.chain.totals for task in tasks], axis=0)
    log_densities = np.array([task.chain.rate(stat.LP) for task in tasks])

    moving = posterior.checked_columns & ~statistics.constant & ~_always_impossible(values, statistics)
    not_finite = moving & ~np.isfinite(statistics.mean)
    ess = (
        np.minimum(statistics.ess_bulk, statistics.ess_tail)
        if criteria.needs_tail_ess
        else statistics.ess_bulk
    )
    enough = draws >= _FEWEST_DRAWS
    improper = _improper(posterior, found, statistics)
    # At the time limit, what a chain did after the shortest had ended counts for nothing.
    kept = draws / np.array([task.draws for task in tasks])
    trips = kept @ [task.chain.totals[stat.ROUND_TRIPS] for task in tasks]
    weighing = Weighing(np.ones(len(found.modes)), np.zeros(posterior.width, bool))
    if len(found.modes) > 1:
        stays = Stays.pooled([task.stays for task in tasks if task.stays], kept)
        weighing = weigh_modes(posterior, found, stays, statistics.mean, statistics.sd)
    missed = _not_covered(posterior, found, float(log_densities.mean()), values, statistics)
    tempers = attempt.method.crosses_modes == "by_tempering"
    # Where the search could list the modes, their weighing is the test of tempering too.
    needs_trips = tempers and (found.ended != "finished" or not found.suits_gradients(posterior))
    e_bfmi = min((chain.e_bfmi for chain in chains if chain.e_bfmi is not None), default=math.inf)
    at_max_depth = totals[stat.AT_MAX_DEPTH] / steps
    step_cost = attempt.preconditioner.step_cost(tasks[0].density(posterior))

    def among(columns: Flags) -> Names:
        return _names(posterior, columns) if enough and columns.any() else None

    findings = Findings(
        draws=draws,
        steps=steps,
        ess=_finite_or(ess[moving].min(initial=np.inf), 0),
        bulk_ess=_finite_or(statistics.ess_bulk[moving].min(initial=np.inf), 0),
        r_hat=_finite_or(statistics.r_hat[moving].max(initial=-np.inf), math.inf),
        operations=totals[stat.EVALUATIONS] * step_cost + values.size * _OPERATIONS_PER_VALUE,
        divergences=int(totals[stat.DIVERGING]),
        blocked=int(totals[stat.BLOCKED]),
        too_few_draws=not enough,
        too_divergent=totals[stat.DIVERGING] / steps > criteria.max_divergent_share,
        improper=improper,
        unweighed_modes=among(weighing.doubtful_columns | missed) if improper is None else None,
        density_gap=float(np.ptp(log_densities)),
        jumps_refused=weighing.jumps_refused or bool(missed.any()),
        draws_for_far_mass=weighing.draws_needed / len(tasks),
        unfinished_search=found.ended == "out_of_budget" or (found.ended == "too_many_modes" and not tempers),
        few_round_trips=int(trips) if needs_trips and trips < criteria.round_trips else None,
        stuck=among(_stuck(posterior, attempt, float(log_densities.mean()), values, statistics)),
        not_finite=among(not_finite),
        # Written so that NaN fails.
        high_r_hat=among(moving & ~not_finite & ~(statistics.r_hat <= criteria.max_r_hat)),
        low_ess=among(moving & ~not_finite & ~(ess >= posterior.sampler.target_ess)),
        undefined_proposals=int(totals[stat.UNDEFINED]),
        often_at_max_depth=at_max_depth if at_max_depth > _MAX_DEPTH_SHARE else None,
        low_e_bfmi=e_bfmi if e_bfmi < _LOW_E_BFMI else None,
    )
    if findings.converged and posterior.sampler.draws is None:
        rare = thin_regions.rests_on_rare_draws(values, statistics, moving & ~posterior.circular_columns)
        findings = replace(findings, rests_on_rare_draws=rare)
    if findings.converged and len(sample := np.vstack([task.sample for task in tasks])):
        thin = thin_regions.scout(posterior, found.centring, sample, values, statistics)
        posterior.model.take_output()  # What a program prints out there says nothing of its draws.
        findings = replace(
            findings,
            thin_regions=among(thin.doubtful_columns),
            draws_for_far_mass=draws * thin.growth_needed,
            falls_short_of_scouts=thin.exceed_the_draws,
        )
    positions = np.array([task.chain.position for task in tasks])
    warnings = list({warning.message: warning for task in tasks for warning in task.warnings}.values())
    return Review(findings, statistics, chains, positions, weighing.weights, warnings)


def _always_impossible(draws: KeptDraws, statistics: Statistics) -> Flags:
    """The log of a probability of 0 is a constant too. A sum over a whole number often has such terms."""
    mostly = statistics.q95 == -math.inf
    return np.asarray(mostly & (draws.extremes[1] == -math.inf) if mostly.any() else mostly)


def _finite_or(value: float, otherwise: float) -> float:
    return float(value) if math.isfinite(value) else otherwise


def _names(posterior: Posterior, columns: Flags) -> tuple[str, ...]:
    names = column_names(posterior.model.variables)
    return tuple(names[column] for column in np.flatnonzero(columns))


def _differing(posterior: Posterior, found: Found, positions: Floats, least: float) -> Flags:
    """The parameters' columns whose values differ between positions, by a share of the largest difference."""
    values = posterior.model.values(positions, found.centring, posterior.seed, 0)
    with np.errstate(all="ignore"):
        spread = np.nan_to_num(np.ptp(values, axis=0), nan=np.inf) * posterior.parameter_columns
    return np.asarray(spread > least * np.nanmax(np.minimum(spread, 1e300)))


def _improper(posterior: Posterior, found: Found, statistics: Statistics) -> Names:
    if found.flat_towards is not None:
        ends = np.array([found.flat_towards, found.starts[0]])
        return _names(posterior, _differing(posterior, found, ends, _NAMED_SHARE))
    size = np.abs(statistics.q50)
    runaway = posterior.parameter_columns & ((size > _RUNAWAY) | ((size > 0) & (size < 1 / _RUNAWAY)))
    # Chains that agree about such a value have not run away: gamma(0.001, 0.001) has most of its mass there.
    runaway &= ~(statistics.r_hat <= _RUNAWAY_R_HAT) | (not found.modes) | (size > _RUNAWAY)
    return _names(posterior, runaway) if runaway.any() else None


def _high_points(posterior: Posterior, found: Found, typical: float) -> Floats:
    """The variables at the points to cover whose density is as high as the chains'."""
    high = np.array(
        [position for value, position in found.to_cover if value > typical - _COVERED_DENSITY_GAP]
    )
    return (
        posterior.model.values(high, found.centring, posterior.seed, 0)
        if len(high)
        else np.empty((0, posterior.width))
    )


def _not_covered(
    posterior: Posterior, found: Found, typical: float, draws: KeptDraws, statistics: Statistics
) -> Flags:
    """The columns in which a point to cover, as high as the chains, lies outside all their draws."""
    values = _high_points(posterior, found, typical)
    if not len(values):
        return np.zeros(posterior.width, bool)
    spread = np.maximum(statistics.sd, statistics.q95 - statistics.q5)
    outside = (values < draws.extremes[0] - spread) | (values > draws.extremes[1] + spread)
    return np.asarray(outside.any(axis=0) & (spread > 0) & posterior.parameter_columns)


def _stuck(
    posterior: Posterior, attempt: Attempt, typical: float, draws: KeptDraws, statistics: Statistics
) -> Flags:
    """Parameters that never moved, other than those that cannot, like the zeros of a triangular matrix.

    A whole number that hardly left one value may be certain, or trapped. If it is summed out, it is certain.
    A plain walk cannot tell. Otherwise it is certain if no search that began elsewhere found as much mass
    there.
    """
    model, found, numbers = posterior.model, attempt.found, posterior.model.whole_numbers
    whole = per_column(model.variables, lambda v: v.dtype != "float") & posterior.parameter_columns
    sampled = whole & per_column(model.variables, lambda v: v.name not in numbers.summed)
    hardly_left = sampled & ~(statistics.ess_bulk * np.minimum(statistics.sd, 1) ** 2 >= _LEAST_EXCURSIONS)
    tempers = attempt.method.crosses_modes == "by_tempering"
    if hardly_left.any() and (posterior.moves_whole_numbers or (tempers and numbers.are_few_and_wide)):
        values = _high_points(posterior, found, typical)
        hardly_left &= ((values < draws.extremes[0]) | (values > draws.extremes[1])).any(axis=0)
    constant = statistics.constant & posterior.parameter_columns & ~whole
    if constant.any():
        anywhere = posterior.rng(SEARCH_KEY).uniform(-2, 2, (8, posterior.model.dimension))
        constant &= _differing(posterior, found, anywhere, _ROUNDING)
    return np.asarray(hardly_left | constant)


def _chain_diagnostics(task: DrawTask, acceptance: int, sample_stats: Floats) -> ChainDiagnostics:
    chain, e_bfmi = task.chain, None
    has_energy = sample_stats.shape[1] > stat.ENERGY and len(sample_stats) > 1
    # A chain that rounding has put beyond a wall has none. All its steps count as divergent.
    if (
        has_energy
        and np.isfinite(sample_stats[:, stat.ENERGY]).all()
        and (variance := sample_stats[:, stat.ENERGY].var()) > 0
    ):
        e_bfmi = (np.diff(sample_stats[:, stat.ENERGY]) ** 2).mean() / variance
    return ChainDiagnostics(
        acceptance_rate=chain.rate(acceptance),
        step_size=chain.last[stat.STEP_SIZE],
        divergences=int(chain.totals[stat.DIVERGING]),
        undefined_proposals=int(chain.totals[stat.UNDEFINED]),
        e_bfmi=e_bfmi,
    )
