"""The search for modes that comes before the chains, and says where they start."""

import math
from dataclasses import dataclass, field

import numpy as np

from mixwell.engine.posterior import SEARCH_STREAM, Posterior
from mixwell.engine.scouts import scout, walk_starts
from mixwell.engine.starts import USUAL_RADIUS, finite_starts, search_starts, with_init
from mixwell.inference.climb import climb
from mixwell.inference.frame import Frame
from mixwell.inference.peaks import CLIMB_EVALUATIONS, Peak, is_typical, measure_peak
from mixwell.inference.rays import flat_direction, wider_mass
from mixwell.inference.target import cost_of, evaluate_rows, target_of
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density
from mixwell.storage.states import Array

_NEGLIGIBLE_WEIGHT = 1e-4
_MOST_MEASURED = 8
_MOST_RIVALS = 4
_STEP_OPERATIONS = 1e9
_OVERDISPERSION = 1.5


@dataclass
class Search:
    """Resumable: `search_on` does a bounded piece of it."""

    centring: Array
    frame: Frame
    """The one that the chains start in."""
    starts: Array
    """Positions still to climb from; at the end, where the chains start."""
    peaks: list[Peak] = field(default_factory=list)
    """The modes of some weight, heaviest first."""
    rivals: list[tuple[float, Array]] = field(default_factory=list)
    """The density and position of places that might hold mass too: lesser modes, or where scouts ended."""
    flat_towards: Array | None = None
    """A far position that shows the posterior to be improper."""
    at_peaks: bool = False
    """Whether the chains start around the modes."""
    steps: int = 0
    measured: int = 0
    done: bool = False


def new_search(posterior: Posterior) -> Search:
    dimension = posterior.model.dimension
    return Search(
        posterior.model.first_centring, Frame.diagonal(np.zeros(dimension)), np.empty((0, dimension))
    )


