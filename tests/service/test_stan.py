"""What a Stan program's faults and warnings look like through the service."""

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
