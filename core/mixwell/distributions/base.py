"""What a distribution declares. Its checks, gradient, random draws and reference entry all come from that."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from mixwell.compiler.graph import Node

Columns: TypeAlias = tuple[Node, ...]
"""A matrix. Where a vector is expected, it gives one vector for each row."""

Value: TypeAlias = Node | Columns

Bound: TypeAlias = float | Callable[..., Node]
"""A number, or a function of the distribution's arguments."""


@dataclass(frozen=True)
class Domain:
    """The values that an argument or an outcome may take. The bounds hold for each element."""

    description: str
    """Completes "must be …"."""
    lower: Bound = -math.inf
    upper: Bound = math.inf
    open_lower: bool = False
    open_upper: bool = False
    whole: bool = False
    nominal: bool = False
    """Whether the values are codes for categories, whose size and order mean nothing."""
    circular: bool = False
    """Whether the values are angles, of which those a whole turn apart are the same."""
    rank: Literal[0, 1, 2] = 0
    """0: a `Node`, element by element. 1: a vector, as a `Node` or as `Columns`. 2: `Columns`."""
    structure: Literal["simplex", "ordered", "cholesky", "cholesky_corr"] | None = None
    length: int | Callable[..., int] | None = None
    """Of a vector, where the distribution or its arguments fix it."""
    among: Callable[..., Columns] | None = None
    """From the distribution's arguments, the only values allowed."""

    @property
    def discrete(self) -> bool:
        return self.whole or self.among is not None


REAL = Domain("a finite number")
POSITIVE = Domain("positive", lower=0, open_lower=True)
NON_NEGATIVE = Domain("0 or more", lower=0)
FLAG = Domain("0 or 1", lower=0, upper=1, whole=True)
VECTOR = Domain("a vector of finite numbers", rank=1)
SIMPLEX = Domain("probabilities that sum to 1", lower=0, rank=1, structure="simplex")


@dataclass(frozen=True)
class Distribution:
    """Each function takes the arguments in order, after the value or generator if it has one.

    They may assume that the value is in the support and the arguments in their domains.
    """

    name: str
    arguments: Mapping[str, Domain]
    support: Domain
    log_density: Callable[..., Node]
    """(x, *arguments) to one term for each element, or for each vector or matrix if x is one."""
    draw: Callable[..., Any] | None
    """(rng, shape, *arguments as arrays). An argument of rank r broadcasts against `shape` plus r axes.

    The result has `shape` plus the support's axes. The last two axes of a matrix are its rows and columns.
    """
    mean: Callable[..., Any] | None = None
    """(*arguments as arrays), NaN where there is none."""
    log_cdf: Callable[..., Node] | None = None
    log_ccdf: Callable[..., Node] | None = None
    """The log of P(X > x). With `log_cdf`, allows truncation and censoring."""
    excess: Callable[..., Any] | None = None
    """(x, density at x, P(X ≥ x), *arguments), as arrays, to E[X - mean; X ≥ x]. Gives a truncated mean."""
    by_mass: Callable[..., Node] | None = None
    """(x, *arguments) to 1 where `log_density` is a probability, if the support does not settle that."""
    has_point_masses: bool = False
    """Whether it has both a density and single values of positive probability."""
    location_scale: bool = False
    """Whether the last two arguments shift and scale a density that is symmetric about 0."""
    log_concave_in: tuple[str, ...] = ()
    """The arguments, and "x" for the value, in which the log density is jointly concave."""
    summary: str = ""
    """One line for the reference."""
