"""Estimates a centring from how the density's gradient changes near a few positions."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np

from mixwell.compiler.evaluate import value_of
from mixwell.compiler.gradient import gradients
from mixwell.compiler.graph import Node, constant, placeholder
from mixwell.distributions import DISTRIBUTIONS
from mixwell.model.centring.partial import Entries, Hierarchy, PartialCentring
from mixwell.numerics.arrays import Flags, Floats

# In sds. A longer step would feel the curvature change, and take that for coupling.
_STEP = 1e-3
# An added effect's scale is not known, so its step is small beside any.
_ADDED_STEP = 1e-6
_MOST_POSITIONS = 8
# Two curvatures disagree if they differ by this share of their sum, plus a small share of the prior's own.
_DISAGREEMENT = 0.25
_NEGLIGIBLE_CURVATURE = 0.01
_MANY_ROWS, _RANDOM_DIRECTIONS, _FEW_DISAGREEING = 128, 8, 0.1
# Shares of the prior's curvature. Below the first, one may be all rounding; above the second, it is accurate.
_ROUNDING, _MEASURABLE = 1e-9, 1e-5
# Coupled rows cost a gradient each at each position.
_MOST_COUPLED_GRADIENTS = 1024

Gradient = Callable[[Floats], Floats]


def estimate(
    partial: PartialCentring,
    positions: Floats,
    known: Mapping[Node, Floats],
    centring: Floats,
    gradient: Gradient,
) -> Floats:
    """The hierarchy's settings; 0 for a row of which nothing can be told. `known` has its nodes' values."""
    rows, width = partial.hierarchy.rows, partial.hierarchy.width
    probe = _Probe(partial, positions, known, centring, gradient, _MOST_POSITIONS)
    # Moving all rows one way, then alternate ones opposite ways, shows whether they are coupled.
    signs = np.array([np.ones(rows), (-1.0) ** np.arange(rows)])[:rows]
    precisions, disagreeing = _precisions(probe, signs)
    precision = None if disagreeing else precisions[0]
    if disagreeing and rows > _MANY_ROWS:
        # Many weak couplings, as among crossed effects, cancel where the rows move at random.
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (_RANDOM_DIRECTIONS, rows))
        precisions, disagreeing = _precisions(probe, signs)
        precision = precisions.mean(axis=0) if disagreeing < _FEW_DISAGREEING else None
    if partial.hierarchy.is_spectrum and rows <= _MOST_COUPLED_GRADIENTS:
        curvatures = precisions[0, ..., 0, 0] * probe.scale[..., 0, 0] ** 2
        precision = precision if (curvatures > _MEASURABLE).all() else None
    if precision is not None:
        root, h, pulls = _uncoupled(probe, precision, partial.hierarchy.added)
    elif width == 1 and rows <= _MOST_COUPLED_GRADIENTS:
        count = min(_MOST_POSITIONS, _MOST_COUPLED_GRADIENTS // rows)
        coupled = _conditional if partial.hierarchy.is_spectrum else _marginal
        root, h = coupled(_Probe(partial, positions, known, centring, gradient, count))
        h, pulls = h.mean(axis=0), [np.zeros((rows, 1))] * len(partial.hierarchy.added)
    else:
        return np.zeros(partial.hierarchy.settings)
    settings = np.hstack([h, root.reshape(rows, -1), *pulls])
    # Centred by rounding error over a tiny scale, a row would keep that scale from ever growing.
    curvature = ((probe.scale.mT @ root) ** 2).sum(axis=(-2, -1)).max(axis=0)
    usable = np.isfinite(settings).all(axis=1) & ((curvature > _ROUNDING) | partial.hierarchy.is_spectrum)
    usable &= root.any(axis=(1, 2))
    earlier = centring[partial.settings].reshape(-1, rows)
    return np.where(_is_out_of_sight(probe, earlier, root), earlier, np.where(usable, settings.T, 0)).ravel()


def _is_out_of_sight(probe: "_Probe", earlier: Floats, root: Floats) -> Flags:
    """The rows with a curvature that was measured before, and is too small to see under the present scale.

    They keep their centring. Without it, the optimiser would take a scale that starts to grow far too high.
    """
    width = root.shape[-1]
    before = (earlier[width : width * (width + 1)].T.reshape(root.shape) ** 2).sum(axis=-1)
    prior, now = probe.prior_precision.min(axis=0), (root**2).sum(axis=-1)
    is_lost = (before > 0) & (before < _MEASURABLE * prior) & ~(now > _ROUNDING * prior)
    return np.asarray(is_lost.any(axis=1))


def _uncoupled(
    probe: "_Probe", precision: Floats, added: Sequence[Node]
) -> tuple[Floats, Floats, list[Floats]]:
    """G, h₀ and C. Each column counts only the positions at which its own scale lets it be measured."""
    measured = np.abs(np.diagonal(precision, axis1=-2, axis2=-1)) > _ROUNDING * probe.prior_precision
    root = _root(_mean_where(precision, measured[..., None] & measured[..., None, :]))
    pulls = [_mean_where(pull, measured) for pull in probe.pulls()]
    h = probe.slope + np.matvec(root @ root.mT, probe.location + np.matvec(probe.scale, probe.z))
    h += sum(pull * probe.known[node][..., None] for pull, node in zip(pulls, added, strict=True))
    return root, _mean_where(h, measured), pulls


def _mean_where(values: Floats, counted: Flags) -> Floats:
    """Over positions. 0 where none counts."""
    return np.asarray(np.where(counted, values, 0).sum(axis=0) / np.maximum(counted.sum(axis=0), 1))


def _precisions(probe: "_Probe", signs: Floats) -> tuple[Floats, float]:
    """Each row's, as each pattern of signs shows it; and the share on which the first and last disagree."""
    falls, steps = zip(*(probe.fall(column, signs) for column in range(probe.z.shape[-1])), strict=True)
    precisions = np.stack(falls, axis=-1) / np.stack(steps, axis=-1)[..., None, :]
    one, other = np.diagonal(precisions[[0, -1]], axis1=-2, axis2=-1) * (probe.scale**2).sum(axis=-1)
    return precisions, np.mean(
        abs(one - other) > _DISAGREEMENT * abs(one + other) + _NEGLIGIBLE_CURVATURE
    ).item()


