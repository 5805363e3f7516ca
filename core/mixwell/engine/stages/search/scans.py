"""Scans along the coordinates, which find basins too narrow for dispersed starts to hit."""

from functools import partial

import numpy as np

from mixwell.engine.posterior import Posterior
from mixwell.engine.stages.search.optimiser_starts import CoordinateKinds, dispersed, log_uniform, to_probe
from mixwell.inference.modes.laplace import Mode
from mixwell.inference.target import values_at
from mixwell.numerics.arrays import Flags, Floats, Ints
from mixwell.numerics.density import Density

_SCAN_POOL, _COARSE_SCAN, _SCAN_GROWTH = 512, 48, 4
# A scan has resolved its coordinate once it has so many points for each local maximum.
_POINTS_PER_MAXIMUM = 12
_MAXIMA_PER_SCAN, _MINIMA_PER_SCAN = 12, 4
_LEAST_RISE = 1e-9
# Some of a scan's points lie around its base, from this few sds away to this many.
_SCAN_SDS = (2.0, 1e4)
# A gap is halved while there are so many turns among so many gaps around it.
_CROWDED_TURNS, _NEARBY_GAPS, _MOST_HALVINGS = 4, 15, 12


def along_coordinates(
    posterior: Posterior,
    density: Density,
    best: Mode,
    base: Floats,
    kinds: CoordinateKinds,
    most_points: float,
    rng: np.random.Generator,
) -> tuple[Floats, int]:
    """The most extreme turning points along each coordinate through `base`; and the evaluations spent.

    A scan costs one evaluation a point, so it can resolve a coordinate such as a period, whose true value has
    a basin too narrow for chance to hit. Its points follow the dispersed starts.
    """
    starts, spent = [np.empty((0, len(base)))], 0
    pool, sds = dispersed(posterior.model, _SCAN_POOL, kinds, rng), np.sqrt(best.preconditioner.variances())
    for coordinate in rng.permutation(to_probe(posterior, density, best)):
        if spent > most_points:
            break
        count, quantiles = _COARSE_SCAN, np.sort(pool[:, coordinate])
        along = partial(_values_along, density, base, coordinate)
        while True:
            nearby = sds[coordinate] * log_uniform(_SCAN_SDS, count // 4, rng) * (-1) ** np.arange(count // 4)
            spread = np.interp(
                (np.arange(count) + rng.random()) / count, np.linspace(0, 1, len(pool)), quantiles
            )
            line = np.sort([base[coordinate], *(base[coordinate] + nearby), *spread])
            values, spent, count = along(line), spent + len(line), count * _SCAN_GROWTH
            if len(_maxima(values)) * _POINTS_PER_MAXIMUM < len(line) or spent + count > most_points:
                break
        # Ripples can crowd into a small part of the line, as those of short periods do.
        for _ in range(_MOST_HALVINGS):
            gaps = _crowded_gaps(values)
            if not gaps.size or spent + len(gaps) > most_points:
                break
            middles = (line[gaps] + line[gaps + 1]) / 2
            line, values = np.insert(line, gaps + 1, middles), np.insert(values, gaps + 1, along(middles))
            spent += len(gaps)
        # A deep minimum is a maximum once another coordinate has changed its sign, as an amplitude may.
        for heights, most in ((values, _MAXIMA_PER_SCAN), (-values, _MINIMA_PER_SCAN)):
            tops = _maxima(heights)
            tops = tops[(np.abs(line[tops] - base[coordinate]) > sds[coordinate]) & np.isfinite(values[tops])]
            starts.append(_on_line(base, coordinate, line[tops[np.argsort(-heights[tops])[:most]]]))
    return np.vstack(starts), spent


def _on_line(base: Floats, coordinate: int, line: Floats) -> Floats:
    positions = np.tile(base, (len(line), 1))
    positions[:, coordinate] = line
    return positions


def _values_along(density: Density, base: Floats, coordinate: int, line: Floats) -> Floats:
    return values_at(density, _on_line(base, coordinate, line))


def _rises(values: Floats) -> Flags:
    return np.diff(values.clip(-1e300, 1e300)) > _LEAST_RISE


def _maxima(values: Floats) -> Ints:
    rises = _rises(values)
    return 1 + np.flatnonzero(rises[:-1] & ~rises[1:])


def _crowded_gaps(values: Floats) -> Ints:
    """The gaps between points around which the line turns too often to be resolved."""
    rises = _rises(values)
    turns = np.r_[0, rises[1:] != rises[:-1]]
    return np.flatnonzero(np.convolve(turns, np.ones(_NEARBY_GAPS), "same") >= _CROWDED_TURNS)
