"""Warm-up: windows of steps, after each of which the chains pool what they saw into one frame.

It also picks the kernel. Every choice is made from counts and never from the clock, so a seed fixes it.
"""

import math
from dataclasses import dataclass

import numpy as np

from mixwell.engine.posterior import Posterior
from mixwell.engine.search import Search
from mixwell.inference import rotation
from mixwell.inference import statistics as stat
from mixwell.inference.chain import NUTS, ROTATION, WALK, Chain, Stretch
from mixwell.inference.frame import Frame
from mixwell.inference.metric import covariance_frame, fisher_frame
from mixwell.inference.target import cost_of
from mixwell.numerics.arrays import Floats
from mixwell.numerics.density import Density
from mixwell.schema.spec import Method

# Steps in each window with four chains; fewer chains take more. NUTS's last tunes the step size alone.
_ROTATION_WINDOWS = (30, 50, 80)
_NUTS_WINDOWS = (30, 60, 110, 50)
_MOST_NUTS_STEPS = 1200
# How a given number of warm-up steps is shared out.
_GRADIENT_SHARES = (0.1, 0.15, 0.25, 0.35, 0.15)
_SPECTRAL_SHARES = (*(0.9 * 1.5**k / sum(1.5**j for j in range(9)) for k in range(9)), 0.1)
_WINDOW_ROWS = 1000
_WINDOW_VALUES = 2_000_000
NUTS_TARGETS = (0.8, 0.95, 0.99)


@dataclass
class Warmup:
    method: Method
    frame: Frame
    windows: list[int]
    """The steps in each window that is left, the running one first."""
    caution: int = 0
    """How far along NUTS_TARGETS divergences have pushed it."""
    windows_done: int = 0
    steps_done: int = 0

    @property
    def kernel(self) -> int:
        return {"nuts": NUTS, "rotation_hmc": ROTATION}.get(self.method, WALK)


def first_warmup(posterior: Posterior, search: Search, *, near: bool = False) -> Warmup:
    """`near` says that the search's frame comes from sampling a posterior much like this one."""
    method = posterior.sampler.method
    if method == "auto":
        method = "spectral_rwm" if posterior.walks else "rotation_hmc" if search.at_peaks else "nuts"
    if near and posterior.walks:
        return Warmup(method, search.frame, [100 * min(posterior.model.dimension + 1, 100)])
    if not (search.at_peaks or near):
        return new_warmup(posterior, method, search.frame, 2)
    # Where steps cost less than the work between windows, more of them buy better tuning for nothing.
    cheap = method == "rotation_hmc" and cost_of(posterior.density(search.centring), search.frame) < 3000
    return new_warmup(posterior, method, search.frame, 4 if cheap and not near else 1)


def new_warmup(posterior: Posterior, method: Method, frame: Frame, length: int, caution: int = 0) -> Warmup:
    """`length` multiplies the default windows of a gradient method."""
    steps = posterior.sampler.warmup
    if method in ("nuts", "rotation_hmc"):
        if steps is None:
            windows = _NUTS_WINDOWS if method == "nuts" else _ROTATION_WINDOWS
            return Warmup(method, frame, _for_chains(posterior, [length * n for n in windows]), caution)
        shares: tuple[float, ...] = _GRADIENT_SHARES
    else:
        steps = min(2500 * posterior.model.dimension, 250_000) if steps is None else steps
        shares = _SPECTRAL_SHARES if method == "spectral_rwm" else (1.0,)
    # A window too short to learn from joins the next.
    ends = [0]
    for end in np.rint(np.cumsum(shares)[:-1] * steps).astype(int):
        if end - ends[-1] >= 10 and steps - end >= 10:
            ends.append(int(end))
    return Warmup(method, frame, np.diff([*ends, steps]).tolist() if steps else [], caution)


def _for_chains(posterior: Posterior, windows: list[int]) -> list[int]:
    return [round(steps * math.sqrt(4 / min(posterior.sampler.chains, 4))) for steps in windows]


def usual_step_size(warmup: Warmup) -> float:
    """The best for a standard normal, or somewhat less."""
    dimension = len(warmup.frame.scale)
    if warmup.kernel == WALK:
        return 2.38 / math.sqrt(dimension)
    return rotation.ANGLE / 2 if warmup.kernel == ROTATION else dimension**-0.25


