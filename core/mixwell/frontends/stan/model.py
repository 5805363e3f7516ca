"""A Stan program as a `Model`."""

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np
import orjson

from mixwell.data import Data
from mixwell.errors import InputError, Problem, data_problem, refusal, suggestion
from mixwell.frontends.stan import trampolines
from mixwell.frontends.stan.binding import Bound, user_message
from mixwell.frontends.stan.centring.coordinates import Coordinates
from mixwell.frontends.stan.centring.rows import find_rows
from mixwell.frontends.stan.check import read_source
from mixwell.frontends.stan.evidence.joint import joint_of
from mixwell.frontends.stan.generation import LOG_LIKELIHOOD, Generation
from mixwell.frontends.stan.gradient_cost import VALUE_ONLY_SHARE
from mixwell.frontends.stan.language.shape import has_solver, shape_of
from mixwell.frontends.stan.language.source import POINTER
from mixwell.frontends.stan.outputs import Outputs
from mixwell.frontends.stan.prior import prior_program
from mixwell.frontends.stan.replicates import Generated, replicated
from mixwell.frontends.stan.runtime import BridgeStanProgram, Program, StanError
from mixwell.frontends.stan.scoring import scoring_of
from mixwell.frontends.stan.translation.text import Translation, translation_of
from mixwell.model.form import Form, Shape, sample_of
from mixwell.model.graph_model import gradients_at
from mixwell.model.init_values import init_array, init_refusal
from mixwell.model.interface import Joint, Pointwise, Predictor, WholeNumbers
from mixwell.model.rows.fingerprint import fingerprint_of
from mixwell.model.scoring import Scoring
from mixwell.numerics.arrays import Floats, Ints
from mixwell.numerics.density import Density
from mixwell.schema.limits import Limits
from mixwell.schema.result import LANGUAGE_VERSION, Notice
from mixwell.schema.variables import Variable, column_names, spans
from mixwell.storage.draws import not_kept

# What the samplers are given for a program without parameters. No variable shows its coordinate.
_STAND_IN = "parameters { real z; } model { z ~ std_normal(); }"
_BATCH_VALUES = 2**20
# Below both, a regression with no hierarchy takes stanli less than the 30 ms that translating it would.
_FEW_DIMENSIONS, _CHEAP_GRADIENT = 16, 8e4


