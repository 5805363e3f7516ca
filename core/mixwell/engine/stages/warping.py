"""After the search: a warp for the scales that the data hardly bounds, so that `rotation_hmc` may suit."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from mixwell.engine.posterior import WARP_KEY, Posterior
from mixwell.engine.stages.base import Stage, Task, Work
from mixwell.engine.stages.search.found import Found
from mixwell.engine.stages.search.optimiser_starts import to_probe
from mixwell.engine.streams import Streams
from mixwell.inference.modes.laplace import Mode, laplace_mode
from mixwell.inference.modes.profiles import Profile, with_straight_tails
from mixwell.inference.modes.tails import probe_tails
from mixwell.inference.warp import Warp
from mixwell.model.form import Shape
from mixwell.numerics.arrays import Ints
from mixwell.numerics.density import Density

# Beside steps that cost so much, the work around the profiles' gradients is nothing.
_COSTLY_STEP = 2e5
# With more than this, profiles cost more than `nuts` would.
_MOST_LEADERS = 16
# Misfits, in sds. A follower's is of a mixture over its leader, which is seldom worth a layer.
_NORMAL_ENOUGH, _NORMAL_ENOUGH_FOR_A_FOLLOWER = 0.7, 2.0


@dataclass(frozen=True)
class Warped:
    found: Found


@dataclass
class WarpTask(Task):
    """Finds the coordinates that are far from normal, and then tries a layer for each, the farthest first."""

    found: Found
    mode: Mode
    """Of the warped density."""
    leaders: list[int] | None = None
    """Those that are left."""

    @property
    def fraction(self) -> float:
        return float(self.leaders == [])

    @np.errstate(all="ignore")
    def work(self, posterior: Posterior, streams: Streams) -> None:
        density, warp = posterior.search_density(self.found.centring), self.found.warp
        probed = to_probe(posterior, density, self.found.modes[0])
        if self.leaders is None:
            self.leaders = _leaders(density, self.mode, probed)
            return
        # A layer's functions have corners, so no later one may measure a curvature along its leader.
        profile = Profile(warp.density(density), self.mode, self.leaders.pop())
        if (layer := profile.layer(np.setdiff1d(probed, warp.leaders))) is None:
            return
        warp, rng = Warp((*warp.layers, layer)), posterior.rng(WARP_KEY, len(self.leaders))
        warped = warp.density(density)
        mode = laplace_mode(warped, self.mode.preconditioner, rng, shaped=True)
        if mode.is_typical:
            self.leaders = [
                each
                for each in self.leaders
                if each not in warp.coordinates
                or Profile(warped, mode, each).misfit() > _NORMAL_ENOUGH_FOR_A_FOLLOWER
            ]
            self.mode, self.found = (
                mode,
                _under(warp, mode, self.found, probe_tails(warped, mode, probed).is_heavy),
            )


def _leaders(density: Density, mode: Mode, probed: Ints) -> list[int]:
    candidates = with_straight_tails(density, mode.preconditioner.centre, probed).tolist()
    misfits = {each: Profile(density, mode, each).misfit() for each in candidates}
    leaders = sorted((each for each in misfits if misfits[each] > _NORMAL_ENOUGH), key=misfits.__getitem__)
    return leaders if len(leaders) <= _MOST_LEADERS else []


def _under(warp: Warp, mode: Mode, found: Found, is_heavy: bool) -> Found:
    """With the starts as many sds from the new mode as they were from the old."""
    z = found.preconditioner.whiten(np.array([found.warp.point(start) for start in found.starts]))
    starts = warp.apply(mode.preconditioner.positions(z))[0]
    return replace(
        found, warp=warp, preconditioner=mode.preconditioner, starts=starts, has_heavy_tail=is_heavy
    )


@dataclass(frozen=True)
class Warping(Stage):
    phase = "starts"

    def conclude(self, posterior: Posterior, tasks: list[Task], streams: Streams) -> Warped:
        return Warped(cast(WarpTask, tasks[0]).found)


def begin(posterior: Posterior, found: Found) -> Work | None:
    """Under `auto`, around a single mode: where gradients are costly, or a regression would need `nuts`."""
    sampler, form = posterior.sampler, posterior.model.form
    if posterior.method or sampler.init or sampler.keep_proposals or form.has_solver:
        return None
    is_simple = (
        len(found.modes) == 1 and found.flat_towards is None and not (found.has_shoulder or found.to_cover)
    )
    if (
        not (is_simple and found.at_modes and found.suits_gradients(posterior))
        or form.shape is Shape.LOG_CONCAVE
    ):
        return None
    is_costly = found.preconditioner.step_cost(posterior.search_density(found.centring)) > _COSTLY_STEP
    if is_costly or (found.has_heavy_tail and form.shape is Shape.REGRESSION):
        return Work(Warping(), [WarpTask(found, found.modes[0])])
    return None
