"""The search for modes that comes before the chains, and says where they start."""

import math
from dataclasses import dataclass, field

import numpy as np

from mixwell.arrays import Floats
from mixwell.engine.posterior import SEARCH_STREAM, Posterior
from mixwell.engine.starts import PRIOR, USUAL_RADIUS, finite_starts, with_init
from mixwell.model import Density
from mixwell.samplers import statistics as stat
from mixwell.samplers.chain import WALK, Chain, Stretch, advance, random_state
from mixwell.samplers.climb import climb
from mixwell.samplers.frame import Frame
from mixwell.samplers.peaks import CLIMB_EVALUATIONS, Peak, flat_direction, is_typical, measure_peak
from mixwell.samplers.target import cost_of, evaluate_rows, target_of
from mixwell.storable import Array

# Starts come in opposite pairs, so each radius stands twice.
_RADII = np.repeat([USUAL_RADIUS, 1e-5, PRIOR, 10.0, USUAL_RADIUS, PRIOR, 100.0, 0.5], 2)
_NEGLIGIBLE_WEIGHT = 1e-4
_MOST_MEASURED = 8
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


def search_near(posterior: Posterior, centring: Floats, frame: Frame, start: Floats) -> Search:
    """The whole search for a posterior that is close to one already sampled."""
    search = Search(centring, frame, np.tile(start, (posterior.sampler.chains, 1)), done=True)
    if not posterior.walks:
        rng, density = posterior.rng(SEARCH_STREAM), posterior.density(centring)
        end = climb(target_of(density, frame), np.zeros((1, len(start))), CLIMB_EVALUATIONS // 3)[0][0]
        peak = measure_peak(density, frame.moved_to(frame.positions(end)), rng, shaped=True)
        search.flat_towards = flat_direction(density, peak)
        if peak.settled:
            search.peaks = [peak]
            start_at_peaks(posterior, search, rng)
    return search


def search_on(posterior: Posterior, search: Search) -> None:
    rng = posterior.rng(SEARCH_STREAM, search.steps)
    if posterior.walks:
        search.starts, search.done = _walk_starts(posterior, rng), True
        return
    if not search.steps:
        _find_first_peak(posterior, search, rng)
    else:
        _climb_from_next_starts(posterior, search, rng)
    search.steps += 1
    search.done = not len(search.starts) or search.flat_towards is not None
    if not search.done:
        return
    peaks = search.peaks
    search.peaks = [p for p in peaks if p.log_mass >= peaks[0].log_mass + math.log(_NEGLIGIBLE_WEIGHT)]
    if len(search.peaks) > 1 or (peaks and is_typical(posterior.density(search.centring), peaks[0], rng)):
        start_at_peaks(posterior, search, rng)
    else:
        start_without_peaks(posterior, search, rng)


def _radii(posterior: Posterior) -> Floats:
    # In few dimensions climbs are cheap, and home-made targets with several modes are common.
    return np.resize(_RADII, posterior.standard.climbs * (4 if posterior.model.dimension <= 3 else 1))


def _find_first_peak(posterior: Posterior, search: Search, rng: np.random.Generator) -> None:
    """From the best start. Hierarchical priors are centred on the way, which gives them a mode."""
    starts, values = finite_starts(posterior, _radii(posterior), rng, search.centring)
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


def _climb_from_next_starts(posterior: Posterior, search: Search, rng: np.random.Generator) -> None:
    """In the frame of the best mode so far, where the way back to that mode is short."""
    density = posterior.density(search.centring)
    frame = search.peaks[0].frame if search.peaks else search.frame
    count = max(int(_STEP_OPERATIONS / (CLIMB_EVALUATIONS * cost_of(density, frame))), 1)
    starts, search.starts = search.starts[:count], search.starts[count:]
    home = 1.0 if search.peaks else 0.0
    ends, values = climb(target_of(density, frame), frame.whiten(starts), CLIMB_EVALUATIONS, home)
    away = np.isfinite(values) & ((ends**2).sum(axis=1) >= home)
    for value, end in sorted(
        zip(values[away], frame.positions(ends[away]), strict=True), key=lambda v: -v[0]
    ):
        # A lower mode can outweigh a higher one by being wider, but only so much.
        too_low = bool(search.peaks) and value < search.peaks[0].value - 20 - 3 * min(len(end), 20)
        if not too_low and search.measured < _MOST_MEASURED and not _is_known(search, end):
            _measure(density, search, Frame.diagonal(end), rng)


def _is_known(search: Search, position: Floats) -> bool:
    return any(peak.log_density(position) > peak.value - 0.5 for peak in search.peaks)


def _measure(density: Density, search: Search, frame: Frame, rng: np.random.Generator) -> None:
    peak = measure_peak(density, frame, rng)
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
        target = target_of(density, Frame.diagonal(np.zeros(dimension)))
        finite = np.isfinite(evaluate_rows(target, placed)[0])
        search.starts[finite] = placed[finite]


def start_without_peaks(posterior: Posterior, search: Search, rng: np.random.Generator) -> None:
    """A long climb would end in the neck of a funnel, so these are short."""
    search.frame, search.at_peaks = Frame.diagonal(np.zeros(posterior.model.dimension)), False
    if not search.peaks:
        search.centring = posterior.model.first_centring
    starts, _ = finite_starts(
        posterior, np.full(posterior.sampler.chains, USUAL_RADIUS), rng, search.centring
    )
    target = target_of(posterior.density(search.centring), search.frame)
    search.starts = starts if posterior.sampler.init else climb(target, starts, 15)[0]
    slopes = np.abs(evaluate_rows(target, search.starts)[1]).mean(axis=0)
    search.frame = Frame.diagonal(search.starts.mean(axis=0), 1 / np.sqrt(1 + slopes))


def _walk_starts(posterior: Posterior, rng: np.random.Generator) -> Floats:
    """A walk that was asked for does its own climbing. One that `auto` chose sends scouts ahead."""
    sampler, model = posterior.sampler, posterior.model
    if sampler.method != "auto" or sampler.init:
        radius = PRIOR if model.has_jumps else USUAL_RADIUS
        return finite_starts(posterior, np.full(sampler.chains, radius), rng, model.first_centring)[0]
    density = posterior.density(model.first_centring)
    steps = int(np.clip(_STEP_OPERATIONS / density.cost / 8, 50, 500 * model.dimension))
    stretch = Stretch(WALK, Frame.diagonal(np.zeros(model.dimension)), steps, steps, target_accept=0.234)
    scouts = []
    for number, start in enumerate(finite_starts(posterior, _radii(posterior), rng, model.first_centring)[0]):
        scouts.append(Chain.at(stretch, start, 1.0, random_state(posterior.seed, SEARCH_STREAM, 0, number)))
        while not scouts[-1].done:
            advance(scouts[-1], density)
    values = np.array([scout.last[stat.LP] for scout in scouts])
    ends = np.array([scout.position for scout in scouts])
    # Of those that got near the top, take the best and then always the farthest from those taken.
    chosen, ends = [ends[np.argmax(values)]], ends[values > values.max() - 10 - model.dimension]
    while len(chosen) < sampler.chains:
        distances = np.min([np.abs(ends - end).sum(axis=1) for end in chosen], axis=0)
        chosen.append(ends[np.argmax(distances)])
    return np.array(chosen)
