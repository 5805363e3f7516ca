"""The evidence of one fit. Half of each chain shapes a proposal, and the other half enters the bridge."""

import hashlib
import math

import numpy as np

from mixwell.analysis.evidence.bridge import bridge
from mixwell.analysis.evidence.mixture import Sample
from mixwell.analysis.evidence.proposal import Coding, Proposal, fit_proposal
from mixwell.analysis.selection import refuse_prior_only, thinned_posterior
from mixwell.errors import refusal
from mixwell.model.interface import Joint, Model
from mixwell.model.normal.model import integrated
from mixwell.numerics.arrays import Floats
from mixwell.numerics.blas import one_thread
from mixwell.numerics.density import Density
from mixwell.numerics.direct_call import call_density
from mixwell.numerics.jit import jit_leaf
from mixwell.schema.outputs import Evidence
from mixwell.schema.result import Notice
from mixwell.storage.draws import Draws

_MOST_DRAWS = 40_000
_MOST_VALUES = 2**24
_FEWEST_DRAWS = 200
_FEWEST_IN_CHAIN = 16
_MOST_FITTED = 4000
_HELD_OUT_SHARE = 0.25
# Proposals are added, doubling their number, until the standard error is this or they cost too much.
_TARGET_SE = 0.015
_FIRST_PROPOSALS = 2000
_MOST_PROPOSALS, _MOST_PER_DRAW = 64_000, 8
_MOST_OPERATIONS = 2e9
# What drawing and weighing a proposal costs for each dimension, in the units of a density's cost.
_OPERATIONS_PER_DIMENSION = 500
_BLOCK_VALUES = 2**18
_IMPRECISE_SE = 0.1
# An error above this rests on so few points that it cannot itself be trusted.
_LARGEST_SE = 0.3