def _root(precision: Floats) -> Floats:
    """Of each matrix, without its directions of negative curvature."""
    if precision.shape[-1] == 1:
        return np.sqrt(np.maximum(precision, 0))
    finite = np.isfinite(precision).all(axis=(-2, -1), keepdims=True)
    eigenvalues, vectors = np.linalg.eigh(np.where(finite, precision + precision.mT, 0) / 2)
    return np.asarray(vectors * np.sqrt(np.maximum(eigenvalues, 0))[..., None, :])


def _coupled_precision(probe: "_Probe") -> Floats:
    """Positions × rows × rows."""
    falls, steps = probe.fall(0, np.eye(probe.z.shape[-2]))
    return np.asarray(np.moveaxis(falls[..., 0] / steps.sum(axis=-1, keepdims=True), 1, 0))


def _conditional(probe: "_Probe") -> tuple[Floats, Floats]:
    """G from each number's precision given the others, and h = 0.

    The data pins down sums of a spectrum's weights and hardly any one of them. By their marginal spreads
    they would stay non-centred, and the sums would then make a thin, curved ridge with the scales.
    """
    each = np.diagonal(_coupled_precision(probe), axis1=1, axis2=2)
    # Under a tiny scale the estimate is rounding error over its square. Centred by that, a number would keep
    # its scale from ever growing, so it takes the precision of the others.
    measured = each * probe.scale[..., 0, 0] ** 2 > _MEASURABLE
    known, q = measured.any(axis=0), np.zeros(each.shape[1])
    if known.any():
        q[known] = np.nanmedian(np.where(measured, each, np.nan)[:, known], axis=0)
        q[~known] = np.median(q[known])
    return np.sqrt(q)[:, None, None], np.zeros_like(probe.z)


def _marginal(probe: "_Probe") -> tuple[Floats, Floats]:
    """G, and h at each position, that give each of the coupled numbers its marginal spread and mean."""
    location, scale, z = probe.location[..., 0], probe.scale[..., 0, 0], probe.z[..., 0]
    identity, precision = np.eye(z.shape[-1]), _coupled_precision(probe)
    root = _root(scale[:, :, None] * precision * scale[:, None, :])
    covariance = np.linalg.pinv(identity + root @ root.mT, hermitian=True)
    q = np.maximum(((1 / np.diagonal(covariance, axis1=1, axis2=2) - 1) / scale**2).mean(axis=0), 0)
    mean = z + np.matvec(covariance, scale * probe.slope[..., 0] - z)
    return np.sqrt(q)[:, None, None], (q * location + mean * (1 + q * scale**2) / scale)[..., None]


