"""What `auto` does about what it finds: pure functions of the findings and the thresholds below."""

import itertools
import math
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, NamedTuple

from mixwell.engine.findings import Findings
from mixwell.inference.methods import GIBBS, METHODS, NUTS, ROTATION_HMC, SPECTRAL_RWM, TEMPERING, Method
from mixwell.schema.result import Decision

CAUTIOUS_ACCEPTANCE = (0.0, 0.95, 0.99)
"""The least target acceptance at each level of caution."""

# A scan of tempering costs about so many densities for each dimension. `auto` takes it at once for a density
# with steps up to the first number of dimensions, and as a last resort up to the second, if a scan is
# affordable.
DENSITIES_PER_SCAN = 100
TEMPER_FIRST, TEMPER_LAST = 12, 64
MOST_SCAN_COST = 2e8

# A step size this small, around the only mode, shows that mode to be a spike with no mass.
SPIKE_STEP_SIZE = 0.03

MOST_RESTARTS = 4
MOST_RESTARTS_WHILE_APART = 2
APART_R_HAT = 1.2
# More divergences than this share of the steps skip a level of caution.
MANY_DIVERGENCES = 0.01
# With this share of the divergences at a density of zero, the cause is a bound that was not declared.
WALL_SHARE = 0.8
# Efficiency is bulk ESS for each draw. It takes so many steps to judge it.
STEPS_TO_JUDGE = 200
FALLBACK_EFFICIENCY = 0.05
POOR_EFFICIENCY = 0.02
# Multiples of the usual warm-up.
COLD_WARMUP, LONG_WARMUP = 2, 3
# A slow start gets a longer warm-up only if there have been no more restarts than this.
RESTARTS_BEFORE_LONG_WARMUP = 1
# Chains whose mean log densities differ by this, and this for each dimension, are in different modes.
DENSITY_GAP, DENSITY_GAP_PER_DIMENSION = 10, 5

# An extension aims this far past the target ESS, and multiplies the draws by a factor between these two.
ESS_MARGIN = 1.3
LEAST_GROWTH, MOST_GROWTH = 2, 4
# Caps on the draws, as multiples of the first try's. The second is for faults that no ESS measures.
MOST_DRAWS, MOST_UNMEASURED_DRAWS = 128, 16
# Draws that have converged but rest on rare ones go on to this multiple, while that costs so little.
MOST_RARE_DRAWS, RARE_OPERATIONS = 32, 2e10
# Chains that mix gain ESS in proportion to their length. A gain below this power of it is a stall.
STALL_POWER = 0.3
MOST_STALLS, MOST_STALLS_WHILE_POOR = 3, 2
POOR_ESS_PER_CHAIN = 10
# A Hamiltonian method gives up above this R-hat; or above the second, if its paths are often cut short or
# modes are unweighed.
HOPELESS_R_HAT, HOPELESS_R_HAT_WHEN_SLOW = 1.5, 1.1


class Progress(NamedTuple):
    draws: int
    ess: float


@dataclass(frozen=True)
class Survey:
    """What is known before any sampling."""

    dimension: int = 1
    cost: float = 1000
    """Of one density."""
    suits_gradients: bool = True
    keeps_proposals: bool = False
    modes: int = 1
    is_highest_at_a_wall: bool = False
    can_recentre: bool = False
    at_modes: bool = True
    """Whether the chains start around modes that hold the mass."""
    has_heavy_tail: bool = False
    too_many_modes: bool = False
    moves_whole_numbers: bool = False
    is_subsampled: bool = False

    def can_temper(self, most_dimensions: int) -> bool:
        affordable = DENSITIES_PER_SCAN * self.dimension * self.cost <= MOST_SCAN_COST
        return (
            self.dimension <= most_dimensions
            and affordable
            and not (self.keeps_proposals or self.is_subsampled)
        )


@dataclass(frozen=True)
class Situation:
    """What the policy knows of the fit, besides the findings."""

    method: Method
    automatic: bool = True
    """Whether the method is ours to choose."""
    chains: int = 4
    target_ess: float = 400
    first_draws: int = 1000
    most_draws: int = 10**9
    """As many as can be stored, or as the job asked for."""
    caution: int = 0
    restarts: int = 0
    survey: Survey = field(default_factory=Survey)
    earlier: tuple[Progress, ...] = ()
    """At the earlier checks of these chains."""


@dataclass(frozen=True)
class Action:
    name: ClassVar[Literal["choose", "accept", "extend", "restart", "switch", "give_up"]]
    reason: str

    @property
    def decision(self) -> Decision:
        return Decision(action=self.name, reason=self.reason)


class Accept(Action):
    name = "accept"


class GiveUp(Action):
    name = "give_up"


@dataclass(frozen=True)
class Extend(Action):
    name = "extend"
    draws: int


