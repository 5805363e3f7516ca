"""Sampling in this process, with the same logic and the same draws as the service."""

import math
import secrets
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import ValidationError

from mixwell.data import Data, from_python
from mixwell.engine.run import Run
from mixwell.errors import InputError
from mixwell.model.interface import Model
from mixwell.numerics.arrays import Floats
from mixwell.schema.limits import Limits
from mixwell.schema.outputs import Evidence
from mixwell.schema.result import Result
from mixwell.schema.spec import SEED_LIMIT, BaggingSpec, FitSpec, Formula, StanProgram
from mixwell.schema.validation import problems_in
from mixwell.schema.variables import spans
from mixwell.storage.draws import Draws


@dataclass(frozen=True, repr=False)
class Fit:
    result: Result
    draws: Draws
    model: Model
    spec: FitSpec
    data: Data

    @property
    def converged(self) -> bool:
        """What the service calls `succeeded`."""
        return self.result.diagnostics.converged

    def evidence(self) -> Evidence:
        """The log marginal likelihood. `mixwell.analysis.evidence.compare` ranks several."""
        from mixwell.analysis.evidence import evidence

        return evidence(self.model, self.draws, self.result)

    def __getitem__(self, name: str) -> Floats:
        """A variable's draws, as chains × draws × its shape."""
        variable = {variable.name: variable for variable in self.model.variables}[name]
        values = self.draws.array("posterior", spans(self.model.variables)[name])
        return values.reshape(*values.shape[:2], *variable.shape)

    def __repr__(self) -> str:
        result, verdict = self.result, "converged" if self.converged else "NOT converged"
        return f"<Fit by {result.method}: {result.chains} chains of {result.draws} draws, {verdict}>"


def sample(
    model: str | Formula | StanProgram | dict[str, Any],
    data: Any = None,
    *,
    missing: Literal["refuse", "drop"] = "refuse",
    bagging: BaggingSpec | dict[str, Any] | None = None,
    limits: Limits | None = None,
    **sampler: Any,
) -> Fit:
    """Fit a model. `data` holds columns or rows, and the other keywords are those of a job's `sampler`."""
    if sampler.get("seed") is None:
        sampler["seed"] = secrets.randbelow(SEED_LIMIT)
    try:
        spec = FitSpec.model_validate(
            {"model": model, "missing": missing, "sampler": sampler, "bagging": bagging}
        )
    except ValidationError as error:
        raise InputError(*problems_in(error)) from None
    limits = limits or Limits()
    columns = from_python(data, limits)
    run = Run(spec, columns, limits)
    end = run.coordinate(None, [], lambda name: (), math.inf)
    assert end.result is not None and end.layout is not None
    draws = Draws(end.layout, lambda name: [end.chunks[name]] if name in end.chunks else [])
    return Fit(end.result, draws, run.model, spec, columns)
