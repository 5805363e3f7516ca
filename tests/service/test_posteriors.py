"""The example models give their known posteriors through HTTP."""

import numpy as np
import pytest

import mixwell
from benchmarks.agreement import disagreements
from tests.service.support import SMALL, draws_of, example, fit


def fit_example(api, name, **sampler):
    case = example(name)
    return case, fit(api, {"model": case.model, "data": case.data, "sampler": sampler | {"seed": 1}})


def test_metropolis_finds_the_dark_rooms_proportions(api):
    case, job = fit_example(
        api, "dark_room", method="metropolis", chains=1, draws=10_000, init={"outcome": 3}, step_size=1
    )
    (chain,) = draws_of(api, job)["outcome"]
    assert len(chain) == 10_000
    assert set(chain) == set(range(6))
    weights = np.array(case.data["weights"])
    errors = np.sqrt(weights * (1 - weights) / job["result"]["summary"][0]["ess_bulk"])
    assert np.all(np.abs(np.bincount(chain) / len(chain) - weights) < 4 * errors)


def test_spectral_preconditioning_fits_the_quadratic_model(api):
    case, job = fit_example(api, "skew_quadratic", method="spectral_rwm", warmup=20_000, draws=25_000)
    diagnostics = job["result"]["diagnostics"]
    assert job["status"] == "succeeded"
    assert disagreements(job["result"]["summary"], case.reference) == []
    assert np.mean([chain["acceptance_rate"] for chain in diagnostics["chains"]]) == pytest.approx(
        0.234, abs=0.03
    )
    assert diagnostics["min_ess_bulk"] > 2500


@pytest.mark.parametrize("method", ["metropolis", "adaptive_rwm"])
def test_isotropic_walks_do_not(api, method):
    _, job = fit_example(api, "skew_quadratic", method=method, warmup=20_000, draws=25_000)
    assert job["status"] == "unconverged"
    assert job["result"]["diagnostics"]["warnings"]


def test_the_linear_model_gives_its_own_slope(api):
    case, job = fit_example(api, "skew_linear", method="spectral_rwm", warmup=20_000, draws=25_000)
    assert disagreements(job["result"]["summary"], case.reference) == []


def test_the_service_gives_the_librarys_draws_and_every_chain_differs(api):
    chains = set()
    for seed in range(3):
        served = draws_of(api, fit(api, SMALL | {"sampler": {"seed": seed}}))["mu"]
        assert served == mixwell.sample(SMALL["model"], SMALL["data"], seed=seed)["mu"].tolist()
        chains |= set(map(tuple, served))
    assert len(chains) == 12
