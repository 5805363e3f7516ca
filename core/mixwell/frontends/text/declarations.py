"""Checks a `param` statement and makes its site."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.graph import Node, fill, placeholder
from mixwell.distributions.base import Bound
from mixwell.distributions.terms import as_divisor
from mixwell.errors import suggestion
from mixwell.frontends.text import angles
from mixwell.frontends.text.checks import check_domains
from mixwell.frontends.text.distributions import RECORDINGS, bound_distribution
from mixwell.frontends.text.expressions import quantity_of
from mixwell.frontends.text.scope import Scope
from mixwell.frontends.text.syntax import Expression, Statement, arguments_of, is_grouping
from mixwell.model.bound_distribution import BoundDistribution
from mixwell.model.places import Misuse, error_at, located
from mixwell.model.quantities import Quantity
from mixwell.model.sites import Site
from mixwell.model.tensors.axes import Axes, Levels, TensorAxis, common_axes
from mixwell.model.tensors.tensor import Tensor, elementwise, scalar
from mixwell.model.transforms import Constraint
from mixwell.numerics.arrays import Floats

CONSTRAINTS = {
    "positive": [],
    "lower": ["lower"],
    "upper": ["upper"],
    "interval": ["lower", "upper"],
    "ordered": [],
    "simplex": [],
    "cholesky_corr": [],
    "circular": [],
    "integer": ["lower", "upper"],
}


def declare(scope: Scope, statement: Statement) -> Site:
    if len(statement.dimensions) > 2:
        raise error_at(statement, "A parameter has at most two dimensions.")
    dimensions: tuple[Quantity, ...] = ()
    axes = scope.binding.axes.get(statement.name)
    if axes is None:
        dimensions = tuple(_dimension(scope, written) for written in statement.dimensions)
        axes = tuple(map(partial(_axis, scope), statement.dimensions, dimensions))
        scope.admit_site(axes)
    site = scope.sites[statement.name] = _site(scope, statement, axes, dimensions)
    return site


def _dimension(scope: Scope, written: Expression) -> Quantity:
    """A length, or labels."""
    is_length = not is_grouping(written) or (
        written.kind == "column" and not scope.reader.axes_of(written.value)
    )
    return quantity_of(scope, written) if is_length else scope.grouping(written)


def _axis(scope: Scope, written: Expression, dimension: Quantity) -> TensorAxis:
    if not dimension.grouping:
        size = scope.whole_number(dimension, "A dimension that is not a column")
        if size < 1:
            raise error_at(written, f"A dimension must be at least 1, but it is {size}.")
        return TensorAxis(size)
    columns = dimension.grouping
    name, labels = ":".join(columns), scope.groups(columns).levels
    if len(dimension.axes) != 1:
        raise error_at(written, f"`{name}` cannot be a dimension: it needs one label in each row.")
    if not written.calls("contrast"):
        return TensorAxis(len(labels), Levels(name, columns, labels))
    if len(labels) < 2:
        raise error_at(written, f"`{name}` has only one label, so it has no contrasts.")
    return TensorAxis(len(labels) - 1, Levels(f"{name}_contrast", columns, labels[1:], baseline=labels[0]))


def _site(scope: Scope, statement: Statement, axes: Axes, dimensions: tuple[Quantity, ...]) -> Site:
    scope.spend(axes[1].size if len(axes) == 2 else 1)
    rows = axes[0].size if axes else 1
    inputs = tuple(placeholder(statement.name, rows) for _ in range(axes[1].size if len(axes) == 2 else 1))
    tensor = Tensor(inputs, axes)
    written = constraint = Constraint()
    if statement.constraint:
        with located(statement.constraint):
            written = constraint = _written_constraint(scope, statement.constraint, tensor)
    prior: BoundDistribution | None = None
    masses: tuple[Node, ...] = ()
    with located(statement.distribution or statement):
        if statement.distribution:
            prior = _prior(scope, statement.distribution, tensor)
            constraint = _within_support(written, prior, tensor)
        constraint = _checked(scope, constraint, tensor)
        if statement.name in scope.directions:
            constraint = angles.as_direction(constraint, prior)
        if prior and not scope.binding.has_gaps and not constraint.is_circular:
            masses = _log_masses(written, constraint, prior, tensor)
    least = constraint.lower.node.number if constraint.lower and not constraint.lower.rank else None
    if constraint.structure == "simplex" or (least is not None and least >= 0 and not constraint.structure):
        # This changes no value, and shows the distributions that they need not check the sign.
        tensor = elementwise(abs, tensor)
    bounds = (
        tuple(scope.numbers[bound] for bound in statement.constraint.operands) if statement.constraint else ()
    )
    return Site(statement, statement.name, inputs, tensor, constraint, prior, masses, dimensions, bounds)


def _written_constraint(scope: Scope, call: Expression, x: Tensor) -> Constraint:
    if call.kind != "call" or call.value not in CONSTRAINTS:
        advice = suggestion(str(call.value), CONSTRAINTS)
        raise Misuse(f"A constraint is one of {', '.join(CONSTRAINTS)}.{advice}")
    names = CONSTRAINTS[call.value]
    bounds = {
        name: quantity_of(scope, found).tensor
        for name, found in arguments_of(call, names, len(names)).items()
    }
    for bound in bounds.values():
        if len(common_axes(x.axes, bound.axes)) > x.rank:
            raise Misuse(f"A bound of shape {bound.shape} does not fit a parameter of shape {x.shape}.")
    if call.value == "circular":
        return angles.CIRCLE
    lower = scalar(0) if call.value == "positive" else bounds.get("lower")
    is_structure = call.value in ("ordered", "simplex", "cholesky_corr", "integer")
    return Constraint(call.value if is_structure else None, lower, bounds.get("upper"))


def _prior(scope: Scope, call: Expression, x: Tensor) -> BoundDistribution:
    if call.calls(*RECORDINGS):
        raise Misuse(f"`{call.value}` describes observations. To truncate a prior, give a constraint.")
    prior = scope.over(bound_distribution(call, partial(quantity_of, scope), scope.language_version), x)
    if len(prior.batch) + prior.distribution.support.rank > x.rank:
        shapes = ", ".join(str(arg.shape) for arg in prior.args)
        raise Misuse(f"Arguments of the shapes {shapes} do not fit a parameter of shape {x.shape}.")
    if not scope.binding.has_gaps:
        check_domains(scope, prior, x, None)
    return prior


def _within_support(written: Constraint, prior: BoundDistribution, x: Tensor) -> Constraint:
    name, support = prior.distribution.name, prior.distribution.support
    if support.circular or written.is_circular:
        return angles.on_circle(written, prior)
    if support.structure in ("simplex", "cholesky_corr"):
        if written.structure not in (None, support.structure) or written.bounds:
            raise Misuse(f"{name} is for a {support.structure}, and takes no other constraint.")
        return Constraint(support.structure)
    if written.structure == "cholesky_corr":
        raise Misuse("The prior of a cholesky_corr is lkj_corr_cholesky.")
    if support.whole and written.structure not in (None, "integer"):
        raise Misuse(
            f"{name} gives whole numbers, so it cannot be the prior of a {written.structure} vector."
        )
    lower, upper = (_bound_of(bound, prior, x) for bound in (support.lower, support.upper))
    if written.structure == "simplex":
        least, most = lower.node.number, upper.node.number
        if lower.rank or upper.rank or least is None or most is None or least > 0 or most < 1:
            raise Misuse(f"A simplex needs a prior that covers 0 to 1, such as dirichlet, not this {name}.")
        return written
    return Constraint(
        "integer" if support.whole else written.structure,
        _tighter(ops.maximum, written.lower, lower),
        _tighter(ops.minimum, written.upper, upper),
    )


def _bound_of(bound: Bound, prior: BoundDistribution, x: Tensor) -> Tensor:
    if not callable(bound):
        return scalar(bound)
    lines = [bound(*args) for _, args in prior.pieces(x)]
    if len(set(lines)) == 1 and lines[0].size == 1:
        return scalar(lines[0])
    return Tensor(tuple(fill(line, x.shape[0]) for line in lines), x.axes)


def _tighter(choose: Callable[..., Node], written: Tensor | None, support: Tensor) -> Tensor:
    if written is None:
        return support
    is_open = not support.rank and support.node.number in (-math.inf, math.inf)
    return written if is_open else elementwise(choose, written, support)


def _checked(scope: Scope, constraint: Constraint, x: Tensor) -> Constraint:
    """Without bounds that are infinite."""
    structure = constraint.structure
    if structure == "cholesky_corr" and (x.rank != 2 or x.shape[0] != x.shape[1] or x.shape[0] < 2):
        raise Misuse(f"A cholesky_corr is a square matrix of at least 2 × 2, not of shape {x.shape}.")
    if structure in ("ordered", "simplex") and (not x.rank or (structure == "simplex" and x.shape[-1] < 2)):
        raise Misuse(f"A parameter that is {structure} needs a dimension of at least 2, as in `p[3]`.")
    if not constraint.bounds:
        return constraint
    least, most = (
        np.array(end) if bound is None or bound.varies else scope.array(bound)
        for bound, end in ((constraint.lower, -math.inf), (constraint.upper, math.inf))
    )
    room = (np.ceil(least) <= np.floor(most)) if structure == "integer" else least < most
    if not scope.binding.has_gaps and not (room & (least < math.inf) & (most > -math.inf)).all():
        raise Misuse("No value lies between the bounds that the constraint and the prior's support set.")
    constraint = replace(
        constraint, lower=_finite(constraint.lower, least), upper=_finite(constraint.upper, most)
    )
    if structure == "ordered" and any(bound.rank for bound in constraint.bounds):
        raise Misuse("An ordered parameter needs the same bounds for all its elements.")
    return constraint


def _finite(bound: Tensor | None, values: Floats) -> Tensor | None:
    if bound is None or bound.varies or not np.isinf(values).any():
        return bound
    if not np.isinf(values).all():
        raise Misuse("A bound must be finite for all the elements or for none.")
    return None


def _log_masses(
    written: Constraint, constraint: Constraint, prior: BoundDistribution, x: Tensor
) -> tuple[Node, ...]:
    """What a truncated prior is divided by, where that depends on parameters and so matters."""
    if not prior.varies and not any(bound.varies for bound in written.bounds):
        return ()
    distribution, support = prior.distribution, prior.distribution.support
    structure = constraint.structure
    # Sorting draws that are alike and independent only multiplies their density by a constant.
    if structure in (None, support.structure) or (structure == "ordered" and prior.is_alike) or support.whole:
        if not written.bounds:
            return ()
        if masses := prior.log_masses(x, constraint.lower, constraint.upper):
            return tuple(map(as_divisor, masses))
    raise Misuse(
        f"This constraint cuts off a share of {distribution.name} that depends on other parameters, and that "
        "share cannot be computed. Use constant arguments and bounds, or a prior whose support fits."
    )
