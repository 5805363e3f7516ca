"""What a model's form tells of its posterior. The search for modes spends its effort accordingly."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from mixwell.compiler.graph import Node, walk
from mixwell.data import Data
from mixwell.model.bound_distribution import BoundDistribution
from mixwell.model.checked import CheckedModel
from mixwell.model.sites import Site
from mixwell.model.tensors.tensor import Tensor
from mixwell.numerics.arrays import Floats

_SAMPLED_CELLS = 256
_KEY_COORDINATES_EACH = 16

# Any operation that is not named here makes a model general, which costs only time.
_LINEAR = {"add", "neg", "fill", "part", "concat", "gather", "scatter", "total", "cumsum", "matvec", "vecmat"}
_MONOTONE = {"exp", "expm1", "log", "log1p", "sqrt", "softplus", "inv_logit", "tanh", "log_ndtr"}
_KEEP_A_SCALE = {"fill", "part", "concat", "gather", "mul", "div", "abs", "sqrt", "square"}


class Shape(IntEnum):
    LOG_CONCAVE = 0
    """The posterior has one mode."""
    REGRESSION = 1
    """Linear predictors, with links, scales and hierarchies. Other modes come only from a conflict between
    priors and data, or between outliers and the other rows, and lie in wide basins."""
    GENERAL = 2


@dataclass(frozen=True)
class Form:
    shape: Shape = Shape.GENERAL
    has_proper_priors: bool = False
    """False where that is not known."""
    has_solver: bool = False
    """Whether one evaluation can take very long far from the posterior, as a stiff equation does."""
    key_coordinates: tuple[int, ...] = ()
    """Those to probe, if there are too many to probe all: some of each parameter's."""
    data_values: tuple[Floats, ...] = ()
    """A sorted sample of each column of numbers."""


def form_of(model: CheckedModel) -> Form:
    return Form(
        shape=Shape.GENERAL if model.has_steps else shape_of_reals(model),
        has_proper_priors=all(site.has_proper_prior for site in model.sites) and not model.potentials,
        key_coordinates=key_coordinates(model),
        data_values=sample_of(model.data, model.column_axes),
    )


def key_coordinates(model: CheckedModel) -> tuple[int, ...]:
    starts = np.cumsum([0, *(site.coordinates for site in model.sites)]).tolist()
    return tuple(
        start + i
        for site, start in zip(model.sites, starts, strict=False)
        for i in range(min(site.coordinates, _KEY_COORDINATES_EACH))
    )


def sample_of(data: Data, names: Iterable[str]) -> tuple[Floats, ...]:
    columns = (data[name] for name in sorted(names) if name in data)
    cells = (
        column.cells.flat[:: column.cells.size // _SAMPLED_CELLS + 1]
        for column in columns
        if not column.texts
    )
    return tuple(np.sort(finite) for each in cells if (finite := each[np.isfinite(each)].astype(float)).size)


class _Degree(IntEnum):
    """How a value depends on the sites."""

    AFFINE = 0
    SCALED = 1
    """Affine, once the scales are fixed."""
    LINKED = 2
    """A monotone function of that."""
    OTHER = 3


def shape_of_reals(model: CheckedModel) -> Shape:
    """With the whole numbers held as they are."""
    terms = [(site.tensor, site.prior) for site in model.sites if site.prior]
    for factor in (*model.observations, *model.potentials):
        if factor.distribution is None:
            return Shape.GENERAL
        terms.append((factor.value.tensor, factor.distribution))
    if model.has_steps_in_reals or any(bound.is_mixture for _, bound in terms):
        return Shape.GENERAL
    tensors = [tensor for value, bound in terms for tensor in (value, *bound.args)]
    tensors += [bound for site in model.sites for bound in site.constraint.bounds]
    degree = _highest_degree([line for tensor in tensors for line in tensor.lines], model.sites)
    is_free = all(site.constraint.is_free for site in model.sites)
    if degree is _Degree.AFFINE and is_free and all(_is_log_concave(*term) for term in terms):
        return Shape.LOG_CONCAVE
    return Shape.GENERAL if degree is _Degree.OTHER else Shape.REGRESSION


def _is_log_concave(value: Tensor, bound: BoundDistribution) -> bool:
    named = zip(("x", *bound.distribution.arguments), (value, *bound.args), strict=True)
    return all(name in bound.distribution.log_concave_in for name, tensor in named if tensor.varies)


def _highest_degree(roots: list[Node], sites: Iterable[Site]) -> _Degree:
    # A scale keeps its sign, so a product with it has no twin mode with both signs flipped.
    scales = {line for site in sites if _is_scale(site) for line in site.tensor.lines}
    degrees: dict[Node, _Degree] = {}
    for node in walk(
        (root for root in roots if root.varies), lambda node: [a for a in node.args if a.varies]
    ):
        varying = [arg for arg in node.args if arg.varies]
        highest = max((degrees[arg] for arg in varying), default=_Degree.AFFINE)
        others = [arg for arg in varying if arg not in scales]
        is_scale = node in scales or (node.op in _KEEP_A_SCALE and not others)
        is_scale |= node.op == "exp" and node.size == 1 and highest is _Degree.AFFINE
        by_constant = len(varying) == 1 and (node.op == "mul" or (node.op == "div" and node.args[0].varies))
        by_scale = (node.op == "mul" and len(others) == 1) or (
            node.op == "div" and node.args[1] not in others
        )
        if is_scale:
            scales.add(node)
            degrees[node] = _Degree.SCALED
        elif node.op == "input":
            degrees[node] = _Degree.AFFINE
        elif node.op in _LINEAR or by_constant:
            # A sum of curves, such as two exponentials, can swap its parts.
            degrees[node] = _Degree.OTHER if highest is _Degree.LINKED and len(varying) > 1 else highest
        elif by_scale and highest <= _Degree.SCALED:
            degrees[node] = _Degree.SCALED
        else:
            degrees[node] = max(highest, _Degree.LINKED) if node.op in _MONOTONE else _Degree.OTHER
    return max(degrees.values(), default=_Degree.AFFINE)


def _is_scale(site: Site) -> bool:
    constraint, lower = site.constraint, site.constraint.lower
    least = lower.node.number if lower and not lower.rank else None
    return constraint.structure in ("simplex", "cholesky_corr") or (least is not None and least >= 0)
