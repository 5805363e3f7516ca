"""The convergence checks: from the kept draws to findings."""

import math
from dataclasses import dataclass

import numpy as np

from mixwell.analysis.diagnostics import Statistics, summarise
from mixwell.engine.findings import Findings, Names
from mixwell.engine.groups import per_column
from mixwell.engine.posterior import SEARCH_STREAM, Posterior
from mixwell.engine.stages.chains import Attempt, DrawTask
from mixwell.engine.stages.starts import Found
from mixwell.engine.streams import Streams
from mixwell.inference.kernels import statistics as stat
from mixwell.numerics.arrays import Flags, Floats
from mixwell.schema.result import ChainDiagnostics
from mixwell.schema.variables import column_names

_FEWEST_DRAWS = 8
_MAX_DEPTH_SHARE = 0.05
_LOW_E_BFMI = 0.3  # Betancourt (2016).
_DISAGREEING_R_HAT = 1.1
# A whole number must have left its commonest value about this often.
_LEAST_EXCURSIONS = 10
# A mode that had a chain and lost it is excused if it is this light, or nothing came back in so many draws.
_LIGHT_MODE = 0.02
_RETURN_DRAWS = 8000
# A pilot chain shows a missed mode if its log density is within the first of the chains', and it lies the
# second times their spread away.
_PILOT_DENSITY_GAP, _PILOT_DISTANCE = 5, 5
# Only a chain that has run away to where doubles end gets a parameter this large, or this small.
_RUNAWAY = 1e100


@dataclass(frozen=True)
class Review:
    findings: Findings
    statistics: Statistics
    chains: list[ChainDiagnostics]
    positions: Floats
    """Where the chains are."""
    mean_log_densities: Floats


def check_draws(posterior: Posterior, attempt: Attempt, tasks: list[DrawTask], streams: Streams) -> Review:
    """Chains of different lengths are cut to the shortest, which has at least one draw."""
    criteria, found, kernel = posterior.criteria, attempt.found, attempt.method.kernel
    draws, steps = min(task.draws for task in tasks), sum(task.chain.step for task in tasks)
    statistics = summarise(streams.array("posterior", len(tasks), draws, posterior.width))
    sample_stats = streams.array("sample_stats", len(tasks), draws, len(kernel.statistics))
    chains = [_chain_diagnostics(task, kernel.acceptance, sample_stats[task.number]) for task in tasks]
    totals = np.sum([task.chain.totals for task in tasks], axis=0)
    log_densities = np.array([task.chain.rate(stat.LP) for task in tasks])

    moving = posterior.checked_columns & ~statistics.constant
    not_finite = posterior.checked_columns & ~np.isfinite(statistics.mean)
    ess = (
        np.minimum(statistics.ess_bulk, statistics.ess_tail)
        if criteria.needs_tail_ess
        else statistics.ess_bulk
    )
    enough = draws >= _FEWEST_DRAWS
    improper = _improper(posterior, found, statistics)
    e_bfmi = min((chain.e_bfmi for chain in chains if chain.e_bfmi is not None), default=math.inf)
    at_max_depth = totals[stat.AT_MAX_DEPTH] / steps

    def among(columns: Flags) -> Names:
        return _names(posterior, columns) if enough and columns.any() else None

    findings = Findings(
        draws=draws,
        steps=steps,
        ess=_finite_or(ess[moving].min(initial=np.inf), 0),
        bulk_ess=_finite_or(statistics.ess_bulk[moving].min(initial=np.inf), 0),
        r_hat=_finite_or(statistics.r_hat[moving].max(initial=-np.inf), math.inf),
        divergences=int(totals[stat.DIVERGING]),
        blocked=int(totals[stat.BLOCKED]),
        too_few_draws=not enough,
        too_divergent=totals[stat.DIVERGING] / steps > criteria.max_divergent_share,
        improper=improper,
        unweighed_modes=_unweighed(posterior, found, tasks, statistics) if improper is None else None,
        stuck=among(_stuck(posterior, found, statistics)),
        not_finite=among(not_finite),
        # Written so that NaN fails.
        high_r_hat=among(moving & ~not_finite & ~(statistics.r_hat <= criteria.max_r_hat)),
        low_ess=among(moving & ~not_finite & ~(ess >= posterior.sampler.target_ess)),
        undefined_proposals=int(totals[stat.UNDEFINED]),
        often_at_max_depth=at_max_depth if at_max_depth > _MAX_DEPTH_SHARE else None,
        low_e_bfmi=e_bfmi if e_bfmi < _LOW_E_BFMI else None,
    )
    positions = np.array([task.chain.position for task in tasks])
    return Review(findings, statistics, chains, positions, log_densities)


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
        return _names(posterior, _differing(posterior, found, ends, 0.01))
    size = np.abs(statistics.q50)
    runaway = posterior.parameter_columns & ((size > _RUNAWAY) | ((size > 0) & (size < 1 / _RUNAWAY)))
    return _names(posterior, runaway) if runaway.any() else None


