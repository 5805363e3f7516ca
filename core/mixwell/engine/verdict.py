"""Judges the kept draws, and writes the result."""

from collections.abc import Iterator, Sequence

import numpy as np

from mixwell.analysis.diagnostics import Statistics, summarise
from mixwell.engine.course import ChainTask, Course
from mixwell.engine.groups import per_column
from mixwell.engine.notices import ADVISORY, notice
from mixwell.engine.posterior import SEARCH_STREAM, Posterior
from mixwell.engine.search import Search
from mixwell.engine.streams import Streams
from mixwell.inference import statistics as stat
from mixwell.inference.chain import WALK
from mixwell.inference.frame import Frame
from mixwell.numerics.arrays import Flags, Floats
from mixwell.schema.result import (
    ChainDiagnostics,
    Diagnostics,
    Notice,
    Result,
    Spectrum,
    SummaryRow,
    Timing,
    Tuning,
)
from mixwell.schema.variables import Variable, column_names

_LEAST_DRAWS = 8
_LEAST_EXCURSIONS = 10
_LIGHT_MODE = 0.02
_RETURN_DRAWS = 8000
_SPECTRUM_DIMENSIONS = 300
# Only a chain that has run away to where doubles end gets a parameter this large, or this small.
_RUNAWAY = 1e100


def stored_statistics(kernel: int) -> Sequence[str]:
    return stat.STORED_NAMES[: stat.DIVERGING] if kernel == WALK else stat.STORED_NAMES


def summary_rows(
    variables: Sequence[Variable], statistics: Statistics, **extra: Floats
) -> list[dict[str, object]]:
    """The shown elements, each with its name and figures."""
    names = column_names(variables)
    columns = {
        field: getattr(statistics, field) for field in SummaryRow.model_fields if field != "name"
    } | extra
    rows = zip(names, *(column.tolist() for column in columns.values()), strict=True)
    shown = per_column(variables, lambda variable: not variable.hidden)
    return [
        dict(zip(["name", *columns], row, strict=True)) for row, show in zip(rows, shown, strict=True) if show
    ]


def judge(
    posterior: Posterior, course: Course, tasks: list[ChainTask], streams: Streams, *, cut: bool
) -> Result:
    """`cut` says that the time limit has come."""
    assert course.warmup is not None
    model, warmup, chains = posterior.model, course.warmup, posterior.sampler.chains
    draws = min((task.draws for task in tasks), default=0)
    statistics = summarise(streams.array("posterior", chains, draws, posterior.width))
    steps = streams.array("sample_stats", chains, draws, len(stored_statistics(warmup.kernel)))
    by_chain = [_chain_diagnostics(task, steps[task.number]) for task in tasks if draws]
    judged = posterior.checked_columns & ~statistics.constant
    warnings = [
        *_posterior_notices(posterior, course, tasks, statistics),
        *(_mixing_notices(posterior, course, tasks, statistics, judged) if draws >= _LEAST_DRAWS else ()),
        *(_step_notices(posterior, tasks, by_chain) if draws else ()),
        *([notice("too_few_draws", draws=draws)] if draws < _LEAST_DRAWS else ()),
        *([notice("time_limit", draws=draws)] if cut else ()),
    ]
    diagnostics = Diagnostics(
        converged=all(warning.code in ADVISORY for warning in warnings),
        min_ess_bulk=statistics.ess_bulk[judged].min(initial=np.inf),
        min_ess_tail=statistics.ess_tail[judged].min(initial=np.inf),
        max_r_hat=statistics.r_hat[judged].max(initial=-np.inf),
        divergences=sum(chain.divergences for chain in by_chain),
        chains=by_chain,
        spectrum=_spectrum(warmup.frame),
        warnings=warnings,
    )
    tuning = Tuning(
        metric=warmup.frame.kind,
        warmup=course.earlier_warmup + warmup.steps_done,
        thin=posterior.thin,
        restarts=course.restarts,
        modes=None if posterior.walks else len(course.search.peaks),
        centring=model.centredness(warmup.frame.centre, course.search.centring),
    )
    return Result(
        method=warmup.method,
        seed=posterior.seed,
        chains=chains,
        draws=draws,
        summary=summary_rows(model.variables, statistics),
        diagnostics=diagnostics,
        tuning=tuning,
        timing=Timing(compile_seconds=0, sampling_seconds=course.sampling_seconds, diagnostics_seconds=0),
        dropped_rows=model.dropped_rows,
        output=course.output or None,
    )


