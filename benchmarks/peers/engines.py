"""The peers behind one interface.

Chains run one after another, with each peer's default warm-up. The clock stops before draws are converted.
"""

import functools
import hashlib
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import numpy as np

CHAINS, DRAWS = 4, 1000
LARGEST_DENSE = 50
"""NumPyro gets a dense metric up to this many parameters, and a diagonal one beyond."""
STAN = Path(__file__).parent / "stan"

Sampler = Callable[[int], tuple[Mapping[str, Any], float]]
"""From a seed to each variable's chains × draws × shape, and the seconds that they took."""
Engine = Callable[[str], tuple[Sampler, float]]
"""From the name of a metric to a sampler, and the seconds that compiling took."""


def stanli(case: str, data: dict[str, Any]) -> Engine:
    from stanli import Model

    start = perf_counter()
    model = Model(stan_file=STAN / f"{case}.stan", data=data, fast_math=True)
    compile_seconds = perf_counter() - start

    def sample(metric: str, seed: int) -> tuple[Mapping[str, Any], float]:
        name = {"diagonal": "diag_e", "dense": "dense_e"}[metric]
        start = perf_counter()
        fit = model.sample(chains=CHAINS, samples=DRAWS, seed=seed, metric=name, parallel_chains=1, refresh=0)
        seconds = perf_counter() - start
        return {variable: fit.draws(variable) for variable in fit.variables}, seconds

    return lambda metric: (functools.partial(sample, metric), compile_seconds)


def nutpie_pymc(case: str, data: dict[str, Any]) -> Engine:
    import nutpie
    import pymc

    from benchmarks.peers import pymc_models

    start = perf_counter()
    with pymc.Model() as model:
        getattr(pymc_models, case)(SimpleNamespace(**data))
    return _nutpie(nutpie.compile_pymc_model(model), perf_counter() - start)


def nutpie_stan(case: str, data: dict[str, Any]) -> Engine:
    from nutpie import _lib
    from nutpie.compile_stan import CompiledStanModel

    program = (STAN / f"{case}.stan").read_text()
    library, compile_seconds = compile_stan(program)
    model = CompiledStanModel(
        code=program, library=_lib.StanLibrary(library), dims={}, _coords={}, model=None, data=None
    )
    return _nutpie(model.with_data(**data), compile_seconds)


def compile_stan(program: str) -> tuple[Path, float]:
    """C++ is slow to compile, so the library is kept in the environment, with the CPU time that it took."""
    import bridgestan

    folder = Path(sys.prefix, "compiled", hashlib.sha256(program.encode()).hexdigest()[:16])
    record = folder / "seconds"
    if not record.exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "case.stan").write_text(program)
        before = os.times()
        options = ["STAN_THREADS=true", "STAN_NO_RANGE_CHECKS=true"]
        bridgestan.compile_model(folder / "case.stan", stanc_args=["--O1"], make_args=options)
        after = os.times()
        user, system = (
            after.children_user - before.children_user,
            after.children_system - before.children_system,
        )
        record.write_text(str(user + system))
    return folder / "case_model.so", float(record.read_text())


def _nutpie(model: Any, compile_seconds: float) -> Engine:
    import nutpie

    common = {"cores": 1, "progress_bar": False, "save_warmup": False}
    # What only a first call pays for is no part of sampling.
    nutpie.sample(model, chains=1, tune=2, draws=2, seed=0, **common)

    def sample(metric: str, seed: int) -> tuple[Mapping[str, Any], float]:
        options = {**common, "low_rank_modified_mass_matrix": metric == "low rank", "blocking": False}
        start = perf_counter()
        running = nutpie.sample(model, chains=CHAINS, draws=DRAWS, seed=seed, **options)
        # The public `wait` would go on to build an ArviZ object.
        running._sampler.wait(None)
        seconds = perf_counter() - start
        posterior = running._extract(running._sampler.take_results()).posterior
        return {name: array.to_numpy() for name, array in posterior.items()}, seconds

    return lambda metric: (functools.partial(sample, metric), compile_seconds)


def numpyro(case: str, data: dict[str, Any]) -> Engine:
    import jax
    from numpyro import enable_validation, enable_x64
    from numpyro.infer import MCMC, NUTS
    from numpyro.infer.util import initialize_model

    from benchmarks.peers import numpyro_models

    enable_x64()
    enable_validation(False)
    model = functools.partial(getattr(numpyro_models, case), SimpleNamespace(**data))
    start_values = initialize_model(jax.random.key(0), model).param_info.z
    dimension = sum(value.size for value in start_values.values())

    def prepare(metric: str) -> tuple[Sampler, float]:
        def chain(key: Any) -> Any:
            kernel = NUTS(model, dense_mass=dimension <= LARGEST_DENSE)
            mcmc = MCMC(kernel, num_warmup=1000, num_samples=DRAWS, progress_bar=False)
            mcmc.run(key)
            return mcmc.get_samples()

        # A whole chain is compiled ahead, since `MCMC.run` would trace and compile inside the timed call.
        start = perf_counter()
        compiled = jax.jit(chain).lower(jax.random.key(0)).compile()
        compile_seconds = perf_counter() - start

        def sample(seed: int) -> tuple[Mapping[str, Any], float]:
            keys = list(jax.random.split(jax.random.key(seed), CHAINS))
            start = perf_counter()
            chains = jax.block_until_ready([compiled(key) for key in keys])
            seconds = perf_counter() - start
            return {name: np.stack([draws[name] for draws in chains]) for name in chains[0]}, seconds

        return sample, compile_seconds

    return prepare