def _unweighed(posterior: Posterior, found: Found, tasks: list[DrawTask], statistics: Statistics) -> Names:
    disagree = not statistics.r_hat[~statistics.constant].max(initial=1) < _DISAGREEING_R_HAT
    if not posterior.uses_gradient and not disagree:
        missed = _missed_by_walk(posterior, found, tasks, statistics)
        return _names(posterior, missed) if missed.any() else None
    if len(found.modes) <= 1:
        return None
    visited = np.array([task.visits for task in tasks]) > 0
    if not (disagree and not visited.all()) and not _misses_a_mode(posterior, found, visited, tasks[0].draws):
        return None
    edges = np.array([mode.preconditioner.centre + mode.preconditioner.scale for mode in found.modes])
    return _names(posterior, _differing(posterior, found, edges, 0.05))


def _missed_by_walk(
    posterior: Posterior, found: Found, tasks: list[DrawTask], statistics: Statistics
) -> Flags:
    """The columns in which a pilot chain, at as high a density as the chains, lay far outside their draws."""
    typical = np.mean([task.chain.rate(stat.LP) for task in tasks])
    high = [position for value, position in found.candidates if value > typical - _PILOT_DENSITY_GAP]
    if not high:
        return np.zeros(0, bool)
    values = posterior.model.values(np.array(high), found.centring, posterior.seed, 0)
    spread = np.maximum(statistics.sd, statistics.q95 - statistics.q5)
    far = (np.abs(values - statistics.q50) > _PILOT_DISTANCE * spread).any(axis=0)
    return np.asarray(far & (spread > 0) & posterior.parameter_columns)


def _misses_a_mode(posterior: Posterior, found: Found, visited: Flags, draws: int) -> bool:
    """A mode that its own chain left is not cut off. If none comes back for long, it has little weight."""
    weights = np.exp([mode.log_mass - found.modes[0].log_mass for mode in found.modes])
    had_a_chain = np.arange(len(weights)) < (0 if posterior.sampler.init else posterior.sampler.chains)
    shown_light = had_a_chain & ((weights < _LIGHT_MODE) | (draws >= _RETURN_DRAWS))
    return not (visited.any(axis=0) | shown_light).all()


def _stuck(posterior: Posterior, found: Found, statistics: Statistics) -> Flags:
    """Parameters that never moved, other than those that cannot, like the zeros of a triangular matrix.

    A whole number that hardly left one value may be certain, or an indicator that the walk could not switch.
    """
    whole = posterior.parameter_columns & per_column(posterior.model.variables, lambda v: v.dtype != "float")
    hardly_left = whole & ~(statistics.ess_bulk * np.minimum(statistics.sd, 1) ** 2 >= _LEAST_EXCURSIONS)
    constant = statistics.constant & posterior.parameter_columns
    if constant.any():
        anywhere = posterior.rng(SEARCH_STREAM).uniform(-2, 2, (8, posterior.model.dimension))
        constant &= _differing(posterior, found, anywhere, 1e-14)
    return np.asarray(hardly_left | constant)


def _chain_diagnostics(task: DrawTask, acceptance: int, sample_stats: Floats) -> ChainDiagnostics:
    chain, e_bfmi = task.chain, None
    has_energy = sample_stats.shape[1] > stat.ENERGY and len(sample_stats) > 1
    if has_energy and (variance := sample_stats[:, stat.ENERGY].var()) > 0:
        e_bfmi = (np.diff(sample_stats[:, stat.ENERGY]) ** 2).mean() / variance
    return ChainDiagnostics(
        acceptance_rate=chain.rate(acceptance),
        step_size=chain.last[stat.STEP_SIZE],
        divergences=int(chain.totals[stat.DIVERGING]),
        undefined_proposals=int(chain.totals[stat.UNDEFINED]),
        e_bfmi=e_bfmi,
    )
