"""What the checks of a fit's draws found, and the criteria that they were held to."""

from dataclasses import dataclass

from mixwell.schema.result import MAX_R_HAT
from mixwell.schema.spec import LEAST_DRAWS

Names = tuple[str, ...] | None
"""The elements that show a fault, or None where there is no such fault."""


@dataclass(frozen=True)
class Criteria:
    """R-hat and ESS are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021)."""

    max_r_hat: float = MAX_R_HAT
    max_divergent_share: float = 0.001
    needs_tail_ess: bool = True
    least_draws: int = LEAST_DRAWS
    search_effort: float = 1.0
    needs_light_modes: bool = True
    """Whether a mode matters for being far, however light it is."""
    weighing_slack: float = 1.0
    """Multiplies the error that the weights of modes may leave."""
    round_trips: int = 200
    """The fewest, in tempering."""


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
    operations: float = 0
    """Spent on the kept draws: on their steps, and on their values."""
    divergences: int = 0
    blocked: int = 0
    """Steps whose path met a density of zero or NaN."""
    density_gap: float = 0
    """Between the highest and the lowest of the chains' mean log densities."""
    jumps_refused: bool = False
    draws_for_far_mass: float = 0
    """In each chain, that would weigh the thin regions, or the modes if jumps were accepted."""

    # Each of these keeps a fit from converging.
    too_few_draws: bool = False
    too_divergent: bool = False
    unfinished_search: bool = False
    few_round_trips: int | None = None
    improper: Names = None
    unweighed_modes: Names = None
    thin_regions: Names = None
    stuck: Names = None
    not_finite: Names = None
    high_r_hat: Names = None
    low_ess: Names = None

    # These do not.
    rests_on_rare_draws: bool = False
    falls_short_of_scouts: bool = False
    """In a variance. Both are looked for only in draws that have converged."""
    undefined_proposals: int = 0
    often_at_max_depth: float | None = None
    """The share of steps."""
    low_e_bfmi: float | None = None

    @property
    def converged(self) -> bool:
        faults = (
            self.few_round_trips,
            self.improper,
            self.unweighed_modes,
            self.thin_regions,
            self.stuck,
            self.not_finite,
            self.high_r_hat,
            self.low_ess,
        )
        return not (self.too_few_draws or self.too_divergent or self.unfinished_search) and all(
            fault is None for fault in faults
        )