def window(posterior: Posterior, warmup: Warmup, density: Density) -> Stretch:
    steps, dimension = warmup.windows[0], density.dimension
    if warmup.method == "metropolis":
        target = 0.0
    elif posterior.sampler.target_accept is not None:
        target = max(posterior.sampler.target_accept, NUTS_TARGETS[warmup.caution] if warmup.caution else 0)
    elif warmup.kernel == WALK:
        target = {1: 0.44, 2: 0.35}.get(dimension, 0.234)
    elif warmup.kernel == ROTATION:
        # Where a gradient costs less than the work around it, another leg is cheaper than a rejection.
        target = 0.8 if density.cost > 20_000 else 0.9
    else:
        target = NUTS_TARGETS[warmup.caution]
    thin = -(-steps // max(min(_WINDOW_ROWS, _WINDOW_VALUES // dimension), 20))
    return Stretch(warmup.kernel, warmup.frame, steps, thin, target, keep_gradients=warmup.kernel != WALK)


def learn(
    posterior: Posterior, warmup: Warmup, chains: list[Chain], rows: Floats, density: Density
) -> Floats:
    """Take in the window that has ended, as chains × rows. Gives each chain's step size for what follows."""
    warmup.steps_done += warmup.windows.pop(0)
    warmup.windows_done += 1
    step_sizes = np.array([chain.step_size for chain in chains])
    typical = float(np.exp(np.log(step_sizes).mean()))
    # The first steps of the first window still show where the chains started.
    rows = rows[:, rows.shape[1] // 4 :] if warmup.windows_done == 1 else rows
    z, gradients = np.split(rows[..., stat.COUNT :], [density.dimension], axis=-1)
    usable = rows.shape[1] >= 5 and np.abs(rows[..., stat.COUNT :]).max() < 1e100
    old = warmup.frame
    if usable and warmup.method == "spectral_rwm" and warmup.windows:
        moves = min(sum(chain.totals[stat.MOVED] for chain in chains), z.shape[0] * z.shape[1])
        warmup.frame = covariance_frame(old, z, moves, typical / usual_step_size(warmup))
        return np.full(len(chains), usual_step_size(warmup))
    if warmup.kernel == ROTATION:
        suits = usable and _rotation_suits(rows, z, typical)
        # Chains that hardly moved, as they do where the posterior is far from normal, teach nothing.
        if usable and rows[..., stat.ACCEPTANCE].mean() > 0.4:
            warmup.frame = fisher_frame(old, z, gradients, density)
        if _switch_to_nuts(posterior, warmup, suits, typical, _change(old, warmup.frame)):
            return np.full(len(chains), usual_step_size(warmup))
    elif usable and warmup.kernel == NUTS and warmup.windows:
        warmup.frame = fisher_frame(old, z, gradients, density)
        change = _change(old, warmup.frame)
        unfinished = change > math.log(3) and warmup.steps_done < _MOST_NUTS_STEPS
        if len(warmup.windows) == 1 and unfinished and posterior.sampler.warmup is None:
            warmup.windows.insert(0, min(chains[0].stretch.steps * 3 // 2, _MOST_NUTS_STEPS // 2))
        if change > math.log(10):
            return np.asarray(np.sqrt(step_sizes * usual_step_size(warmup)))
    # The mean over chains is less noisy, but a chain that needs a far smaller step keeps its own.
    return np.where(step_sizes < typical / 2, step_sizes, typical)


def _change(old: Frame, new: Frame) -> float:
    """The largest change of a log variance, along the coordinates and the new frame's axes."""
    along_axes = (old.whiten(old.centre + new.offsets(new.axes)) ** 2).sum(axis=1)
    return float(np.abs(np.log(np.append(new.variances() / old.variances(), along_axes))).max())


def _rotation_suits(rows: Floats, z: Floats, step_size: float) -> bool:
    """No path was lost, few legs were needed, and no coordinate moved slowly."""
    deviations = z - z.mean(axis=(0, 1))
    with np.errstate(all="ignore"):
        products = (deviations[:, 1:] * deviations[:, :-1]).mean(axis=(0, 1))
        lag_one = products / (deviations**2).mean(axis=(0, 1))
    noise = math.sqrt(2 * math.log(1 + z.shape[2]) / (z.shape[0] * z.shape[1]))
    few_legs = rotation.ANGLE / step_size < 10
    return bool(few_legs and not rows[..., stat.DIVERGING].any() and lag_one.max() < 0.3 + noise)


def _switch_to_nuts(
    posterior: Posterior, warmup: Warmup, suits: bool, step_size: float, change: float
) -> bool:
    """Ends the warm-up early where rotation plainly suits, and gives it up where it does not."""
    sampler = posterior.sampler
    plainly = warmup.windows_done > 1 or rotation.ANGLE / step_size < 2
    if suits and plainly and change < math.log(2) and sampler.warmup is None:
        warmup.windows.clear()
    improving = warmup.windows_done == 1 or (change > math.log(2) and warmup.windows_done == 2)
    if suits or sampler.method != "auto" or (improving and len(warmup.windows) > 1):
        return False
    warmup.method = "nuts"
    if sampler.warmup is None:
        warmup.windows = _for_chains(posterior, list(_NUTS_WINDOWS[1:]))
    return True


def trace(rows: Floats, stretch: Stretch, steps_before: int) -> Floats:
    """For each chain, a window's step, step size and acceptance rate, averaged over a few stretches."""
    length = max(rows.shape[1] // 20, min(rows.shape[1], 5))
    count = rows.shape[1] // length
    stretches = rows[:, : count * length, [stat.LP, stat.STEP_SIZE, stat.ACCEPTANCE]]
    means = stretches.reshape(len(rows), count, length, 3).mean(axis=2)
    means[..., 0] = steps_before + np.arange(1, count + 1) * length * stretch.thin
    return np.asarray(means)
