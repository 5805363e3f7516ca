"""Chooses the sites to integrate out, and gives the checked model of the others."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from mixwell.compiler.graph import Node, constant
from mixwell.distributions import DISTRIBUTIONS
from mixwell.model.checked import CheckedModel, Factor, Part, Report, Role
from mixwell.model.normal.elimination import Elimination, eliminate
from mixwell.model.normal.equations import (
    Equations,
    Split,
    Square,
    Unsuited,
    depends_on,
    equations_of,
    split_squares,
)
from mixwell.model.quantities import Quantity
from mixwell.model.sites import Site
from mixwell.model.tensors.tensor import Tensor

# Fewer effects than this are sampled as quickly as the longer code is compiled.
_FEWEST_EFFECTS = 16
# Where more coordinates than this, and than this share of the effects, stay, the sampler's work hardly falls.
_FEW_LEFT, _SHARE_LEFT = 64, 0.25
# The graph grows as the cube of the vectors that are integrated out, and all factors become one.
_MOST_VECTORS, _MOST_LINES = 12, 64
_NORMAL = (DISTRIBUTIONS["normal"], DISTRIBUTIONS["multi_normal_cholesky"])


@dataclass(frozen=True)
class Marginal:
    sites: Sequence[Site]
    """Those that are integrated out."""
    log_density: Node
    """Of their priors and all the factors, as a function of the other sites."""
    elimination: Elimination


class Integrand:
    """A model's factors as squares and the rest, which serves for any choice of sites."""

    def __init__(self, model: CheckedModel, row_weights: Node | None = None) -> None:
        self._model = model
        self._factors = [
            split_squares(line, row_weights if factor.role is Role.LIKELIHOOD else None)
            for factor in (*model.observations, *model.potentials)
            for line in factor.log_density.lines
        ]
        self.crossed = sum(line.crossed for line in self._factors)

    def over(self, sites: Sequence[Site]) -> Marginal:
        """The sites must come innermost first."""
        unknowns = {column for site in sites for column in site.inputs}
        kept = [source for site in self._model.sites if site not in sites for source in site.sources]
        priors = {site: [split_squares(line, None) for line in site.log_prior()] for site in sites}
        rest = [line.rest for each in (self._factors, *priors.values()) for line in each]
        if depends_on([*rest, *(line for source in kept for line in source.tensor.lines)], unknowns):
            raise Unsuited
        pivots: dict[Node, Equations] = {}
        for site, own in priors.items():
            pivots |= _by_column(site, [equations_of(square, unknowns) for square in _squares(own)])
        elimination = eliminate(
            pivots, [equations_of(square, unknowns) for square in _squares(self._factors)]
        )
        return Marginal(sites, sum(rest, constant(0)) + elimination.log_integral, elimination)


def _squares(lines: Sequence[Split]) -> list[Square]:
    return [square for line in lines for square in line.squares]


def _by_column(site: Site, equations: list[Equations]) -> dict[Node, Equations]:
    """The last column first, since the prior gives each column in terms of those before it."""
    found: dict[Node, Equations] = {}
    for each in equations:
        held = {key.unknown for key in each.residual if key}
        found |= dict.fromkeys([column for column in site.inputs if column in held][-1:], each)
    if not len(found) == len(equations) == len(site.inputs):
        raise Unsuited
    return {column: found[column] for column in reversed(site.inputs)}


def marginal_of(model: CheckedModel) -> Marginal | None:
    """The longest vector first, and then each that is nested with it. None if that gains little."""
    candidates = sorted(filter(_is_normal, reversed(model.sites)), key=lambda site: -site.inputs[0].size)
    factors = (*model.observations, *model.potentials)
    if not _gains(model, candidates) or model.has_steps or len(factors) > _MOST_LINES:
        return None
    if sum(len(factor.log_density.lines) for factor in factors) > _MOST_LINES:
        return None
    integrand, best = Integrand(model), None
    for site in candidates[:_MOST_VECTORS]:
        sites = [*(best.sites if best else ()), site]
        # A sampler needs something to move.
        if sum(len(each.inputs) for each in sites) <= _MOST_VECTORS and _size(sites) < model.dimension:
            with suppress(Unsuited):
                best = integrand.over(sites)
    return best if best and _gains(model, best.sites, integrand.crossed) else None


def _is_normal(site: Site) -> bool:
    is_normal = site.prior is not None and site.prior.distribution in _NORMAL
    return is_normal and site.constraint.is_free and site.inputs[0].size > 1


def _size(sites: Sequence[Site]) -> int:
    return sum(site.coordinates for site in sites)


def _gains(model: CheckedModel, sites: Sequence[Site], crossed: int = 0) -> bool:
    effects = _size(sites)
    return effects >= _FEWEST_EFFECTS and model.dimension - effects - crossed <= max(
        _FEW_LEFT, _SHARE_LEFT * effects
    )


def reduced_model(model: CheckedModel, marginal: Marginal) -> CheckedModel:
    """With one factor. The sites that are integrated out become reports, so a draw keeps its layout."""

    def quantity(part: Part, tensor: Tensor) -> Quantity:
        return Quantity(part.place, 0, tensor.axes, tensor)

    parts: list[Part] = [
        Report(part.place, part.name, quantity(part, part.tensor)) if part in marginal.sites else part
        for part in model.outputs
    ]
    last = model.parts[-1]
    parts.append(
        Factor(last.place, "target", Role.POTENTIAL, quantity(last, Tensor((marginal.log_density,))))
    )
    return replace(model, parts=tuple(parts))
