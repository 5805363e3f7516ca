"""What the checks of a fit's draws found, and the criteria that they were held to."""

from dataclasses import dataclass

from mixwell.schema.spec import LEAST_DRAWS

Names = tuple[str, ...] | None
"""The elements that show a fault, or None where there is no such fault."""


@dataclass(frozen=True)
class Criteria:
    """R-hat and ESS are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021)."""

    max_r_hat: float = 1.01
    max_divergent_share: float = 0.001
    needs_tail_ess: bool = True
    least_draws: int = LEAST_DRAWS
    search_starts: int = 16


@dataclass(frozen=True)
class Findings:
    draws: int
    """In each chain."""
    steps: int
    """Over all chains."""
    ess: float
    """The least of those that must reach the target; 0 if one is undefined."""
    bulk_ess: float
    r_hat: float
    """The largest; infinite if one is undefined."""
    divergences: int = 0
    blocked: int = 0
    """Steps whose path met a density of zero or NaN."""

    # Each of these keeps a fit from converging.
    too_few_draws: bool = False
    too_divergent: bool = False
    improper: Names = None
    unweighed_modes: Names = None
    stuck: Names = None
    not_finite: Names = None
    high_r_hat: Names = None
    low_ess: Names = None

    # These tell only of slowness.
    undefined_proposals: int = 0
    often_at_max_depth: float | None = None
    """The share of steps."""
    low_e_bfmi: float | None = None

    @property
    def converged(self) -> bool:
        faults = (
            self.improper,
            self.unweighed_modes,
            self.stuck,
            self.not_finite,
            self.high_r_hat,
            self.low_ess,
        )
        return not (self.too_few_draws or self.too_divergent) and all(fault is None for fault in faults)
