"""A checked model as a `Model`: its compiled density, and the maps and row features around it."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mixwell.compiler.graph import Level, Node, placeholder
from mixwell.data import Data
from mixwell.errors import Problem, refusal
from mixwell.model.centring.estimation import Gradient
from mixwell.model.checked import Binding, CheckedModel, Role
from mixwell.model.explanation import explain
from mixwell.model.form import Form, form_of
from mixwell.model.init_values import place_at_init
from mixwell.model.interface import Joint, Model, Pointwise, Predictor, Resampler, WholeNumbers
from mixwell.model.joint.graph import joint_of
from mixwell.model.places import Reword, rewording
from mixwell.model.prior import independent_draws, without_likelihood
from mixwell.model.rows import inputs
from mixwell.model.rows.independence import Rows
from mixwell.model.rows.pointwise import RowLikelihood
from mixwell.model.rows.prediction import GraphPredictor, of_one_outcome, predictor
from mixwell.model.rows.resampling import resampler, row_units
from mixwell.model.unconstrained import UnconstrainedSpace
from mixwell.model.whole.ranges import whole_sites
from mixwell.numerics.arrays import Floats, Ints
from mixwell.numerics.density import Density, DensityFunction
from mixwell.schema.result import Notice
from mixwell.schema.variables import Variable

if TYPE_CHECKING:
    from mixwell.compiler.native import NativeDensity


class CompiledDensity:
    """A checked model's density, compiled on first use. Bags that only weight the rows share it."""

    def __init__(self, checked: CheckedModel) -> None:
        self.checked = checked
        self._compiled: dict[tuple[bool, bool], tuple[NativeDensity, Node | None]] = {}

    @cached_property
    def space(self) -> UnconstrainedSpace:
        return UnconstrainedSpace(self.checked)

    @cached_property
    def form(self) -> Form:
        return form_of(self.checked)

    def at(self, centring: Floats, row_weights: Floats | None, *, gradient: bool) -> Density:
        """`row_weights` multiply the log likelihood of each row."""
        from mixwell.compiler.native import NativeDensity

        key = (gradient, row_weights is not None)
        if key not in self._compiled:
            weights = None
            if row_weights is not None:
                weights = placeholder("the weights of the rows", len(row_weights), Level.SETTING)
            terms = [
                (node, weights if term.role is Role.LIKELIHOOD else None)
                for term in self.space.terms
                for node in term.nodes
            ]
            self._compiled[key] = NativeDensity(terms, self.space.position, gradient), weights
        native, weights = self._compiled[key]
        settings = {self.space.centring: centring}
        if weights is not None and row_weights is not None:
            settings[weights] = row_weights
        return native.bind(settings)