def evidence(model: Model, draws: Draws, *, converged: bool) -> Evidence:
    """The same draws give the same answer."""
    refuse_prior_only(model, "The evidence")
    width = draws.layout.groups["posterior"].width
    chains = thinned_posterior(draws, max(min(_MOST_DRAWS, _MOST_VALUES // width), 2 * _FEWEST_DRAWS))
    count, length, _ = chains.shape
    if count * length < _FEWEST_DRAWS or length < _FEWEST_IN_CHAIN:
        raise refusal(
            f"The evidence needs at least {_FEWEST_DRAWS} draws, and {_FEWEST_IN_CHAIN} in each chain. "
            f"This job has {count} chains of {length}."
        )
    model = integrated(model)
    joint = model.joint(chains[:, :: length // _FEWEST_IN_CHAIN].reshape(-1, width))
    if not converged:
        raise refusal(
            "The chains have not converged, so the evidence could be wrong by any amount. "
            "Mend the job's warnings first."
        )
    with np.errstate(all="ignore"), one_thread():
        estimate, se = _Integral(model, joint, chains).estimate()
    if not se <= _LARGEST_SE:
        raise refusal(
            "The evidence cannot be estimated from these draws: the posterior is too unlike any proposal "
            "that they could shape. Fit again with many more `draws`, or compare by LOO."
        )
    se, warnings = math.hypot(se, joint.constant_se), list(joint.warnings)
    if se > _IMPRECISE_SE:
        message = f"The standard error is {se:.2f}, as the proposal fits poorly. More `draws` would lower it."
        warnings.append(Notice(code="imprecise_evidence", message=message))
    return Evidence(
        log_evidence=estimate + joint.log_constant,
        se=se,
        warnings=warnings,
        fingerprint=joint.fingerprint,
        scoring_fingerprint=joint.scoring_fingerprint,
        has_observations=joint.has_observations,
    )


class _Integral:
    """Of the model's density over all positions."""

    def __init__(self, model: Model, joint: Joint, chains: Floats) -> None:
        self._model, self._joint, self._chains = model, joint, len(chains)
        # Seeded by the draws, so that the errors of different jobs are independent.
        self._rng = np.random.default_rng(list(hashlib.sha256(chains[0, -1].tobytes()).digest()))
        self._centring = model.first_centring
        if len(self._centring):
            early = joint.positions(
                chains[:, : _FEWEST_IN_CHAIN // 2].reshape(-1, chains.shape[2]), self._centring
            )
            _, self._centring = model.recentre(early[np.isfinite(early).all(axis=1)], self._centring)
        self._is_smooth = model.has_gradient and not model.has_steps
        self._density = model.density(self._centring, gradient=self._is_smooth)
        self._positions = np.array([joint.positions(chain, self._centring) for chain in chains])
        # A value that was rounded onto its bound has lost its position. The bridge then leaves out all
        # positions that would be lost so, among the proposals too, and is still exact.
        self._known = np.isfinite(self._positions).all(axis=2)

    def estimate(self) -> tuple[float, float]:
        """Its log, and the standard error of that."""
        length = self._known.shape[1]
        half, step = length // 2, -(-self._known.size // (2 * _MOST_FITTED))
        cut = round(half * (1 - _HELD_OUT_SHARE))
        parts = slice(0, cut, step), slice(cut, half, step), slice(half, length)
        if any(self._known[:, part].sum() < _FEWEST_IN_CHAIN for part in parts):
            return math.nan, math.inf
        coding = Coding(self._positions[self._known], self._joint.whole)
        train, held_out, kept = (self._sample(coding, part) for part in parts)
        smooth = self._density if self._is_smooth and not self._joint.whole.any() else None
        proposal = fit_proposal(train, held_out, coding.allowed, smooth)
        if proposal is None or not np.isfinite(kept.log_density).all():
            return math.nan, math.inf
        at_draws = np.full((self._chains, length - half), math.inf)
        at_draws[self._known[:, half:]] = kept.log_density - proposal.log_density(kept.points)
        at_proposals = self._proposed(coding, proposal, _FIRST_PROPOSALS)
        cost = self._density.cost + self._density.dimension * _OPERATIONS_PER_DIMENSION
        while True:
            estimate, se = bridge(at_draws, at_proposals)
            more = len(at_proposals)
            is_cheap = more * cost < _MOST_OPERATIONS or se > _IMPRECISE_SE / 2
            if (
                se < _TARGET_SE
                or 2 * more > min(_MOST_PROPOSALS, _MOST_PER_DRAW * at_draws.size)
                or not is_cheap
            ):
                return estimate, se
            at_proposals = np.append(at_proposals, self._proposed(coding, proposal, more))

    def _sample(self, coding: Coding, part: slice) -> Sample:
        positions = self._positions[:, part][self._known[:, part]]
        return Sample(coding.points(positions, self._rng), _log_densities(self._density, positions))

    def _proposed(self, coding: Coding, proposal: Proposal, count: int) -> Floats:
        """The log ratio of the model's density to the proposal's, at new draws of the proposal."""
        blocks, ratios = -(-count * self._density.dimension // _BLOCK_VALUES), []
        for _ in range(blocks):
            points = proposal.draw(self._rng, -(-count // blocks))
            positions = coding.positions(points)
            ratio = _log_densities(self._density, positions) - proposal.log_density(points)
            counts = np.isfinite(ratio)  # Samplers, too, take an undefined density for 0.
            if not self._known.all():
                values = self._model.values(positions, self._centring, 0, 0)
                counts &= np.isfinite(self._joint.positions(values, self._centring)).all(axis=1)
            ratios.append(np.where(counts, ratio, -math.inf))
        return np.concatenate(ratios)


def _log_densities(density: Density, positions: Floats) -> Floats:
    values = np.empty(len(positions))
    _evaluate(
        density.function, density.data, np.ascontiguousarray(positions), np.empty(density.dimension), values
    )
    return values


@jit_leaf
def _evaluate(function: int, data: int, positions: Floats, gradient: Floats, values: Floats) -> None:
    for row in range(len(positions)):
        values[row] = call_density(function, data, positions[row], gradient)
