"""Estimates a centring from how the density's gradient changes near a few positions."""

from collections.abc import Callable, Mapping

import numpy as np

from mixwell.arrays import Floats, Ints
from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import Node
from mixwell.language.centring import Site, shrinkage

_STEP = 0.1
_MOST_POSITIONS = 8
# Two curvatures disagree if they differ by this share of their sum, plus a trifle of the prior's own.
_DISAGREEMENT = 0.25
_TRIFLE = 0.01
# Coupled elements cost a gradient each at each position.
_MOST_COUPLED_GRADIENTS = 1024


class Probe:
    """Works in units of the prior's scale, where the precision q becomes q τ²."""

    def __init__(
        self,
        positions: Floats,
        known: Mapping[Node, Floats],
        centring: Floats,
        gradient: Callable[[Floats], Floats],
    ) -> None:
        """`known` has the values of the sites' nodes at the positions."""
        self._positions, self._known, self._centring, self._gradient = positions, known, centring, gradient

    def settings(self, site: Site) -> Floats:
        """q above h. Both are 0 for an element of which nothing can be told."""
        size = site.z.size
        chosen = self._spread(_MOST_POSITIONS)
        # Moving all elements one way, then alternate ones opposite ways, shows whether they are coupled.
        directions = np.array([np.ones(size), (-1.0) ** np.arange(size)])[:size]
        slope, changes, steps = self._changes(site, chosen, directions)
        first, second = (changes / steps)[[0, -1]]
        scale, z = self._at(site.scale, chosen), self._at(site.z, chosen)
        if not (abs(first - second) > _DISAGREEMENT * abs(first + second) + _TRIFLE).any():
            q = (first / scale**2).mean(axis=0)
            h = slope / scale + q * (self._at(site.location, chosen) + scale * z)
        elif size <= _MOST_COUPLED_GRADIENTS:
            q, h = self._marginal(site, self._spread(min(_MOST_POSITIONS, _MOST_COUPLED_GRADIENTS // size)))
        else:
            return np.zeros((2, size))
        settings = np.array([q, h.mean(axis=0)])
        return np.where((q > 0) & np.isfinite(settings).all(axis=0), settings, 0)

    def _marginal(self, site: Site, chosen: Ints) -> tuple[Floats, Floats]:
        """The q, and the h at each position, that give each element its marginal spread and mean."""
        size = site.z.size
        slope, changes, steps = self._changes(site, chosen, np.eye(size))
        curvature = np.moveaxis(changes / steps.sum(axis=-1, keepdims=True), 1, 0)
        if not np.isfinite(curvature).all():
            return np.zeros(size), slope
        eigenvalues, vectors = np.linalg.eigh((curvature + curvature.mT) / 2)
        covariance = (vectors / (1 + np.maximum(eigenvalues, 0))[:, None, :]) @ vectors.mT
        location, scale, z = (self._at(node, chosen) for node in (site.location, site.scale, site.z))
        q = ((1 / np.diagonal(covariance, axis1=1, axis2=2) - 1) / scale**2).mean(axis=0)
        mean = z + np.matvec(covariance, slope - z)
        return q, q * location + mean * (1 + q * scale**2) / scale

    def _changes(self, site: Site, chosen: Ints, directions: Floats) -> tuple[Floats, Floats, Floats]:
        """The slope by z of all but the site's prior; its fall along each direction; and z's steps."""
        moves = _STEP * np.vstack([np.zeros(site.z.size), directions])[:, None, :]
        rho = shrinkage(site.settings_in(self._centring)[0], self._at(site.scale, chosen))
        slopes = np.empty((len(moves), len(chosen), site.z.size))
        for slope, move in zip(slopes, moves, strict=True):
            moved = self._positions[chosen]
            moved[:, site.coordinates] += move
            slope[:] = self._gradient(moved)[:, site.coordinates] / rho
        steps = rho * moves
        given = {node: self._at(node, chosen) for node in site.shape_args}
        slopes -= value_of(site.prior_slope, given | {site.z: self._at(site.z, chosen) + steps})
        return slopes[0], slopes[0] - slopes[1:], steps[1:]

    def _spread(self, count: int) -> Ints:
        return np.linspace(0, len(self._positions) - 1, min(len(self._positions), count)).astype(np.int64)

    def _at(self, node: Node, chosen: Ints) -> Floats:
        return self._known[node][chosen] if node.varies else np.atleast_2d(self._known[node])