class GraphModel:
    """A `Model`. Nothing is built until it is asked for."""

    warnings: Sequence[Notice] = ()
    prior_only = False

    def __init__(
        self,
        compiled: CompiledDensity,
        dropped_rows: Sequence[int],
        reword: Reword,
        row_weights: Floats | None = None,
    ) -> None:
        self.checked, self.dropped_rows = compiled.checked, dropped_rows
        self._compiled, self._reword, self._row_weights = compiled, reword, row_weights

    @property
    def space(self) -> UnconstrainedSpace:
        return self._compiled.space

    @property
    def dimension(self) -> int:
        return self.checked.dimension

    @property
    def variables(self) -> Sequence[Variable]:
        return self.checked.variables

    @property
    def has_steps(self) -> bool:
        return not self.has_gradient or self.checked.has_steps_in_reals

    @property
    def has_gradient(self) -> bool:
        return not len(self.whole_numbers.coordinates)

    @cached_property
    def whole_numbers(self) -> WholeNumbers:
        if not any(site.is_whole for site in self.checked.sites):
            return WholeNumbers()
        sites = whole_sites(self.checked, self.space)
        ranges = zip(*((site.coordinates, site.lower, site.upper) for site in sites), strict=True)
        coordinates, lower, upper = map(np.concatenate, ranges)
        return WholeNumbers(coordinates, lower, upper, not self.checked.has_steps_in_reals)

    @property
    def form(self) -> Form:
        return self._compiled.form

    @property
    def first_centring(self) -> Floats:
        return np.zeros(self.space.settings)

    @cached_property
    def observed(self) -> Mapping[str, Floats]:
        return {factor.name: factor.value.tensor.array() for factor in self.checked.observations}

    @property
    def outcomes(self) -> Sequence[str]:
        if not self.checked.observations:
            raise refusal(
                "The model has no observation, such as `y ~ normal(mu, sigma)`, to replicate.", "/model"
            )
        return list(self.observed)

    def density(self, centring: Floats, *, gradient: bool) -> Density:
        return self._compiled.at(centring, self._row_weights, gradient=gradient)

    def recentre(self, positions: Floats, centring: Floats) -> tuple[Floats, Floats]:
        if not len(centring) or not self.has_gradient:
            return positions, centring
        return self.space.recentre(positions, centring, self._gradient_under)

    def _gradient_under(self, centring: Floats) -> Gradient:
        return partial(gradients_at, self.density(centring, gradient=True))

    def centredness(self, position: Floats, centring: Floats) -> dict[str, float]:
        return self.space.centredness(position, centring)

    def values(self, positions: Floats, centring: Floats, seed: int, first_draw: int) -> Floats:
        return self.space.values(positions, centring)

    def prior_positions(self, rng: np.random.Generator, count: int) -> Floats:
        return self.space.prior_positions(rng, count)

    def prior(self) -> Model:
        with rewording(self._reword):
            return GraphModel(
                CompiledDensity(without_likelihood(self.checked)), self.dropped_rows, self._reword
            )

    def prior_values(self, rng: np.random.Generator, count: int) -> Floats | None:
        return independent_draws(self.checked, rng, count)

    def place(self, init: Mapping[str, Any], position: Floats, centring: Floats) -> Floats:
        return place_at_init(self.space, init, position, centring)

    def explain(self, positions: Floats, centring: Floats) -> Problem:
        return self._reword(explain(self.checked, self.space, positions, centring))

    def value_warnings(self) -> Sequence[Notice]:
        return ()

    def take_output(self) -> str:
        return ""

    def pointwise(self) -> Pointwise:
        with rewording(self._reword):
            return RowLikelihood(self.checked)

    def joint(self, values: Floats) -> Joint:
        with rewording(self._reword):
            return joint_of(self.checked, self.space)

    def predictor(
        self,
        values: Floats,
        data: Data | None,
        rng: np.random.Generator,
        *,
        group_effects: bool = True,
        outcome: str | None = None,
    ) -> Predictor:
        with rewording(self._reword):
            found = self._with_own_labels(
                predictor(self._explaining(outcome), values, data, rng, group_effects)
            )
            if outcome not in (None, found.outcome, *self.observed):
                raise refusal(f"The model's outcome is `{found.outcome}`, not `{outcome}`.", "/outcome")
            return found

    def row_inputs(self, data: Data | None, outcome: str | None = None) -> dict[str, bool]:
        """The columns that a prediction for `data` reads in each row, and whether it reads each as labels."""
        with rewording(self._reword):
            return inputs.row_inputs(self._explaining(outcome), data)

    def predictors(self, *, need_coefficients: bool) -> list[str]:
        with rewording(self._reword):
            return inputs.predictors(self.checked, need_coefficients)

    def _explaining(self, outcome: str | None) -> CheckedModel:
        # A single outcome may go by the name that a front end gives it back.
        several = len(self.checked.observations) > 1
        return of_one_outcome(self.checked, outcome) if outcome and several else self.checked

    def _with_own_labels(self, outcomes: GraphPredictor) -> GraphPredictor:
        """A front end that recodes the outcome gives it back its own name and labels."""
        return outcomes

    def replicator(self, outcome: str, values: Floats) -> Predictor:
        return self.predictor(values, None, np.random.default_rng(0), outcome=outcome)

    def resampler(self, by: str | None) -> Resampler:
        with rewording(self._reword):
            return resampler(self.checked, by, self.weighted, self._rebound)

    def row_units(self, by: str | None) -> Ints:
        with rewording(self._reword):
            return row_units(Rows(self.checked, "Cross-validation"), by, "/by")

    def weighted(self, row_weights: Floats) -> Model:
        return GraphModel(self._compiled, self.dropped_rows, self._reword, row_weights)

    def _rebound(self, binding: Binding) -> Model:
        with rewording(self._reword):
            return GraphModel(CompiledDensity(self.checked.bind(binding)), self.dropped_rows, self._reword)


def gradients_at(density: Density, positions: Floats) -> Floats:
    """NaN at a position whose density is not finite."""
    function = DensityFunction(density.function)
    positions = np.ascontiguousarray(positions, float)
    slopes = np.empty_like(positions)
    first, out, step = positions.ctypes.data, slopes.ctypes.data, positions.strides[0]
    values = [function(density.data, first + i * step, out + i * step) for i in range(len(positions))]
    return np.where(np.isfinite(values)[:, None], slopes, np.nan)
