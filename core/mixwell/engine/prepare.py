"""From a spec and data to a model, with every check that needs no sampling and no machine code."""

from typing import TYPE_CHECKING, cast

import numpy as np
from pydantic import BaseModel

from mixwell.data import Data
from mixwell.engine.groups import count_values, kept_groups
from mixwell.engine.keeping import check_keep, dropped_names
from mixwell.engine.posterior import as_sampled
from mixwell.errors import refusal
from mixwell.frontends.text.text_model import TextModel
from mixwell.inference.kernels.statistics import STORED_NAMES
from mixwell.inference.methods import METHODS
from mixwell.model.interface import Model
from mixwell.numerics.allocator import keep_freed_memory
from mixwell.schema.limits import Limits
from mixwell.schema.result import LANGUAGE_VERSION
from mixwell.schema.spec import BAG_DRAWS, LEAST_DRAWS, FitSpec, Formula, StanProgram
from mixwell.schema.variables import Variable

if TYPE_CHECKING:
    from mixwell.frontends.formula import FormulaModel


class Checked(BaseModel):
    """What is known of a job before it runs. A Stan program's variables are not, until it has its data."""

    variables: list[Variable] = []
    dimension: int | None = None
    model_text: str | None = None
    dropped_rows: list[int] = []
    expected_bytes: int

    def kept_bytes(self, spec: FitSpec) -> int:
        """The part of those that stays once the job has ended."""
        dropped = dropped_names(self.variables, spec.keep)
        values = sum(variable.size for variable in self.variables if variable.name in dropped)
        draws = spec.sampler.chains * (spec.sampler.draws or LEAST_DRAWS)
        return 0 if spec.keep == [] else self.expected_bytes - 8 * draws * values


def check(spec: FitSpec, data: Data, limits: Limits) -> Checked:
    """Raises `InputError` for all that can be refused without running anything of the user's."""
    if isinstance(spec.model, StanProgram):
        from mixwell.frontends.stan import check_program, prior_program, read_source

        check_program(spec.model.stan, limits)
        if spec.prior_only:
            prior_program(read_source(spec.model.stan, limits))
        _check_settings(spec)
        return Checked(expected_bytes=8 * _expected_values(spec, [], limits))
    model, text = model_and_text(spec, data, limits)
    check_keep(model.variables, spec.keep)
    return Checked(
        variables=list(model.variables),
        dimension=model.dimension,
        model_text=text,
        dropped_rows=list(model.dropped_rows),
        expected_bytes=check_model(model, spec, limits),
    )


def load_model(
    spec: FitSpec, data: Data, limits: Limits, language_version: int, model_text: str | None = None
) -> Model:
    """The model of a finished job, as it was read when the job was fitted: the last two are its result's."""
    keep_freed_memory()
    model: Model
    if isinstance(spec.model, str):
        model = TextModel(spec.model, data, spec.missing, limits, language_version=language_version)
    elif isinstance(spec.model, Formula):
        from mixwell.frontends.formula import FormulaModel

        model = FormulaModel(spec.model, data, spec.missing, limits, model_text, language_version)
    else:
        from mixwell.frontends.stan import StanModel

        model = StanModel(spec.model.stan, data, limits, spec.sampler.seed or 0, language_version)
        model.dropped = dropped_names(model.variables, spec.keep)
    model.prior_only = spec.prior_only
    return model


def model_and_text(spec: FitSpec, data: Data, limits: Limits) -> tuple[Model, str | None]:
    """With the model text that a formula became."""
    model = load_model(spec, data, limits, LANGUAGE_VERSION)
    return model, cast("FormulaModel", model).text if isinstance(spec.model, Formula) else None


def check_model(model: Model, spec: FitSpec, limits: Limits) -> int:
    """Refuse settings that do not fit the model. Gives the bytes that its draws will at least take."""
    _check_settings(spec)
    sampler, model = spec.sampler, model.prior() if model.prior_only else model
    needs_gradient = (method := METHODS.get(sampler.method)) and method.kernel.uses_gradient
    model = as_sampled(model, sampler) if needs_gradient or sampler.init else model
    moves_whole_numbers = method and method.kernel.moves_whole_numbers
    if moves_whole_numbers and model.has_gradient:
        raise refusal(
            f"`{sampler.method}` is for whole-number parameters, and this model has none.", "/sampler/method"
        )
    if needs_gradient and not moves_whole_numbers and not model.has_gradient:
        detail = f"`{sampler.method}` cannot move whole numbers, and this model's cannot be summed out."
        raise refusal(f"{detail} Leave `method` out, or use `gibbs`.", "/sampler/method")
    if sampler.init:
        model.place(sampler.init, np.zeros(model.dimension), model.first_centring)
    if spec.bagging:
        model.resampler(spec.bagging.by)
    return 8 * _expected_values(spec, list(model.variables), limits)


def _check_settings(spec: FitSpec) -> None:
    sampler, method = spec.sampler, METHODS.get(spec.sampler.method)
    if method and sampler.keep_proposals and not method.kernel.is_random_walk:
        walks = ", ".join(name for name, each in METHODS.items() if each.kernel.is_random_walk)
        detail = f"Only the random walks keep their proposals: use one of {walks}."
        raise refusal(detail, "/sampler/keep_proposals")
    if method and method.target_accept is None and sampler.target_accept is not None:
        detail = (
            f"`{method.name}` keeps its step size, so it has no acceptance to aim at: use `adaptive_rwm`."
        )
        raise refusal(detail, "/sampler/target_accept")
    if spec.prior_only and spec.bagging:
        raise refusal("Bagging resamples the observations, which `prior_only` leaves out.", "/bagging")
    if isinstance(spec.model, StanProgram):
        unknown_rows = "needs to know the rows of the data, which a Stan program does not tell."
        if spec.bagging:
            raise refusal(f"Bagging {unknown_rows} Write the model as model text or a formula.", "/bagging")
        if spec.missing == "drop":
            raise refusal(f"`missing: drop` {unknown_rows} Remove those rows yourself.", "/missing")


def _expected_values(spec: FitSpec, variables: list[Variable], limits: Limits) -> int:
    values = count_values(
        kept_groups(variables, STORED_NAMES, spec.sampler, spec.sampler.draws or LEAST_DRAWS)
    )
    if spec.bagging:
        values += spec.bagging.bags * BAG_DRAWS * sum(variable.size for variable in variables)
    limits.enforce("max_draw_values", values, "The number of values in the draws", "/sampler/draws")
    return values
