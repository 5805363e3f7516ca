"""Samples the prior of a model that was fitted, where the `prior` plot cannot draw from it directly."""

import numpy as np

from mixwell.engine.run import Run
from mixwell.errors import refusal
from mixwell.model.interface import Model
from mixwell.numerics.arrays import Floats
from mixwell.schema.limits import Limits
from mixwell.schema.spec import FitSpec, SamplerSpec


def sample_prior(model: Model, spec: FitSpec, limits: Limits) -> Floats:
    """Draws × columns."""
    plain = FitSpec(model=spec.model, sampler=SamplerSpec(seed=spec.sampler.seed))
    result, draws = Run(plain, {}, limits, model.prior()).finish()
    if not result.diagnostics.converged:
        raise refusal(f"Sampling the prior did not converge. {result.diagnostics.warnings[0].message}")
    return np.concatenate(draws.array("posterior"))
