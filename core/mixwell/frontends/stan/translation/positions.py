"""From the values of a translation to the program's own position, by the transforms of Stan's manual."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mixwell.frontends.stan.language.syntax import Declaration
from mixwell.frontends.stan.translation.interpreter import Parameter
from mixwell.frontends.stan.translation.sites import Site
from mixwell.numerics.arrays import Floats
from mixwell.schema.variables import Variable, spans

Unconstrained = tuple[Floats, list[Floats]]
"""With terms that add up to the log Jacobian of the way back, but for a constant."""
# Stands in for a share that has underflowed to 0.
_TINY = np.finfo(float).tiny
# Stan subtracts a row's squares from 1, and rounding must not make that negative.
_LEAST_SQUARE = 1e-14


class Positions:
    def __init__(
        self,
        parameters: Sequence[Parameter],
        sites: Sequence[Site],
        bounds: Mapping[str, Mapping[str, Floats | str]],
        variables: Sequence[Variable],
    ) -> None:
        """Each parameter's `bounds` are numbers, or the names of reports."""
        self._parameters = [each for each in parameters if each.cells.size]
        self._bounds, self._spans = bounds, spans(variables)
        self._columns = {each.name: np.empty(each.cells.size, np.int64) for each in self._parameters}
        for site in sites:
            own = site.part_of(np.arange(site.parameter.cells.size)).ravel()
            self._columns[site.parameter.name][own] = np.r_[self._spans[site.name]]

    @np.errstate(all="ignore")
    def __call__(self, values: Floats) -> Floats:
        return np.hstack([free.reshape(len(values), -1) for free, _ in self._each(values)])

    def log_jacobian(self, values: Floats) -> list[Floats]:
        """As terms, each of them draws × elements."""
        return [term.reshape(len(values), -1) for _, terms in self._each(values) for term in terms]

    def _each(self, values: Floats) -> Iterator[Unconstrained]:
        for parameter in self._parameters:
            x, bounds = values.take(self._columns[parameter.name], axis=1), {}
            shape = (len(values), *parameter.cells.shape)
            for side, bound in self._bounds[parameter.name].items():
                flat = values[:, self._spans[bound]] if isinstance(bound, str) else bound
                bounds[side] = np.broadcast_to(flat, x.shape).reshape(shape)
            yield _unconstrained(parameter.declaration, x.reshape(shape), bounds)


def _unconstrained(declaration: Declaration, x: Floats, bounds: Mapping[str, Floats]) -> Unconstrained:
    match declaration.keyword:
        case "ordered":
            steps = np.log(np.diff(x))
            return np.concatenate([x[..., :1], steps], axis=-1), [steps]
        case "simplex":
            logs, before = np.log(np.maximum(x, _TINY)), np.arange(1, x.shape[-1])
            return (logs.cumsum(axis=-1)[..., :-1] - before * logs[..., 1:]) / np.sqrt(
                before * (before + 1)
            ), [logs]
        case "cholesky_factor_corr" | "corr_matrix" as keyword:
            # The site of either is the Cholesky factor. Only the order of the coordinates differs.
            size = x.shape[-1]
            rows, columns = (
                np.triu_indices(size, 1)[::-1] if keyword == "corr_matrix" else np.tril_indices(size, -1)
            )
            # What a row has left of its length, summed from the right so that nothing cancels.
            left = np.sqrt((x[..., ::-1] ** 2).cumsum(axis=-1)[..., ::-1] + _LEAST_SQUARE)
            below, after = x[..., rows, columns], left[..., rows, columns + 1]
            return np.arcsinh(below / after), [2 * np.log(after) - np.log(left[..., rows, columns])]
    free, terms = _within(x, bounds)
    return free.mT if declaration.type.element == "matrix" else free, terms


def _within(x: Floats, bounds: Mapping[str, Floats]) -> Unconstrained:
    lower, upper = bounds.get("lower"), bounds.get("upper")
    if lower is not None and upper is not None:
        above, below = np.log(x - lower), np.log(upper - x)
        return above - below, [above + below - np.log(upper - lower)]
    if (end := upper if lower is None else lower) is not None:
        free = np.log(np.abs(x - end))
        return free, [free]
    if not bounds:
        return x, []
    multiplier = bounds.get("multiplier", np.ones_like(x))
    return (x - bounds.get("offset", 0)) / multiplier, [np.log(multiplier)]