@dataclass(frozen=True)
class Restart(Action):
    name = "restart"
    method: Method
    warmup_length: int = 1
    caution: int = 0
    start: Literal["where_they_are", "at_modes", "recentred"] = "where_they_are"


@dataclass(frozen=True)
class Switch(Action):
    name = "switch"
    method: Method


@dataclass(frozen=True)
class Choose(Action):
    name = "choose"
    method: Method


def first_method(survey: Survey) -> Choose:
    if survey.keeps_proposals:
        return Choose("Only a random walk keeps its proposals.", SPECTRAL_RWM)
    if survey.is_subsampled:
        reason = "The table is tall, so `rotation_hmc` follows an expansion, which a few rows correct."
        return Choose(reason, ROTATION_HMC)
    if survey.moves_whole_numbers:
        return Choose("Some whole numbers cannot be summed out, so `gibbs` updates them in turn.", GIBBS)
    if not survey.suits_gradients:
        method = TEMPERING if survey.can_temper(TEMPER_FIRST) else SPECTRAL_RWM
        return Choose(
            f"The density has steps or walls, so `{method.name}` samples it without a gradient.", method
        )
    if survey.too_many_modes and survey.can_temper(TEMPER_LAST):
        return Choose("There are too many modes to list, so `tempering` moves between them.", TEMPERING)
    if not survey.at_modes:
        return Choose("No mode holds the posterior's mass, so `nuts` starts from dispersed points.", NUTS)
    # Decided from the density. Judged by its draws, `rotation_hmc` looks best where it has missed a tail.
    if survey.has_heavy_tail:
        return Choose("The posterior has a heavy tail, which `nuts` can follow.", NUTS)
    return Choose("The posterior may be nearly normal, where `rotation_hmc` is fastest.", ROTATION_HMC)


def after_window(
    situation: Situation, *, unsuited: bool, step_size_at_mode: float | None
) -> Restart | Switch | None:
    """`step_size_at_mode` is that of the first window, if the chains started around the only mode."""
    if not situation.automatic:
        return None
    if step_size_at_mode is not None and step_size_at_mode < SPIKE_STEP_SIZE:
        return Restart(
            "The chains could hardly move around the mode, so they start elsewhere.", NUTS, COLD_WARMUP
        )
    if unsuited and (method := situation.method).fallback:
        reason = f"`{method.name}` mixed poorly in warm-up, so `{method.fallback}` takes over."
        return Switch(reason, METHODS[method.fallback])
    return None


def after_draws(situation: Situation, findings: Findings) -> Accept | Extend | Restart | GiveUp:
    if findings.converged:
        return _see_more_rare_draws(situation, findings) or Accept("The draws passed every check.")
    if findings.improper is not None:
        return GiveUp("The posterior is improper.")
    if findings.unfinished_search:
        return GiveUp("The search for modes is unfinished, which no draws can make up for.")
    return (
        _temper(situation, findings)
        or _placed(_restart(situation, findings), situation.survey, findings)
        or _extend(situation, findings)
    )


def _see_more_rare_draws(situation: Situation, findings: Findings) -> Extend | Restart | None:
    if findings.falls_short_of_scouts and situation.automatic and situation.method.fallback:
        return _for_thin_regions(situation.method)
    more = min(MOST_GROWTH * findings.draws, MOST_RARE_DRAWS * situation.first_draws, situation.most_draws)
    growth = more / findings.draws
    is_rare = findings.rests_on_rare_draws or findings.falls_short_of_scouts
    if is_rare and growth > 1 and growth * findings.operations < RARE_OPERATIONS:
        return Extend(f"An sd rests on a few far draws, so each chain goes on to {more:,}.", more)
    return None


def _for_thin_regions(method: Method) -> Restart:
    """More of its draws would only shrink the reported errors around a biased answer."""
    reason = f"`{method.name}` seldom enters a thin region, so `{method.fallback}` takes over."
    return Restart(reason, _steadiest(method))


def _temper(situation: Situation, findings: Findings) -> Restart | None:
    survey, untried = situation.survey, situation.method.crosses_modes != "by_tempering"
    if not (situation.automatic and untried and survey.can_temper(TEMPER_LAST)):
        return None
    if findings.unweighed_modes is not None and findings.jumps_refused:
        return Restart("The chains hardly moved between modes, so `tempering` takes over.", TEMPERING)
    if not survey.suits_gradients and not findings.r_hat < APART_R_HAT:
        return Restart("The chains stay apart, so `tempering` takes over.", TEMPERING)
    return None


def _placed(restart: Restart | None, survey: Survey, findings: Findings) -> Restart | None:
    """With where its chains start."""
    if restart is None:
        return None
    gap = DENSITY_GAP + DENSITY_GAP_PER_DIMENSION * survey.dimension
    if survey.modes and not survey.at_modes and findings.density_gap > gap:
        # A chain is caught in a poor mode, in which the search found no weight.
        return replace(restart, start="at_modes")
    if survey.can_recentre and survey.modes <= 1 and restart.caution == 1:
        # Hierarchical priors were centred for the mode, which may be far from where the chains are.
        return replace(restart, start="recentred")
    return restart


