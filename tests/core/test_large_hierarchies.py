"""Many groups whose slopes hardly differ: the optimiser passes through scales too small to measure at."""

import pytest

from benchmarks.large import MODELS, stores
from mixwell.data import from_python
from mixwell.engine.posterior import Posterior
from mixwell.engine.prepare import model_and_text
from mixwell.engine.stages import search
from mixwell.engine.streams import Streams
from mixwell.schema.limits import Limits
from mixwell.schema.spec import FitSpec
from mixwell.schema.variables import spans


def posterior_of(data):
    large = MODELS["stores"]
    spec = FitSpec(model={"formula": large.formula, "family": large.family}, sampler={"seed": 1})
    return Posterior(model_and_text(spec, from_python(data), Limits())[0], spec.sampler, Limits())


@pytest.mark.parametrize("seed", range(1, 5))
def test_the_mode_has_a_scale_that_the_data_could_not_tell_from_zero(seed):
    """One store's slope is known to about 0.08, so that 1,000 of them bound the sd near 0.02."""
    posterior = posterior_of(stores(1, slope_sd=0, seed=seed))
    (task,) = search.begin(posterior).tasks
    while not task.done:
        task.advance(posterior, Streams())
    model, (mode,) = posterior.model, task.found.modes
    values = model.values(mode.preconditioner.centre[None], task.found.centring, 0, 0)[0]
    assert task.found.at_modes and 0.002 < values[spans(model.variables)["x|store_sigma"]] < 0.04
