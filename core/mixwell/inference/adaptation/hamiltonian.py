"""Tuning of the two Hamiltonian methods, which learn their preconditioner from draws and gradients."""

import math

import numpy as np

from mixwell.inference.adaptation.metric import fisher_preconditioner
from mixwell.inference.adaptation.windows import Adapted, Observed, keep_preconditioner
from mixwell.inference.kernels import statistics as stat
from mixwell.inference.preconditioner import Preconditioner

# By how much a window changed the preconditioner, as the log of a ratio of variances.
_SETTLED = math.log(2)
_NEEDS_ANOTHER_WINDOW = math.log(3)
_OUTDATES_THE_STEP_SIZE = math.log(10)
_MOST_NUTS_STEPS = 1200

_CHEAP_GRADIENT = 20_000
# Chains that hardly moved, as where the posterior is far from normal, teach nothing.
_LEAST_ACCEPTANCE = 0.4
# `rotation_hmc` suits if a path takes few gradients and no coordinate is slow.
_FEW_GRADIENTS = 10
_VERY_FEW_GRADIENTS = 2
_MAX_AUTOCORRELATION = 0.3


def adapt_nuts(seen: Observed) -> Adapted:
    """The last window tunes the step size alone. More come before it while the preconditioner changes."""
    if not (seen.usable and seen.windows_left):
        return keep_preconditioner(seen)
    learnt = fisher_preconditioner(seen.preconditioner, seen.z, seen.gradients, seen.density)
    change, windows = _change(seen.preconditioner, learnt), seen.windows_left
    unfinished = change > _NEEDS_ANOTHER_WINDOW and seen.steps_done < _MOST_NUTS_STEPS
    if len(windows) == 1 and unfinished and not seen.fixed_length:
        windows = (min(seen.steps * 3 // 2, _MOST_NUTS_STEPS // 2), *windows)
    if change > _OUTDATES_THE_STEP_SIZE:
        return Adapted(learnt, np.sqrt(seen.step_sizes * seen.first_step_size), windows)
    return Adapted(learnt, seen.pooled_step_sizes, windows)


def rotation_acceptance(dimension: int, cost: float) -> float:
    """Where a gradient costs less than the work around it, another one is cheaper than a rejection."""
    return 0.8 if cost > _CHEAP_GRADIENT else 0.9


def adapt_rotation(seen: Observed) -> Adapted:
    """Ends the warm-up early where the method plainly suits, and says so where it does not."""
    learnt, windows = seen.preconditioner, seen.windows_left
    if seen.usable and seen.rows[..., stat.ACCEPTANCE].mean() > _LEAST_ACCEPTANCE:
        learnt = fisher_preconditioner(learnt, seen.z, seen.gradients, seen.density)
    change = _change(seen.preconditioner, learnt)
    gradients_per_path = stat.ROTATION_ANGLE / seen.typical_step_size
    suits = seen.usable and gradients_per_path < _FEW_GRADIENTS and _mixes_well(seen)
    plainly = seen.windows_done > 1 or gradients_per_path < _VERY_FEW_GRADIENTS
    if suits and plainly and change < _SETTLED and not seen.fixed_length:
        windows = ()
    improving = seen.windows_done == 1 or (change > _SETTLED and seen.windows_done == 2)
    unsuited = not suits and not (improving and len(windows) > 1)
    return Adapted(learnt, seen.pooled_step_sizes, windows, unsuited)


def _mixes_well(seen: Observed) -> bool:
    """No path diverged, and no coordinate's autocorrelation is higher than chance allows."""
    chains, draws, dimension = seen.z.shape
    deviations = seen.z - seen.z.mean(axis=(0, 1))
    with np.errstate(all="ignore"):
        products = (deviations[:, 1:] * deviations[:, :-1]).mean(axis=(0, 1))
        lag_one = products / (deviations**2).mean(axis=(0, 1))
    noise = math.sqrt(2 * math.log(1 + dimension) / (chains * draws))
    return bool(not seen.rows[..., stat.DIVERGING].any() and lag_one.max() < _MAX_AUTOCORRELATION + noise)


def _change(old: Preconditioner, new: Preconditioner) -> float:
    """The largest change of a log variance, along the coordinates and the new axes."""
    along_axes = (old.whiten(old.centre + new.offsets(new.axes)) ** 2).sum(axis=1)
    return float(np.abs(np.log(np.append(new.variances() / old.variances(), along_axes))).max())
