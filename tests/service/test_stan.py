"""What a Stan program's faults and warnings look like through the service."""

import h5py
import pytest

from mixwell_service.client import Client, ServiceError
from tests.service.support import WAIT, ended, fit, submit

MODEL = "parameters { real a; } model { a ~ normal(1, 0.3); } "


def test_a_failing_generator_warns_and_leaves_loo(api):
    generated = (
        "generated quantities { vector[3] log_lik = -a * [0, 1, 2]' / 9; int k = poisson_log_rng(14 * a); }"
    )
    job = fit(api, {"model": {"stan": MODEL + generated}, "sampler": {"seed": 1}})
    (warning,) = job["result"]["diagnostics"]["warnings"]
    assert job["status"] == "succeeded"
    assert "`poisson_log_rng`" in warning["message"]
    assert api.get(f"/v1/jobs/{job['id']}/loo", headers=WAIT).json()["rows"] == 3


def test_a_program_without_parameters_has_a_report(api):
    job = fit(
        api,
        {"model": {"stan": "generated quantities { real y = normal_rng(0, 1); }"}, "sampler": {"seed": 1}},
    )
    assert job["status"] == "succeeded"
    assert api.get(f"/v1/jobs/{job['id']}/report", headers=WAIT).status_code == 200


def test_a_wrong_size_in_some_draws_fails_the_job(api):
    generated = "generated quantities { vector[2] v = rep_vector(a, 2); if (a > 1) v = rep_vector(a, 3); }"
    job = ended(api, submit(api, {"model": {"stan": MODEL + generated}}))
    assert job["status"] == "failed"
    assert "has size 3, but needs 2" in str(job["error"])


def test_a_missing_function_is_refused_by_the_check(api):
    response = api.post(
        "/v1/models/check",
        json={"model": {"stan": MODEL + "generated quantities { real q = sum(svd_U([[a]])); }"}},
    )
    assert response.status_code == 422
    assert "`svd_U`" in response.text


def test_prior_only_predictions_and_replicates_through_the_client(service, tmp_path):
    program = """
        data { int N; vector[N] x; vector[N] y; } parameters { real b; }
        model { b ~ normal(2, 0.1); y ~ normal(b * x, 0.1); }
        generated quantities { array[N] real y_rep = normal_rng(b * x, 0.1); }"""
    data = {"N": 2, "x": [1, 2], "y": [-5, -10]}
    with Client(service) as client:
        job = client.fit({"stan": program}, data, prior_only=True, seed=1)
        (row,) = client.predict(job, {"N": 1, "x": [10]}).predictions
        assert job.result.prior_only and row.name == "y_rep[1]" and 19.5 < row.mean < 20.5
        assert "Prior predictive" in client.save_plot(job, "predictive", tmp_path / "check.svg").read_text()
        with h5py.File(client.save_draws(job, tmp_path / "fit.nc", posterior_predictive=True)) as file:
            assert file["posterior_predictive/y"].shape[2:] == (2,) and "log_likelihood" not in file
        with pytest.raises(ServiceError, match="`b` has an improper prior"):
            client.submit({"stan": program.replace("b ~ normal(2, 0.1);", "")}, data, prior_only=True)