def _names(posterior: Posterior, columns: Flags) -> list[str]:
    names = column_names(posterior.model.variables)
    return [names[column] for column in np.flatnonzero(columns)]


def _differing(posterior: Posterior, course: Course, positions: Floats, least: float = 1e-9) -> Flags:
    """The parameters' columns whose values differ between positions, by a share of the largest difference."""
    values = posterior.model.values(positions, course.search.centring, posterior.seed, 0)
    with np.errstate(all="ignore"):
        spread = np.nan_to_num(np.ptp(values, axis=0), nan=np.inf) * posterior.parameter_columns
    return np.asarray(spread > least * np.nanmax(np.minimum(spread, 1e300)))


def _posterior_notices(
    posterior: Posterior, course: Course, tasks: list[ChainTask], statistics: Statistics
) -> Iterator[Notice]:
    search, size = course.search, np.abs(statistics.q50)
    runaway = posterior.parameter_columns & ((size > _RUNAWAY) | ((size > 0) & (size < 1 / _RUNAWAY)))
    disagree = not statistics.r_hat[~statistics.constant].max(initial=1) < 1.1
    if search.flat_towards is not None:
        ends = np.array([search.flat_towards, search.starts[0]])
        yield notice("improper_posterior", _names(posterior, _differing(posterior, course, ends, 0.01)))
    elif runaway.any():
        yield notice("improper_posterior", _names(posterior, runaway))
    elif not tasks or not min(task.draws for task in tasks):
        return
    elif posterior.walks and not disagree:
        if (missed := _missed_by_walk(posterior, search, tasks, statistics)).any():
            yield notice("multiple_modes", _names(posterior, missed))
    elif len(search.peaks) > 1:
        visited = np.array([task.visits for task in tasks]) > 0
        if (disagree and not visited.all()) or _misses_a_mode(posterior, search, visited, tasks[0].draws):
            edges = np.array([peak.frame.centre + peak.frame.scale for peak in search.peaks])
            differing = _differing(posterior, course, edges, 0.05)
            yield notice("multiple_modes", _names(posterior, differing))


def _missed_by_walk(
    posterior: Posterior, search: Search, tasks: list[ChainTask], statistics: Statistics
) -> Flags:
    """The columns in which a scout, at as high a density as the chains, lay far outside their draws."""
    typical = np.mean([task.chain.rate(stat.LP) for task in tasks])
    high = [position for value, position in search.rivals if value > typical - 5]
    if not high:
        return np.zeros(0, bool)
    values = posterior.model.values(np.array(high), search.centring, posterior.seed, 0)
    spread = np.maximum(statistics.sd, statistics.q95 - statistics.q5)
    return np.asarray(
        (np.abs(values - statistics.q50) > 5 * spread).any(axis=0)
        & (spread > 0)
        & posterior.parameter_columns
    )


def _misses_a_mode(posterior: Posterior, search: Search, visited: Flags, draws: int) -> bool:
    """A mode that its own chain left is not cut off. If none comes back for long, it has little weight."""
    weights = np.exp([peak.log_mass - search.peaks[0].log_mass for peak in search.peaks])
    had_a_chain = np.arange(len(weights)) < (0 if posterior.sampler.init else posterior.sampler.chains)
    shown_light = had_a_chain & ((weights < _LIGHT_MODE) | (draws >= _RETURN_DRAWS))
    return not (visited.any(axis=0) | shown_light).all()


