"""The search of a smooth density: optimise from many starts, for as long as new optima appear.

It finds a first mode, and then does whichever of these is due: probe the tails of a new mode; hold each scale
far from the heaviest mode; run a batch of dispersed starts, and scan along the coordinates.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from mixwell.engine.posterior import SEARCH_KEY, Posterior
from mixwell.engine.stages.search import optimiser_starts
from mixwell.engine.stages.search.chain_starts import above_the_modes, with_starts
from mixwell.engine.stages.search.effort import FEWEST_RUNS, PIECE_OPERATIONS, Effort
from mixwell.engine.stages.search.found import SearchTask
from mixwell.engine.stages.search.mode_set import LEAST_WEIGHT, ModeSet
from mixwell.engine.stages.search.scans import along_coordinates
from mixwell.engine.stages.search.starts import first_start, with_init
from mixwell.engine.streams import Streams
from mixwell.inference.modes import lbfgs, scouts
from mixwell.inference.modes.laplace import OPTIMISER_EVALUATIONS, Mode, laplace_mode
from mixwell.inference.modes.optima import SAME_VALUE
from mixwell.inference.modes.tails import endless_ridge, probe_tails, scales_and_bounded
from mixwell.inference.preconditioner import Preconditioner
from mixwell.inference.target import target_of, values_at
from mixwell.model.form import Shape
from mixwell.numerics.arrays import Floats, Ints
from mixwell.numerics.density import Density

_OPTIMISER_COST_PER_DIMENSION, _EVALUATIONS_PER_RUN = 100, 40
# A run that comes within this many sds of the heaviest mode ends there.
_KNOWN_RADIUS = 0.5
_CENTRING_ROUNDS, _CENTRING_EVALUATIONS, _CENTRING_SETTLED = 4, 40, 0.05
# A centring is made again if the optimiser then gains this much in log density.
_MOST_CENTRINGS, _OUTDATING_GAIN = 3, 5.0
# A mode that leads by this much more log mass gets its own centring, and the search starts again from it.
_NEW_LEADER, _MOST_RECENTRINGS = 5.0, 3
# The ends of the first so many runs are searched for a ridge.
_RIDGE_RUNS = 256
_TAIL_STARTS = 6
# A shoulder is sought with a scale this much wider, in logs. It lies so many sds out, and is wider itself.
_SHOULDER_DISTANCES, _SHOULDER_SDS, _SHOULDER_LOG_WIDENING = (1.5, 2.5), 10, 3
# No run ends in a slab, so it counts as reached this often.
_SLAB_HITS = 10
# With a solver, no step of the optimiser and no probe changes a coordinate by more than these.
_SOLVER_MOVE, _SOLVER_REACH = 0.7, 3.0


@dataclass
class Multistart(SearchTask):
    known: ModeSet = field(default_factory=ModeSet)
    effort: Effort = field(default_factory=Effort)
    kinds: optimiser_starts.CoordinateKinds = field(default_factory=optimiser_starts.CoordinateKinds)
    leader: float = -math.inf
    """The log mass of the heaviest mode when scales were last held around it."""
    recentrings: int = 0
    scanned: list[float] = field(default_factory=list)
    """The log densities of the optima that scans went through."""

    @np.errstate(all="ignore")
    def work(self, posterior: Posterior, streams: Streams) -> None:
        rng, best = posterior.rng(SEARCH_KEY, self.pieces), self.known.best
        self.pieces += 1
        if self.pieces == 1:
            self._begin(posterior, rng)
        elif self.found.flat_towards is not None or self.known.is_full:
            self._finish(posterior, rng)
        elif best and best.log_mass > self.leader + _NEW_LEADER:
            self._follow_leader(posterior, best, rng)
        elif mode := self.known.next_to_probe():
            self._probe(posterior, mode, rng)
        elif runs := self._next_batch(posterior):
            self._disperse(posterior, runs, rng)
        else:
            self._finish(posterior, rng)

    def _begin(self, posterior: Posterior, rng: np.random.Generator) -> None:
        self.known = ModeSet(_SOLVER_MOVE if posterior.model.form.has_solver else math.inf)
        self.effort = Effort(posterior.sampler.search * posterior.criteria.search_effort)
        if self.found.tuned_by is None:
            start = first_start(posterior, rng)
            self._find_mode_from(posterior, start, rng)
            if posterior.sampler.init:
                self._optimise_from(posterior, with_init(posterior, start[None], self.found.centring), rng)
            return
        density, near = self._density(posterior), self.found.preconditioner
        end = lbfgs.optimise(target_of(density, near), np.zeros((1, near.dimension)), OPTIMISER_EVALUATIONS)
        self.known.add(laplace_mode(density, near.moved_to(near.positions(end.points[0])), rng, shaped=True))
        if lesser := self.found.lesser_optima:
            self._optimise_from(posterior, np.array([position for _, position in lesser]), rng)

    def _find_mode_from(self, posterior: Posterior, start: Floats, rng: np.random.Generator) -> None:
        """Hierarchical priors are centred on the way, which gives them a mode."""
        identity = Preconditioner.identity(len(start))
        for _ in range(_MOST_CENTRINGS):
            start, centring = _centred_on_the_way(posterior, start, self.found.centring)
            self.found, density = replace(self.found, centring=centring), posterior.search_density(centring)
            target = target_of(density, identity)
            end = lbfgs.optimise(target, start[None], OPTIMISER_EVALUATIONS, max_move=self.known.max_move)
            if not (len(centring) and end.values[0] > values_at(density, start[None])[0] + _OUTDATING_GAIN):
                break
            start = end.points[0]
        self.known.measure(density, (end.values[0], end.points[0]), end.status[0], rng)

    def _follow_leader(self, posterior: Posterior, best: Mode, rng: np.random.Generator) -> None:
        density, centre = self._density(posterior), best.preconditioner.centre
        if self.leader > -math.inf and len(self.found.centring) and self.recentrings < _MOST_RECENTRINGS:
            self.known, self.effort = ModeSet(self.known.max_move), Effort(self.effort.multiplier)
            self.leader, self.recentrings = -math.inf, self.recentrings + 1
            self.found = replace(self.found, tuned_by=None, has_heavy_tail=False)
            self._find_mode_from(posterior, centre, rng)
            return
        self.leader = best.log_mass
        if self._shape(posterior) is Shape.LOG_CONCAVE or posterior.model.form.has_solver:
            return
        scales, bounded = scales_and_bounded(
            density, centre, optimiser_starts.to_probe(posterior, density, best)
        )
        self.kinds = optimiser_starts.CoordinateKinds(scales.tolist(), bounded.tolist())
        if scales.size:
            held = rng.permutation(scales)[
                : round(optimiser_starts.MOST_HELD_SCALES * max(self.effort.multiplier, 1))
            ]
            moves = optimiser_starts.far_moves(held, density.dimension)
            starts = optimiser_starts.with_scales_held(density, best.preconditioner, moves)
            self._optimise_from(posterior, starts, rng)
            if self._shape(posterior) is Shape.REGRESSION and density.dimension <= scouts.MOST_DIMENSIONS:
                self.found = replace(self.found, has_shoulder=self._has_shoulder(density, best, held))

    def _has_shoulder(self, density: Density, best: Mode, scales: Ints) -> bool:
        """Where priors and data conflict too little for a second mode, one is about to form."""
        near, units = best.preconditioner, optimiser_starts.unit_moves(scales, density.dimension)
        widenings = np.vstack([distance * units for distance in _SHOULDER_DISTANCES])
        wider = optimiser_starts.with_scales_held(density, near, widenings)
        moves = np.delete(np.abs(wider - near.centre) / np.sqrt(near.variances()), scales, axis=1)
        log_masses = values_at(density, wider) + near.log_volume + _SHOULDER_LOG_WIDENING
        return bool((self.known.could_matter(log_masses, wider) & (moves > _SHOULDER_SDS).any(axis=1)).any())

    def _probe(self, posterior: Posterior, mode: Mode, rng: np.random.Generator) -> None:
        density, best = self._density(posterior), self.known.best
        if mode.settled and best and mode.log_mass < best.log_mass + math.log(LEAST_WEIGHT):
            return
        reach = _SOLVER_REACH if posterior.model.form.has_solver else math.inf
        tails = probe_tails(density, mode, optimiser_starts.to_probe(posterior, density, mode), reach)
        self.found = replace(self.found, flat_towards=tails.flat_towards)
        if not mode.settled or tails.flat_towards is not None:
            return
        if tails.is_heavy and not tails.slabs and mode is best:
            self.found = replace(self.found, has_heavy_tail=True)
        for slab in tails.slabs:
            self.known.add(slab, _SLAB_HITS)
        if tails.starts and self._shape(posterior) is not Shape.LOG_CONCAVE:
            self._optimise_from(posterior, np.array(tails.starts[:_TAIL_STARTS]), rng)

    def _next_batch(self, posterior: Posterior) -> int:
        density, self.effort.lone_twins = self._density(posterior), self.known.lone_twins
        if self.effort.lone_twins and self.known.is_one_ridge(density):
            self.effort.lone_twins = 0  # Every run would find another.
        shape = max(self._shape(posterior), Shape.LOG_CONCAVE if self.known.modes else Shape.REGRESSION)
        return self.effort.next_batch(
            shape,
            density.dimension,
            _EVALUATIONS_PER_RUN * Preconditioner.identity(density.dimension).step_cost(density),
        )

    def _disperse(self, posterior: Posterior, runs: int, rng: np.random.Generator) -> None:
        model, effort, before, best = posterior.model, self.effort, self.effort.operations, self.known.best
        ends = self._optimise_from(posterior, optimiser_starts.dispersed(model, runs, self.kinds, rng), rng)
        values = np.where(ends.status == lbfgs.AT_ORIGIN, best.value if best else 0, ends.values)
        reached = (ends.status == lbfgs.CONVERGED) | (ends.status == lbfgs.AT_ORIGIN)
        # An end above every mode is no optimum, or it would have become one: it lies in a funnel's neck.
        top = max((mode.value for mode in self.known.modes), default=-math.inf) + SAME_VALUE
        effort.tally = effort.tally.adding(values[reached & (values < top)], runs)
        effort.operations_per_run = (effort.operations - before) / runs
        if model.form.has_solver:
            return
        if not model.form.has_proper_priors and effort.tally.runs <= _RIDGE_RUNS:
            far = endless_ridge(self._density(posterior), ends.points[reached], values[reached])
            self.found = replace(self.found, flat_towards=far)
        if self._shape(posterior) is Shape.GENERAL:
            self._scan(posterior, runs, rng)

    def _scan(self, posterior: Posterior, runs: int, rng: np.random.Generator) -> None:
        """Through the highest optimum that has had no scan: with one coordinate right, it finds the next."""
        optima = [(mode.value, mode.preconditioner.centre) for mode in self.known.modes]
        fresh = [point for point in optima + self.known.lesser_optima if point[0] not in self.scanned]
        if not fresh or (best := self.known.best) is None:
            return
        value, base = max(fresh, key=lambda point: point[0])
        self.scanned.append(value)
        density = self._density(posterior)
        cost = Preconditioner.identity(len(base)).step_cost(density)
        points = self.effort.multiplier * PIECE_OPERATIONS / cost
        starts, spent = along_coordinates(posterior, density, best, base, self.kinds, points, rng)
        self.effort.operations += spent * cost
        self._optimise_from(posterior, starts[: max(runs, FEWEST_RUNS[Shape.GENERAL])], rng)

    def _optimise_from(self, posterior: Posterior, starts: Floats, rng: np.random.Generator) -> lbfgs.Ends:
        """Preconditioned by the best mode so far, so that the way back to that mode is short."""
        density, known, best, before = (
            self._density(posterior),
            self.known,
            self.known.best,
            len(self.known.modes),
        )
        near = best.preconditioner if best else Preconditioner.identity(density.dimension)
        target, radius = target_of(density, near), _KNOWN_RADIUS if best else 0.0
        ends = lbfgs.optimise(
            target, near.whiten(starts), OPTIMISER_EVALUATIONS, known_radius=radius, max_move=known.max_move
        )
        ends = ends._replace(points=near.positions(ends.points))
        cost = near.step_cost(density) + _OPTIMISER_COST_PER_DIMENSION * near.dimension
        self.effort.operations += ends.evaluations * cost
        known.take_in(density, ends, rng)
        if known.any_could_matter(known.modes[before:]):
            self.effort.last_discovery = self.effort.operations
        return ends

    def _finish(self, posterior: Posterior, rng: np.random.Generator) -> None:
        if self.found.flat_towards is None and self.known.is_one_ridge(self._density(posterior)):
            # No normal describes a ridge, and one at a funnel's tip has no mass. So the chains are dispersed.
            self.known = replace(self.known, modes=[], hits=[], is_full=False)
        found, fewest_hits = self.known.conclude(posterior, self.found)
        if self.known.is_full:
            found = replace(found, ended="too_many_modes")
        elif self.effort.ran_out(fewest_hits):
            found = replace(found, ended="out_of_budget")
        has_funnel = found.modes and any(mode.value > found.modes[0].value for mode in self.known.unsettled)
        higher = above_the_modes(posterior, found, rng) if has_funnel and found.flat_towards is None else None
        self.found = higher or with_starts(posterior, found, rng)
        self.known, self.effort, self.done = ModeSet(), Effort(), True

    def _density(self, posterior: Posterior) -> Density:
        return posterior.search_density(self.found.centring)

    def _shape(self, posterior: Posterior) -> Shape:
        """The shape that the effort follows."""
        shape = posterior.model.form.shape
        if shape is not Shape.REGRESSION:
            return shape
        if self.found.tuned_by is not None and not self.found.lesser_optima:
            return Shape.LOG_CONCAVE  # A bag, whose ordinary fit met no other optimum.
        met_others = len(self.effort.tally.hits) > 1
        return Shape.GENERAL if met_others or posterior.sampler.search > 1 else shape


def _centred_on_the_way(posterior: Posterior, start: Floats, centring: Floats) -> tuple[Floats, Floats]:
    """A higher position and its centring, from short runs of the optimiser with a new centring after each."""
    point, identity = start[None], Preconditioner.identity(len(start))
    for _ in range(_CENTRING_ROUNDS if len(centring) else 0):
        before, target = centring, target_of(posterior.search_density(centring), identity)
        point = lbfgs.optimise(target, point, _CENTRING_EVALUATIONS).points
        point, centring = posterior.model.recentre(point, before)
        if np.abs(centring - before).sum() < _CENTRING_SETTLED * np.abs(before).sum():
            break
    return point[0], centring