class StanModel:
    """Building it runs the user's code. `seed` is for random numbers in `transformed data`."""

    has_steps = False
    has_gradient = True
    whole_numbers = WholeNumbers()
    dropped_rows: Sequence[int] = ()
    warnings: Sequence[Notice] = ()
    prior_only = False

    def __init__(
        self, program: str, data: Data, limits: Limits, seed: int, language_version: int = LANGUAGE_VERSION
    ) -> None:
        self._source = read_source(program, limits)
        self._data, self._limits = data, limits
        self._another = partial(StanModel, limits=limits, seed=seed, language_version=language_version)
        # Stan's seeds have 32 bits. One that fits gives the same transformed data as in CmdStan.
        self._seed = (seed ^ seed >> 32) % 2**32
        self._output = trampolines.Output()
        with self._output.capturing():
            self._bound = Bound(self._source, data, self._seed, rewrite=language_version > 1)
        self._program = self._bound.program
        self._sampled = self._program if self._program.dimension else Program(_STAND_IN, b"{}", 0)
        self.dimension = self._sampled.dimension
        limits.enforce("max_parameters", self.dimension, "The number of parameters", POINTER)
        limits.enforce("max_draw_values", self._program.width, "The number of values in one draw", POINTER)
        self._outputs = Outputs(self._bound, self._output)
        self.variables: Sequence[Variable] = tuple(self._outputs.variables)
        if not self.variables:
            raise refusal("The program has no parameters and no generated quantities to report.", POINTER)
        self.observed: Mapping[str, Floats] = {}
        self.form = Form(
            shape=shape_of(self._source),
            has_solver=has_solver(self._source),
            data_values=sample_of(data, self._source.data_names),
        )
        self._spans = spans(self.variables)
        self.dropped: set[str] = set()
        """The variables whose draws `keep` leaves out."""
        self._replicated = replicated(self.variables, data, self._source.data_names)
        self._density_data = trampolines.DensityData(self._sampled.handle, ctypes.addressof(self._output))
        self._check_sizes()

    def _check_sizes(self) -> None:
        """One evaluation finds nearly every size fault, without waiting for sampling to meet it."""
        origin, output = np.zeros((1, self._program.dimension)), trampolines.Output()
        with output.capturing():
            self._program.log_density(origin[0])
            if self._bound.has_columns:
                trampolines.write_rows(self._program.handle, origin, self._program.width, 0, 0)
        self._bound.raise_size_fault(output.signal)

    @property
    def outcomes(self) -> Sequence[str]:
        if not self._replicated:
            raise refusal(
                "A Stan program has to draw its own replicates. For the data `y`, add `y_rep` of the same "
                "shape to its generated quantities.",
                POINTER,
            )
        return list(self._replicated)

    @cached_property
    def translation(self) -> Translation | None:
        """None if there is none, or if stanli would be done before it was compiled."""
        if not self._program.dimension or self.form.has_solver:
            return None
        is_small = self.dimension < _FEW_DIMENSIONS and self._program.cost < _CHEAP_GRADIENT
        if is_small and self.form.shape is not Shape.GENERAL and not len(self._coordinates.non_centred):
            return None
        return translation_of(self._bound, self._limits)

    @cached_property
    def _coordinates(self) -> Coordinates:
        found = find_rows(self._bound.blocks, self.variables, self._program.dimension, self._gradients)
        return Coordinates(found, self._gradients)

    def _gradients(self, positions: Floats) -> Floats:
        """At the program's own positions. What it prints there is dropped."""
        output = trampolines.Output()
        data = trampolines.DensityData(self._sampled.handle, ctypes.addressof(output))
        return gradients_at(replace(self._own_density(gradient=True), data=ctypes.addressof(data)), positions)

    @property
    def first_centring(self) -> Floats:
        return self._coordinates.non_centred

    def density(self, centring: Floats, *, gradient: bool) -> Density:
        if not len(centring):
            return self._own_density(gradient=gradient)
        from mixwell.frontends.stan.centring.native import centred

        q, h = centring.reshape(2, -1)
        return centred(self._own_density(gradient=gradient), self._coordinates.hierarchies, q, h)

    def _own_density(self, *, gradient: bool) -> Density:
        function = trampolines.density_address(gradient=gradient)
        cost = self._sampled.cost * (1 if gradient else VALUE_ONLY_SHARE)
        return Density(function, ctypes.addressof(self._density_data), self.dimension, cost, owner=self)

    def recentre(self, positions: Floats, centring: Floats) -> tuple[Floats, Floats]:
        if not len(centring):
            return positions, centring
        own = self._coordinates.to_program(positions, centring)
        centring = self._coordinates.estimate(own)
        return self._coordinates.from_program(own, centring), centring

    def centredness(self, position: Floats, centring: Floats) -> dict[str, float]:
        return self._coordinates.centredness(self._coordinates.to_program(position, centring), centring)

    def values(self, positions: Floats, centring: Floats, seed: int, first_draw: int) -> Floats:
        positions = self._coordinates.to_program(positions, centring)
        return self._outputs.values(positions[:, : self._program.dimension], seed, first_draw)

    def value_warnings(self) -> Sequence[Notice]:
        return self._outputs.warnings

    def prior_positions(self, rng: np.random.Generator, count: int) -> Floats:
        return np.full((count, self.dimension), np.nan)

    def prior(self) -> "StanModel":
        return self._another(prior_program(self._source), self._data)

    def prior_values(self, rng: np.random.Generator, count: int) -> None:
        return None

    def place(self, init: Mapping[str, Any], position: Floats, centring: Floats) -> Floats:
        if not init:
            return position
        return self._coordinates.from_program(
            self._placed(init, self._coordinates.to_program(position, centring)), centring
        )

    def _placed(self, init: Mapping[str, Any], own: Floats) -> Floats:
        parameters = {v.name: v for v in self.variables if v.kind == "parameter"}
        row = self._program.constrain(own)
        # Flat lists, in Stan's order.
        values = {name: row[self._spans[name]] for name in parameters}
        for name, value in init.items():
            if name not in parameters:
                raise init_refusal(
                    name, f"The program has no parameter `{name}`.{suggestion(name, parameters)}"
                )
            values[name] = init_array(name, value, parameters[name].shape).ravel(order="F")
        document = {
            name: flat.tolist() if parameters[name].axes else flat.item() for name, flat in values.items()
        }
        try:
            return self._program.unconstrain(document)
        except StanError as error:
            detail = f"{user_message(str(error))}. Give that parameter a starting value within its bounds."
            raise refusal(detail, "/sampler/init") from None

    def explain(self, positions: Floats, centring: Floats) -> Problem:
        return self._explain_at(self._coordinates.to_program(positions[0], centring))

    def _explain_at(self, own: Floats) -> Problem:
        self._bound.raise_size_fault(self._output.signal)
        try:
            value = self._bridgestan.log_density(own)
        except StanError as error:
            return Problem(detail=user_message(str(error)), pointer=POINTER)
        detail = (
            "The gradient of the log density is not finite."
            if np.isfinite(value)
            else f"The log density is {value}. Declare each parameter with the bounds that the model needs, "
            "and check that the data lies in the support of its distributions."
        )
        return Problem(detail=detail, pointer=POINTER)

    def take_output(self) -> str:
        # This is called after each piece of work, so a size fault in any branch of the model ends the job.
        self._bound.raise_size_fault(self._output.signal)
        notes, self._outputs.notes = self._outputs.notes, ""
        return notes + self._output.take()

    def _stored_span(self, name: str) -> slice:
        if name in self.dropped:
            raise not_kept([name])
        return self._spans[name]

    def pointwise(self) -> Pointwise:
        if LOG_LIKELIHOOD not in self._spans:
            raise refusal(
                f"LOO needs each observation's log likelihood. Add `vector[N] {LOG_LIKELIHOOD}` to the "
                "program's generated quantities.",
                POINTER,
            )
        columns = self._stored_span(LOG_LIKELIHOOD)
        data = orjson.loads(self._program.data)
        outcomes = self._source.variates_of(LOG_LIKELIHOOD)
        # Where the text does not show which data is the outcome, all of it has to match.
        if not outcomes or not outcomes <= data.keys():
            outcomes = set(data)
        fingerprint = fingerprint_of(np.array(data[n], np.float64) for n in outcomes)
        scoring = scoring_of(self._source, LOG_LIKELIHOOD, columns.stop - columns.start)
        return _StoredLikelihood(np.arange(columns.start, columns.stop), fingerprint, scoring)

    def joint(self, values: Floats) -> Joint:
        joint, convert = joint_of(self._bound, self.variables, values), self._coordinates.from_program
        return replace(
            joint, positions=lambda rows, centring: convert(joint.positions(rows, centring), centring)
        )

    def predictor(
        self,
        values: Floats,
        data: Data | None,
        rng: np.random.Generator,
        *,
        group_effects: bool = True,
        outcome: str | None = None,
    ) -> Predictor:
        """Runs the generated quantities on `data`, or without it gives those that the job kept."""
        if not group_effects:
            raise refusal("A Stan program does not say which are its group effects.", "/group_effects")
        generation = Generation(self._source)
        changed = self._changed_by(data or {})
        names, model = generation.chosen(outcome, data), self
        if data is not None:
            text, coordinates = generation.program(names, changed, self.variables)
            model = self._another(text, {**self._data, **data})
        chosen = [variable for variable in model.variables if variable.name in names]
        if not (elements := column_names(chosen)):
            raise refusal(f"`{names[0]}` has no elements. Send `data` with the rows to predict.", "/data")
        columns = np.r_[tuple(model._spans[variable.name] for variable in chosen)]
        self._limits.enforce("max_array_elements", len(values) * len(columns), "Draws times rows", "/data")
        read = np.zeros(values.shape[1], bool)
        read[columns if data is None else coordinates] = True
        if absent := sorted(name for name in self.dropped if read[self._spans[name]].any()):
            raise not_kept(absent)
        drawn = values[:, columns] if data is None else model._generate(values[:, coordinates], columns, rng)
        return Generated(", ".join(variable.name for variable in chosen), None, drawn, elements)

    def _changed_by(self, data: Data) -> set[str]:
        declared = self._source.data_names
        for name in data:
            if name not in declared and name not in self._data:
                detail = f"The program declares no data `{name}`.{suggestion(name, declared)}"
                raise InputError(data_problem(name, detail))
        return {
            name for name in declared if name in data and data[name].to_json() != self._data[name].to_json()
        }

    def _generate(self, positions: Floats, columns: Ints, rng: np.random.Generator) -> Floats:
        drawn, seed = np.empty((len(positions), len(columns))), int(rng.integers(2**53))
        step = max(_BATCH_VALUES // self._outputs.width, 1)
        for start in range(0, len(positions), step):
            drawn[start : start + step] = self._outputs.values(positions[start : start + step], seed, start)[
                :, columns
            ]
        if np.isnan(drawn).all():
            raise refusal(
                f"The prediction is undefined in every draw. {self._outputs.notes}".strip(), "/data"
            )
        return drawn

    def replicator(self, outcome: str, values: Floats) -> Predictor:
        observed = np.array(self._data[outcome].to_json(), np.float64).ravel()
        return Generated(outcome, observed, values[:, self._stored_span(self._replicated[outcome].name)])

    def row_units(self, by: str | None) -> NoReturn:
        raise _rows_unknown("Fitting again without some rows")

    def weighted(self, row_weights: Floats) -> NoReturn:
        raise _rows_unknown("Weighting rows")

    def resampler(self, by: str | None) -> NoReturn:
        raise _rows_unknown("Bagging")

    @cached_property
    def _bridgestan(self) -> BridgeStanProgram:
        return BridgeStanProgram(self._bound.text_without(), self._program.data, self._seed)


def _rows_unknown(purpose: str) -> InputError:
    return refusal(
        f"{purpose} needs to know the rows of the data, and a Stan program does not say what they are. "
        "Give the model as model text or a formula.",
        POINTER,
    )


@dataclass(frozen=True)
class _StoredLikelihood:
    columns: Ints
    fingerprint: str
    scoring: Scoring

    @property
    def rows(self) -> int:
        return len(self.columns)

    def log_likelihood(self, values: Floats, start: int, stop: int) -> Floats:
        return values[:, self.columns[start:stop]]

    def by_row(self, values: Floats, most_rows: int) -> Iterator[Floats]:
        return (values.T[self.columns[at : at + most_rows]].copy() for at in range(0, self.rows, most_rows))

    def only(self, rows: Ints) -> "_StoredLikelihood":
        return replace(self, columns=self.columns[rows])
