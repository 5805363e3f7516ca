"""The output of the search."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from mixwell.engine.posterior import Posterior
from mixwell.engine.stages.base import Task
from mixwell.inference.mixture import Mixture
from mixwell.inference.modes.laplace import Mode
from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.warp import Warp
from mixwell.model.interface import Model
from mixwell.numerics.arrays import Floats
from mixwell.schema.spec import MethodName
from mixwell.storage.states import Array

Point = tuple[float, Array]
"""A log density and its position."""


@dataclass(frozen=True)
class Found:
    centring: Array
    preconditioner: Preconditioner
    starts: Array
    """A position for each chain."""
    modes: tuple[Mode, ...] = ()
    """Those that matter, heaviest first."""
    lesser_optima: tuple[Point, ...] = ()
    """The best of those that do not matter. In a bag, one of them may."""
    to_cover: tuple[Point, ...] = ()
    """Places of high density that have no Laplace approximation. The draws must cover them."""
    is_highest_at_a_wall: bool = False
    flat_towards: Array | None = None
    """A far position that shows the posterior to be improper."""
    has_heavy_tail: bool = False
    has_shoulder: bool = False
    """Whether a wider scale lets other parameters go far from the mode, to where some mass lies."""
    ended: Literal["finished", "out_of_budget", "too_many_modes"] = "finished"
    at_modes: bool = False
    """Whether the starts lie around the modes."""
    tuned_by: MethodName | None = None
    """If the preconditioner comes from sampling a posterior much like this one, the method that did."""
    step_size: float | None = None
    warp: Warp = field(default_factory=Warp)
    """Between the preconditioner and the position."""

    @staticmethod
    def nothing(model: Model) -> "Found":
        return Found(
            model.first_centring, Preconditioner.identity(model.dimension), np.empty((0, model.dimension))
        )

    @property
    def mixture(self) -> Mixture:
        masses = np.array([mode.log_mass for mode in self.modes])
        return Mixture(tuple(mode.preconditioner for mode in self.modes), masses - masses[0])

    def suits_gradients(self, posterior: Posterior) -> bool:
        """Not if the density has steps, or is highest at a wall."""
        return posterior.is_smooth and not self.is_highest_at_a_wall

    def values_around_modes(self, posterior: Posterior) -> Floats:
        """The variables one sd below and one above each mode, as 2 × modes × columns."""
        centres = np.array([mode.preconditioner.centre for mode in self.modes])
        sds = np.sqrt([mode.preconditioner.variances() for mode in self.modes])
        values = posterior.model.values(
            np.vstack([centres - sds, centres + sds]), self.centring, posterior.seed, 0
        )
        return values.reshape(2, len(self.modes), -1)


@dataclass
class SearchTask(Task):
    found: Found
    """So far."""
    pieces: int = 0
    done: bool = False

    @property
    def fraction(self) -> float:
        return float(self.done)
