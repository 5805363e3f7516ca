"""What a job that ran gives back. Imports nothing numerical. A figure that is undefined is None."""

import math
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict

from mixwell.schema.spec import MethodName

Status = Literal["queued", "running", "succeeded", "unconverged", "failed", "cancelled"]
Figure = Annotated[float | None, AfterValidator(lambda x: x if x is not None and math.isfinite(x) else None)]


class Documented(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Estimate(Documented):
    """Where one scalar lies."""

    name: str
    mean: Figure
    sd: Figure
    q5: Figure
    q50: Figure
    q95: Figure
    mcse_mean: Figure


class SummaryRow(Estimate):
    """One scalar's posterior, and how well the chains have measured it."""

    ess_bulk: Figure
    ess_tail: Figure
    r_hat: Figure


class Notice(Documented):
    """A warning about the result."""

    code: str
    """Stable across releases."""
    message: str
    """What it means and what to do."""


class ChainDiagnostics(Documented):
    acceptance_rate: Figure
    step_size: Figure
    divergences: int = 0
    undefined_proposals: int = 0
    """Proposals that were rejected because the density was NaN."""
    e_bfmi: Figure = None


class Spectrum(Documented):
    """The posterior's covariance on the sampler's scale, as warm-up estimated it."""

    eigenvalues: list[Figure]
    """Largest first."""
    condition_number: Figure


class Diagnostics(Documented):
    converged: bool
    min_ess_bulk: Figure
    min_ess_tail: Figure
    max_r_hat: Figure
    divergences: int
    chains: list[ChainDiagnostics]
    spectrum: Spectrum | None = None
    """Null for the isotropic walks, and beyond 300 dimensions."""
    warnings: list[Notice]


class Decision(Documented):
    """What was done about what a check found."""

    action: Literal["choose", "accept", "extend", "restart", "switch", "give_up"]
    """`choose` picks the first method. `extend` samples on. `restart` discards the draws and warms up
    again. `switch` changes the method during warm-up."""
    reason: str


class Tuning(Documented):
    """What warm-up chose."""

    metric: Literal["isotropic", "diagonal", "low_rank", "dense"]
    warmup: int
    """Steps per chain before the first kept draw, restarts included."""
    thin: int = 1
    restarts: int = 0
    modes: int | None = None
    """Modes that matter, among those that the search found; null where the density has steps."""
    centring: dict[str, Figure] = {}
    """For each hierarchical parameter, from 0 (non-centred) to 1 (centred), as a mean over its elements."""
    decisions: list[Decision] = []
    """In order. The last ended the sampling."""


class Mode(Documented):
    """One of the posterior's separate answers."""

    weight: float
    """Its share of the draws; or, if the chains hardly reached it, of the mass by Laplace's approximation."""
    location: dict[str, Figure | list[Any]]
    """Each parameter and reported value at the mode, as a number or as nested lists."""


class Timing(Documented):
    compile_seconds: float
    sampling_seconds: float
    """Summed over the chains, with starts and warm-up."""
    diagnostics_seconds: float
    bagging_seconds: float = 0.0


class BaggedRow(Estimate):
    """One scalar's bagged posterior."""

    mismatch: Figure
    """Near 0: no mismatch found. Positive: the ordinary posterior is overconfident."""


class BagDiagnostics(Documented):
    converged: bool
    draws: int
    min_ess_bulk: Figure
    max_r_hat: Figure


class Bagging(Documented):
    bags: int
    sample_size: int
    by: str | None = None
    summary: list[BaggedRow]
    diagnostics: list[BagDiagnostics]
    """One for each bag."""


MAX_R_HAT = 1.01

LANGUAGE_VERSION = 2
"""Rises when a text that was valid changes its meaning. 2: a mixture's point masses win at their points."""


class Result(Documented):
    method: MethodName
    """The sampler that made the draws; never `auto`."""
    seed: int
    chains: int
    draws: int
    """Kept per chain."""
    summary: list[SummaryRow]
    diagnostics: Diagnostics
    modes: list[Mode] = []
    """Heaviest first. Empty where none could be located, as in a density with steps."""
    tuning: Tuning
    timing: Timing
    bagging: Bagging | None = None
    prior_only: bool = False
    """Whether the likelihood was left out, so that these are draws of the prior."""
    model_text: str | None = None
    """What a formula became, with its priors. It can be submitted as it stands."""
    language_version: int = 1
    """Of the rules by which model text was read. The job's LOO, plots and predictions keep to them."""
    dropped_rows: list[int] = []
    """Rows, from 0, that `missing: drop` left out."""
    output: str | None = None
    """What a Stan program printed, capped."""

    def with_warning(self, warning: Notice) -> "Result":
        diagnostics = self.diagnostics.model_copy(update={"warnings": [*self.diagnostics.warnings, warning]})
        return self.model_copy(update={"diagnostics": diagnostics})