def _mixing_notices(
    posterior: Posterior, course: Course, tasks: list[ChainTask], statistics: Statistics, judged: Flags
) -> Iterator[Notice]:
    standard, target = posterior.standard, posterior.sampler.target_ess
    if (stuck := _stuck(posterior, course, statistics)).any():
        yield notice("stuck_parameter", _names(posterior, stuck))
    if (undefined := posterior.checked_columns & ~np.isfinite(statistics.mean)).any():
        yield notice("not_finite", _names(posterior, undefined))
    judged = judged & ~undefined
    # Written so that NaN fails.
    if (apart := judged & ~(statistics.r_hat <= standard.max_r_hat)).any():
        worst = statistics.r_hat[apart].max()
        yield notice("high_r_hat", _names(posterior, apart), r_hat=worst, limit=standard.max_r_hat)
    ess = (
        np.minimum(statistics.ess_bulk, statistics.ess_tail)
        if standard.needs_tail_ess
        else statistics.ess_bulk
    )
    if (short := judged & ~(ess >= target)).any():
        yield notice("low_ess", _names(posterior, short), ess=ess[short].min(), target=target)


def _stuck(posterior: Posterior, course: Course, statistics: Statistics) -> Flags:
    """Parameters that never moved, other than those that cannot, like the zeros of a triangular matrix.

    A whole number that hardly left one value may be certain, or an indicator that the walk could not switch.
    """
    whole = posterior.parameter_columns & per_column(posterior.model.variables, lambda v: v.dtype != "float")
    hardly_left = whole & ~(statistics.ess_bulk * np.minimum(statistics.sd, 1) ** 2 >= _LEAST_EXCURSIONS)
    constant = statistics.constant & posterior.parameter_columns
    if constant.any():
        anywhere = posterior.rng(SEARCH_STREAM).uniform(-2, 2, (8, posterior.model.dimension))
        constant &= _differing(posterior, course, anywhere, 1e-14)
    return np.asarray(hardly_left | constant)


def _step_notices(
    posterior: Posterior, tasks: list[ChainTask], by_chain: list[ChainDiagnostics]
) -> Iterator[Notice]:
    totals = sum(task.chain.totals for task in tasks) + np.zeros(stat.COUNT)
    rates = totals / sum(task.chain.step for task in tasks)
    count, share, limit = (
        int(totals[stat.DIVERGING]),
        rates[stat.DIVERGING],
        posterior.standard.max_divergent_share,
    )
    if count:
        yield notice(
            "divergences" if share > limit else "few_divergences", count=count, share=share, limit=limit
        )
    if rates[stat.AT_MAX_DEPTH] > 0.05:
        yield notice("max_tree_depth", share=rates[stat.AT_MAX_DEPTH])
    if (e_bfmi := min((chain.e_bfmi for chain in by_chain if chain.e_bfmi is not None), default=1)) < 0.3:
        yield notice("low_e_bfmi", e_bfmi=e_bfmi)
    if totals[stat.UNDEFINED]:
        yield notice("undefined_density", count=int(totals[stat.UNDEFINED]))


def _chain_diagnostics(task: ChainTask, steps: Floats) -> ChainDiagnostics:
    chain, e_bfmi = task.chain, None
    walks = chain.stretch.kernel == WALK
    if not walks and len(steps) > 1 and (variance := steps[:, stat.ENERGY].var()) > 0:
        e_bfmi = (np.diff(steps[:, stat.ENERGY]) ** 2).mean() / variance
    return ChainDiagnostics(
        acceptance_rate=chain.rate(stat.MOVED if walks else stat.ACCEPTANCE),
        step_size=chain.last[stat.STEP_SIZE],
        divergences=int(chain.totals[stat.DIVERGING]),
        undefined_proposals=int(chain.totals[stat.UNDEFINED]),
        e_bfmi=e_bfmi,
    )


def _spectrum(frame: Frame) -> Spectrum | None:
    if frame.kind == "isotropic" or len(frame.scale) > _SPECTRUM_DIMENSIONS:
        return None
    eigenvalues = np.linalg.svd(frame.offsets(np.eye(len(frame.scale))), compute_uv=False) ** 2
    with np.errstate(all="ignore"):
        return Spectrum(eigenvalues=eigenvalues.tolist(), condition_number=eigenvalues[0] / eigenvalues[-1])