class _Probe:
    """A hierarchy at up to `count` of the positions. Arrays are positions × rows × the axes of one row."""

    def __init__(
        self,
        partial: PartialCentring,
        positions: Floats,
        known: Mapping[Node, Floats],
        centring: Floats,
        gradient: Gradient,
        count: int,
    ) -> None:
        chosen = np.linspace(0, len(positions) - 1, min(len(positions), count)).astype(np.int64)
        hierarchy = partial.hierarchy
        self._partial, self._positions, self._gradient = partial, positions[chosen], gradient
        self._centring = centring
        nodes = (node for each in partial.chain for node in (*each.hierarchy.nodes, *each.z))
        self.known = {node: known[node][chosen] if node.varies else known[node] for node in nodes}
        rows, width = hierarchy.rows, hierarchy.width
        self.location, self.z = (
            self._stacked([self.known[node] for node in nodes], rows)
            for nodes in (hierarchy.location, partial.z)
        )
        self.scale = self._scale(hierarchy)
        lower = [
            entry
            for row in partial.whitening(self.known, centring)[0]
            for entry in row + [0] * (width - len(row))
        ]
        self._root = self._stacked(lower, rows).reshape(self.scale.shape)
        self._inverse = _inverse(self.scale)
        self.prior_precision = (self._inverse**2).sum(axis=-2)
        """Of each element of θ, given the others."""
        self.slope = self._slopes(np.zeros((1, *self.z.shape)))[0]
        """By θ, of all but the hierarchy's own prior."""

    def fall(self, column: int, directions: Floats) -> tuple[Floats, Floats]:
        """How the slope falls as a column of θ steps along each direction over the rows; and the steps."""
        along = self._inverse[..., column]
        steps = _STEP * directions[:, None, :] / np.linalg.norm(np.vecmat(along, self._root), axis=-1)
        return self.slope - self._slopes(steps[..., None] * along), steps

    def pulls(self) -> list[Floats]:
        """For each added effect, how the slope falls as it grows, while θ and the others stay."""
        pulls = []
        for k, node in enumerate(self._partial.hierarchy.added):
            step = _ADDED_STEP * (1 + abs(self.known[node]).max(axis=1, keepdims=True))
            slope = self._by_theta(self._by_u(self._with_added(k, step)), self.z)
            pulls.append((self.slope - slope) / step[..., None])
        return pulls

    def _with_added(self, k: int, step: Floats) -> Floats:
        """The positions at which added effect k, which has that number all along the chain, is larger."""
        moved, chain = self._positions.copy(), self._partial.chain
        if k < len(fixed := chain[0].hierarchy.added):
            # A fixed effect is free, so its node is a part of the position.
            moved[:, fixed[k].attribute] += step[:, 0]
        for each in chain:
            known, hierarchy, z = self.known, each.hierarchy, [self.known[column] for column in each.z]
            if k < len(hierarchy.added):
                known = {**known, hierarchy.added[k]: known[hierarchy.added[k]] + step}
            elif (column := k - len(hierarchy.added)) < hierarchy.width:
                along = _inverse(self._scale(hierarchy))[..., column]
                z = [own + step * along[..., j] for j, own in enumerate(z)]
            moved[:, each.coordinates] = each.coordinates_of(z, known, self._centring)
        return moved

    def _scale(self, hierarchy: Hierarchy) -> Floats:
        entries = self._stacked([self.known[node] for node in hierarchy.scale], hierarchy.rows)
        return entries.reshape(*entries.shape[:2], hierarchy.width, hierarchy.width)

    def _slopes(self, changes_of_z: Floats) -> Floats:
        by_u = np.empty_like(changes_of_z)
        for slope, change in zip(by_u, np.vecmat(changes_of_z, self._root), strict=True):
            moved = self._positions.copy()
            moved[:, self._partial.coordinates] += change.mT.reshape(len(moved), -1)
            slope[:] = self._by_u(moved)
        return self._by_theta(by_u, self.z + changes_of_z)

    def _by_u(self, positions: Floats) -> Floats:
        return self._gradient(positions)[:, self._partial.coordinates].reshape(self.z.mT.shape).mT

    def _by_theta(self, by_u: Floats, z: Floats) -> Floats:
        hierarchy = self._partial.hierarchy
        inputs, slope = _standard_slope(hierarchy.distribution.name)
        arrays = [z, *(self.known[node][..., None] for node in hierarchy.shape_args)]
        own = value_of(slope, dict(zip(inputs, arrays, strict=True)))
        return np.asarray(np.vecmat(np.matvec(self._root, by_u) - own, self._inverse))

    def _stacked(self, entries: Entries, rows: int) -> Floats:
        stack = np.empty((len(self._positions), rows, len(entries)))
        for k, entry in enumerate(entries):
            stack[..., k] = entry
        return stack


@cache
def _standard_slope(name: str) -> tuple[list[Node], Node]:
    """Placeholders for z and the arguments before the location, and the slope by z of its log density."""
    distribution = DISTRIBUTIONS[name]
    inputs = [placeholder(argument, 1) for argument in ("z", *distribution.arguments)][:-2]
    return inputs, gradients(distribution.log_density(*inputs, constant(0), constant(1)), inputs[:1])[0]


def _inverse(matrices: Floats) -> Floats:
    if matrices.shape[-1] == 1:
        return 1 / matrices
    try:
        return np.asarray(np.linalg.inv(matrices), float)
    except np.linalg.LinAlgError:
        return np.full_like(matrices, np.nan)
