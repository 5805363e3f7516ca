"""The exact posterior of a model with one parameter, by quadrature."""

from dataclasses import dataclass

import numpy as np

from mixwell.analysis.plots.source import Scalar
from mixwell.errors import InputError
from mixwell.model.interface import Model
from mixwell.numerics.arrays import Floats
from mixwell.schema.variables import spans

_MAX_OPERATIONS = 2e9  # About a second.
_MIN_CELLS, _MAX_CELLS = 500, 20_000
_SINH_RANGE = 9  # The grid runs sinh(9), some 4,000, times as far as the draws.


@dataclass(frozen=True)
class ExactPosterior:
    """A grid over the parameter's range: the model's variables at each cell's middle, and the cell's mass."""

    values: Floats
    mass: Floats

    def varies(self, scalar: Scalar) -> bool:
        """False for an element that a constraint fixes, which has no density."""
        return bool(np.ptp(self.values[:, scalar.column]) != 0)

    def density(self, scalar: Scalar, edges: Floats) -> Floats:
        """The mean density between each pair of edges."""
        values = self.values[:, scalar.column]
        order = values.argsort()
        if scalar.variable.dtype != "float":
            return np.asarray(np.histogram(values, edges, weights=self.mass)[0] / np.diff(edges))
        below = np.interp(edges, values[order], self.mass[order].cumsum() - self.mass[order] / 2)
        return np.asarray(np.diff(below) / np.diff(edges))

    def bulk(self, scalar: Scalar) -> Floats:
        """The 2% and 98% quantiles."""
        values = self.values[:, scalar.column]
        return np.quantile(values, (0.02, 0.98), weights=self.mass, method="inverted_cdf")


def exact_posterior(model: Model, draws: Floats) -> ExactPosterior | None:
    """`draws` (draws × columns) only centre and scale the grid, which extends to mass that they missed."""
    from mixwell.numerics.density import log_density

    centring = model.first_centring
    density = model.density(centring, gradient=False)
    parameter = next((v for v in model.variables if v.kind == "parameter" and v.size), None)
    if parameter is None:  # A Stan program may only simulate.
        return None
    own = draws[:, spans(model.variables)[parameter.name]]
    own = own[own[:, own.std(axis=0).argmax()].argsort()][[len(own) // 20, -1 - len(own) // 20]]
    try:
        low, high = (
            model.place({parameter.name: value.reshape(parameter.shape).tolist()}, np.zeros(1), centring)[0]
            for value in own
        )
    except InputError:  # A draw that was rounded onto a bound has no position.
        low, high = -1.0, 1.0
    cells = int(np.clip(_MAX_OPERATIONS / max(density.cost, 1), _MIN_CELLS, _MAX_CELLS))
    edges = (low + high) / 2 + (abs(high - low) / 2 or 1.0) * np.sinh(
        np.linspace(-_SINH_RANGE, _SINH_RANGE, cells + 1)
    )
    positions = ((edges[1:] + edges[:-1]) / 2)[:, None]
    log_densities = np.array([log_density(density, position)[0] for position in positions])
    usable = np.isfinite(log_densities)
    if not usable.any():
        return None
    mass = np.exp(log_densities[usable] - log_densities[usable].max()) * np.diff(edges)[usable]
    return ExactPosterior(model.values(positions[usable], centring, 0, 0), mass / mass.sum())
