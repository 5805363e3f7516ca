"""The seam between models and everything that uses them. Model text and Stan each provide a `Model`.

A *position* is a point in the unconstrained space where samplers move. *Values* are the model's variables
on their own scale, laid out as `Model.variables` says. Arrays of either hold one draw in each row.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from mixwell.data import Data
from mixwell.errors import Problem
from mixwell.model.form import Form
from mixwell.model.scoring import Scoring
from mixwell.numerics.arrays import Flags, Floats, Ints
from mixwell.numerics.density import Density
from mixwell.schema.result import Notice
from mixwell.schema.variables import Variable

FEW_CHOICES = 8
"""A whole number with no more values than this may well choose between models."""
_FEW_WHOLE_NUMBERS = 3


class Pointwise(Protocol):
    """The likelihood row by row, for LOO."""

    @property
    def rows(self) -> int: ...

    @property
    def fingerprint(self) -> str:
        """Equal for two models only if they explain the same observations."""

    @property
    def scoring(self) -> Scoring: ...

    def log_likelihood(self, values: Floats, start: int, stop: int) -> Floats:
        """Draws × rows, for the rows from `start` to `stop`."""

    def by_row(self, values: Floats, most_rows: int) -> Iterable[Floats]:
        """All rows × draws, in contiguous blocks. Each may be overwritten by the next."""

    def only(self, rows: Ints) -> "Pointwise":
        """With `rows` and `log_likelihood` for these rows alone."""


class Predictor(Protocol):
    """The outcome of the training rows or of new ones, under fixed posterior draws."""

    @property
    def rows(self) -> int: ...

    @property
    def outcome(self) -> str: ...

    @property
    def observed(self) -> Floats | None:
        """The outcome in the training rows; None for new rows."""

    @property
    def censoring(self) -> Floats | None:
        """For each training row: -1 if the outcome lies below `observed`, 1 if above, else 0."""

    @property
    def upper_ends(self) -> Floats | None:
        """If some training rows are intervals, the most that each row's outcome can be."""

    @property
    def weights(self) -> Floats | None:
        """Of the training rows, if they have any."""

    @property
    def names(self) -> Sequence[str]:
        """Of the rows, where they are elements of a Stan program's variables. Else empty."""

    @property
    def is_nominal(self) -> bool:
        """Whether the outcome is a code for one of three or more unordered categories."""

    @property
    def is_angle(self) -> bool:
        """Whether outcomes that are a whole turn apart are the same."""

    @property
    def trials(self) -> Floats | None:
        """Of each row, if the outcome counts successes."""

    @property
    def levels(self) -> Mapping[str, float]:
        """The number that stands for each level of a categorical or ordinal outcome. Else empty."""

    def draw(self, start: int, stop: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Outcomes and their expectations (NaN if there is none), each draws × rows."""

    def expected(self, start: int, stop: int) -> Floats:
        """The expectations alone."""

    def probabilities(self, start: int, stop: int) -> Iterable[Floats]:
        """For each of `levels`, draws × rows."""


class Resampler(Protocol):
    """Bootstrap data sets, for bagging."""

    @property
    def units(self) -> int:
        """How many rows or groups there are to draw from."""

    @property
    def variables(self) -> Sequence[Variable]:
        """Those that mean the same in every bag."""

    @property
    def shares_positions(self) -> bool:
        """Whether a position means the same in a bag as in the model, so that tuning carries over."""

    def bag(self, rng: np.random.Generator, size: int) -> "Model":
        """The model on `size` units drawn with replacement."""


@dataclass(frozen=True)
class Joint:
    """What the evidence needs beside the model's density."""

    log_constant: float
    """Added to the log density, this gives that of the data and the position, with every constant."""
    constant_se: float
    """0 unless part of it was simulated."""
    whole: Flags
    """Which coordinates of a position are whole numbers."""
    positions: Callable[[Floats, Floats], Floats]
    """From values and a centring. Not finite where a value has been rounded onto its bound."""
    fingerprint: str
    """Of the observations or, if the model shows none, of all its data."""
    scoring_fingerprint: str
    has_observations: bool
    warnings: Sequence[Notice] = ()


@dataclass(frozen=True)
class WholeNumbers:
    """The coordinates of a position that are rounded, and their ranges, which may be open."""

    coordinates: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    lower: Floats = field(default_factory=lambda: np.empty(0))
    upper: Floats = field(default_factory=lambda: np.empty(0))
    reals_are_smooth: bool = True
    """Whether the density has no jumps while these stay as they are."""
    summed: tuple[str, ...] = ()
    """The parameters that are instead summed out of the density, and drawn exactly by `Model.values`."""

    @property
    def are_few_and_wide(self) -> bool:
        """As change points are, and indicators are not. Tempering searches such numbers well."""
        return len(self.coordinates) <= _FEW_WHOLE_NUMBERS and bool(
            (self.upper - self.lower >= FEW_CHOICES).all()
        )


class Model(Protocol):
    """A checked model with its data. What cannot be done rightly raises `InputError` with the reason.

    A *centring* is a vector, opaque to callers, that says how positions map to hierarchical parameters.
    Any centring gives the same posterior; a good one makes it easier to sample.
    """

    prior_only: bool
    """Whether the job samples `prior()` in its place. Its draws then say nothing of the observations."""

    @property
    def dimension(self) -> int: ...

    @property
    def variables(self) -> Sequence[Variable]: ...

    @property
    def has_steps(self) -> bool:
        """Whether the density has a step as a parameter moves, so that gradients would mislead."""

    @property
    def has_gradient(self) -> bool:
        """False if some coordinates are whole numbers."""

    @property
    def whole_numbers(self) -> WholeNumbers: ...

    @property
    def form(self) -> Form: ...

    @property
    def first_centring(self) -> Floats:
        """Empty if there is nothing to choose."""

    @property
    def dropped_rows(self) -> Sequence[int]: ...

    @property
    def warnings(self) -> Sequence[Notice]:
        """What the result should say of how the model was built. These never affect convergence."""

    @property
    def observed(self) -> Mapping[str, Floats]:
        """The outcomes that the model explains, by name."""

    @property
    def outcomes(self) -> Sequence[str]:
        """Those that `replicator` knows. Raises `InputError`, saying what to add, if there are none."""

    def density(self, centring: Floats, *, gradient: bool) -> Density:
        """Compiles on first use. Without `gradient`, the function may leave that argument untouched."""

    def recentre(self, positions: Floats, centring: Floats) -> tuple[Floats, Floats]:
        """The same points under the centring that suits them best, and that centring."""

    def centredness(self, position: Floats, centring: Floats) -> dict[str, float]:
        """For each hierarchical parameter, from 0 (non-centred) to 1 (centred)."""

    def values(self, positions: Floats, centring: Floats, seed: int, first_draw: int) -> Floats:
        """Each row depends only on its position, `seed` and its number, counted from `first_draw`."""

    def value_warnings(self) -> Sequence[Notice]:
        """About the draws of the latest call of `values`. These never affect convergence."""

    def prior_positions(self, rng: np.random.Generator, count: int) -> Floats:
        """Prior draws under the first centring, with NaN for coordinates that have no prior to draw from."""

    def prior(self) -> "Model":
        """The same variables, without the likelihood."""

    def prior_values(self, rng: np.random.Generator, count: int) -> Floats | None:
        """Independent draws of `prior()`, with NaN where it is improper. None if it has to be sampled."""

    def place(self, init: Mapping[str, Any], position: Floats, centring: Floats) -> Floats:
        """`position`, moved so that the named parameters have the values in `init`."""

    def explain(self, positions: Floats, centring: Floats) -> Problem:
        """Why the density or its gradient is not finite at these: the statement and row that fail most."""

    def take_output(self) -> str:
        """What the model has printed since the last call."""

    def pointwise(self) -> Pointwise: ...

    def joint(self, values: Floats) -> Joint:
        """`values` are some posterior draws, at which a model may check its constants."""

    def predictor(
        self,
        values: Floats,
        data: Data | None,
        rng: np.random.Generator,
        *,
        group_effects: bool = True,
        outcome: str | None = None,
    ) -> Predictor:
        """For new `data`, or with None for the training rows. `rng` draws the effects of unseen groups.

        Without `group_effects`, every row is in the typical group. `outcome` chooses among several.
        """

    def replicator(self, outcome: str, values: Floats) -> Predictor:
        """For the training rows of one outcome, which need not be those of any other."""

    def row_units(self, by: str | None) -> Ints:
        """For cross-validation, each row's number or, with `by`, that of its group in this column."""

    def weighted(self, row_weights: Floats) -> "Model":
        """With each row's log likelihood multiplied by its weight. For a model that has `row_units`."""

    def resampler(self, by: str | None) -> Resampler: ...