def search_near(posterior: Posterior, sampled: Search) -> Search:
    """The whole search for a posterior close to one already sampled, whose lesser modes may now lead."""
    frame, starts = sampled.frame, sampled.starts[: posterior.sampler.chains]
    search = Search(sampled.centring, frame, starts, done=True)
    if posterior.walks:
        return search
    rng, density = posterior.rng(SEARCH_STREAM), posterior.density(search.centring)
    end = climb(target_of(density, frame), np.zeros((1, len(frame.centre))), CLIMB_EVALUATIONS // 3)[0][0]
    _measure(density, search, frame.moved_to(frame.positions(end)), rng, shaped=True)
    if sampled.rivals:
        _climb_from(density, search, np.array([position for _, position in sampled.rivals]), rng)
    if search.peaks:
        _drop_light_peaks(search)
        start_at_peaks(posterior, search, rng)
    return search


def search_on(posterior: Posterior, search: Search) -> None:
    rng = posterior.rng(SEARCH_STREAM, search.steps)
    if posterior.walks:
        ends, values = scout(posterior, rng)
        search.rivals = list(zip(values.tolist(), ends, strict=True))
        search.starts, search.done = walk_starts(posterior, ends, values, rng), True
        return
    if not search.steps:
        _find_first_peak(posterior, search, rng)
    density = posterior.density(search.centring)
    if search.steps:
        count = max(int(_STEP_OPERATIONS / (CLIMB_EVALUATIONS * cost_of(density, search.frame))), 1)
        starts, search.starts = search.starts[:count], search.starts[count:]
        _climb_from(density, search, starts, rng)
    search.steps += 1
    search.done = not len(search.starts) or search.flat_towards is not None
    if not search.done:
        return
    if search.peaks and (slab := wider_mass(density, search.peaks[0])):
        search.peaks = sorted([*search.peaks, slab], key=lambda peak: -peak.log_mass)
    _drop_light_peaks(search)
    if len(search.peaks) > 1 or (search.peaks and is_typical(density, search.peaks[0], rng)):
        start_at_peaks(posterior, search, rng)
    else:
        start_without_peaks(posterior, search, rng)


def _drop_light_peaks(search: Search) -> None:
    peaks = search.peaks
    search.peaks = [p for p in peaks if p.log_mass >= peaks[0].log_mass + math.log(_NEGLIGIBLE_WEIGHT)]
    lighter = [(peak.value, peak.frame.centre) for peak in peaks[1:]]
    search.rivals = sorted([*lighter, *search.rivals], key=lambda rival: -rival[0])[:_MOST_RIVALS]


def _find_first_peak(posterior: Posterior, search: Search, rng: np.random.Generator) -> None:
    """From the best start. Hierarchical priors are centred on the way, which gives them a mode."""
    starts, values = search_starts(posterior, rng)
    best = int(np.argmax(values))
    point, search.starts = starts[best][None], np.delete(starts, best, axis=0)
    for _ in range(4 if len(search.centring) else 0):
        before, target = search.centring, target_of(posterior.density(search.centring), search.frame)
        point, search.centring = posterior.model.recentre(climb(target, point, 40)[0], before)
        if np.abs(search.centring - before).sum() < 0.05 * np.abs(before).sum():
            break
    density = posterior.density(search.centring)
    point = climb(target_of(density, search.frame), point, CLIMB_EVALUATIONS)[0]
    _measure(density, search, Frame.diagonal(point[0]), rng)


def _climb_from(density: Density, search: Search, starts: Floats, rng: np.random.Generator) -> None:
    """In the frame of the best mode so far, where the way back to that mode is short."""
    frame, home = (search.peaks[0].frame, 1.0) if search.peaks else (search.frame, 0.0)
    target = target_of(density, frame)
    ends, values = climb(target, frame.whiten(starts), CLIMB_EVALUATIONS, home)
    away = np.flatnonzero(np.isfinite(values) & ((ends**2).sum(axis=1) >= home))
    for row in away[np.argsort(-values[away])]:
        value, end = float(values[row]), frame.positions(ends[row])
        # A lower mode can outweigh a higher one by being wider, but only so much.
        if not search.peaks or value > search.peaks[0].value - 20 - 3 * min(len(end), 20):
            if search.measured < _MOST_MEASURED and not _is_known(search, end):
                _measure(density, search, Frame.diagonal(end), rng)
        elif all(abs(value - known) > 0.1 for known, _ in search.rivals):
            at_a_top = np.abs(evaluate_rows(target, ends[[row]])[1]).max() < 0.1
            search.rivals += [(value, end)] if at_a_top else []


def _is_known(search: Search, position: Floats) -> bool:
    return any(peak.log_density(position) > peak.value - 0.5 for peak in search.peaks)


def _measure(
    density: Density, search: Search, frame: Frame, rng: np.random.Generator, *, shaped: bool = False
) -> None:
    peak = measure_peak(density, frame, rng, shaped=shaped)
    search.measured += 1 if peak.settled else 3
    if search.flat_towards is None:
        search.flat_towards = flat_direction(density, peak)
    if peak.settled and not _is_known(search, peak.frame.centre):
        search.peaks = sorted([*search.peaks, peak], key=lambda peak: -peak.log_mass)


def start_at_peaks(posterior: Posterior, search: Search, rng: np.random.Generator) -> None:
    """Spread over the modes and wider than each, so that R-hat shows chains that do not mix."""
    chains, dimension = posterior.sampler.chains, posterior.model.dimension
    density = posterior.density(search.centring)
    search.frame, search.starts, search.at_peaks = search.peaks[0].frame, np.empty((chains, dimension)), True
    for number, peak in enumerate(search.peaks[:chains]):
        starts = search.starts[number :: len(search.peaks)]
        z, target = _OVERDISPERSION * rng.standard_normal(starts.shape), target_of(density, peak.frame)
        # Where the posterior falls much faster than its normal, such a start would be out of reach.
        for _ in range(60):
            too_low = ~(evaluate_rows(target, z)[0] > peak.value - 5 - 1.5 * dimension)
            if not too_low.any():
                break
            z[too_low] *= 0.7
        starts[:] = peak.frame.positions(z)
    if posterior.sampler.init:
        placed = with_init(posterior, search.starts, search.centring)
        finite = np.isfinite(
            evaluate_rows(target_of(density, Frame.diagonal(np.zeros(dimension))), placed)[0]
        )
        search.starts = placed if finite.all() else _usual_starts(posterior, search, rng)


def _usual_starts(posterior: Posterior, search: Search, rng: np.random.Generator) -> Floats:
    return finite_starts(posterior, np.full(posterior.sampler.chains, USUAL_RADIUS), rng, search.centring)[0]


def start_without_peaks(posterior: Posterior, search: Search, rng: np.random.Generator) -> None:
    """A long climb would end in the neck of a funnel, so these are short."""
    search.frame, search.at_peaks = Frame.diagonal(np.zeros(posterior.model.dimension)), False
    if not search.peaks:
        search.centring = posterior.model.first_centring
    starts = _usual_starts(posterior, search, rng)
    target = target_of(posterior.density(search.centring), search.frame)
    search.starts = starts if posterior.sampler.init else climb(target, starts, 15)[0]
    slopes = np.abs(evaluate_rows(target, search.starts)[1]).mean(axis=0)
    search.frame = Frame.diagonal(search.starts.mean(axis=0), 1 / np.sqrt(1 + slopes))
