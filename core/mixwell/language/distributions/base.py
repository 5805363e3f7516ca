"""What a distribution declares. Its checks, gradient, random draws and reference entry all come from that."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from mixwell.compiler.graph import Node

Columns: TypeAlias = tuple[Node, ...]
"""A matrix. Where a vector is expected, it gives one vector for each row."""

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
    rank: Literal[0, 1, 2] = 0
    """0: a `Node`, element by element. 1: a vector, as a `Node` or as `Columns`. 2: `Columns`."""
    structure: Literal["simplex", "ordered", "cholesky", "cholesky_corr"] | None = None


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
    """(rng, shape, *arguments as arrays). An argument of rank r broadcasts against `shape` plus r axes."""
    mean: Callable[..., Any] | None = None
    """(*arguments as arrays), NaN where there is none."""
    log_cdf: Callable[..., Node] | None = None
    log_ccdf: Callable[..., Node] | None = None
    """With `log_cdf`, allows truncation and censoring."""
    location_scale: bool = False
    """Whether the last two arguments shift and stretch a density that is symmetric about 0."""
    summary: str = ""
    """One line for the reference."""