def _restart(situation: Situation, findings: Findings) -> Restart | None:
    method, steps = situation.method, findings.steps
    most = MOST_RESTARTS if findings.r_hat < APART_R_HAT else MOST_RESTARTS_WHILE_APART
    could_help = method.kernel.uses_gradient and not findings.jumps_refused and findings.not_finite is None
    if not (situation.automatic and could_help and situation.restarts < most):
        return None
    if findings.too_divergent:
        return _after_divergences(situation, findings)
    if method.fallback and findings.thin_regions is not None:
        return _for_thin_regions(method)
    if steps < STEPS_TO_JUDGE:
        return None
    efficiency = findings.bulk_ess / (situation.chains * findings.draws)
    if method.fallback and efficiency < FALLBACK_EFFICIENCY:
        reason = f"`{method.name}` mixed slowly, so `{method.fallback}` takes over."
        return Restart(reason, METHODS[method.fallback])
    if (
        not situation.earlier
        and situation.restarts <= RESTARTS_BEFORE_LONG_WARMUP
        and efficiency < POOR_EFFICIENCY
    ):
        # On a curved ridge, steps of half the size can mix twenty times as well.
        reason = "The chains mixed very slowly, so they get a longer warm-up and smaller steps."
        return Restart(reason, _steadiest(method), LONG_WARMUP, max(situation.caution, 1))
    return None


def _after_divergences(situation: Situation, findings: Findings) -> Restart | None:
    many = MANY_DIVERGENCES * findings.steps
    if findings.blocked > WALL_SHARE * findings.divergences > many and (
        situation.survey.modes or situation.survey.is_highest_at_a_wall
    ):
        reason = "Paths diverged at a bound that was not declared, which a random walk does not mind."
        return Restart(reason, SPECTRAL_RWM)
    # A method with a fallback tries that first, with steps no smaller.
    caution = situation.caution + (situation.method.fallback is None)
    caution += findings.divergences > many and not situation.caution
    if caution >= len(CAUTIOUS_ACCEPTANCE):
        return None
    aim = f" and aims to accept {CAUTIOUS_ACCEPTANCE[caution]}" if caution else ""
    method = _steadiest(situation.method)
    reason = f"{findings.divergences} steps diverged, so `{method.name}` starts again{aim}."
    return Restart(reason, method, 1 + caution, caution)


def _steadiest(method: Method) -> Method:
    return METHODS[method.fallback or method.name]


def _extend(situation: Situation, findings: Findings) -> Extend | GiveUp:
    draws, ess = findings.draws, findings.ess
    most = min(MOST_DRAWS * situation.first_draws, situation.most_draws)
    if findings.too_divergent or findings.not_finite is not None:
        return GiveUp("More draws would not mend divergences, or values that are not finite.")
    if draws >= most:
        return GiveUp("The chains have all the draws that they may have.")
    futile = findings.often_at_max_depth is not None or findings.unweighed_modes is not None
    hopeless = HOPELESS_R_HAT_WHEN_SLOW if futile else HOPELESS_R_HAT
    if situation.method.kernel.uses_gradient and not findings.r_hat < hopeless:
        return GiveUp("The chains stay apart.")
    if findings.draws_for_far_mass > most:
        return GiveUp("Mass that is very light and very far would take too many draws to weigh.")
    refused = findings.unweighed_modes is not None and findings.jumps_refused
    unmeasured = refused or findings.stuck is not None or findings.few_round_trips == 0
    if unmeasured and draws >= MOST_UNMEASURED_DRAWS * situation.first_draws:
        return GiveUp("Longer chains still did not move everywhere that they should.")
    most_stalls = MOST_STALLS_WHILE_POOR if ess < POOR_ESS_PER_CHAIN * situation.chains else MOST_STALLS
    if _stalls([*situation.earlier, Progress(draws, ess)]) >= most_stalls:
        return GiveUp("The effective sample size has stopped growing.")
    growth = min(max(ESS_MARGIN * situation.target_ess / max(ess, 1), LEAST_GROWTH), MOST_GROWTH)
    more = min(math.ceil(max(growth * draws, findings.draws_for_far_mass)), most)
    cause = f"ESS was {ess:.0f} and R-hat {findings.r_hat:.3f}"
    cause = cause if findings.thin_regions is None else "An sd rests on a thin region"
    return Extend(f"{cause}, so each chain goes on to {more:,} draws.", more)


def _stalls(checks: list[Progress]) -> int:
    """How many of the last extensions in a row hardly raised the ESS."""
    stalled = [
        new.ess <= old.ess * (new.draws / old.draws) ** STALL_POWER for old, new in itertools.pairwise(checks)
    ]
    return [*reversed(stalled), False].index(False)
