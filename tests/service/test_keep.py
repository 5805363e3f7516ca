"""`keep` stores fewer draws, and changes no result."""

import numpy as np
import pytest

import mixwell
from mixwell.data import encode, from_python
from mixwell.errors import InputError
from mixwell.schema.spec import FitSpec
from mixwell_worker.store.backup import write_backup
from mixwell_worker.store.garbage import collect_garbage
from mixwell_worker.store.jobs import Jobs
from tests.service.store_support import accept, work_until_idle
from tests.service.support import SMALL, WAIT, draws_of, ended, fit, problem, submit
from tests.service.test_operator import mixwell as command

X = np.linspace(0, 1, 30)
WIDE = {
    "model": "param b ~ normal(0, 3); param s ~ half_normal(2); report line = b * x; y ~ normal(b * x, s)",
    "data": {"x": X.tolist(), "y": (2 * X + np.sin(40 * X)).tolist()},
    "sampler": {"seed": 1},
}
STAN = """data { vector[3] y; } parameters { real a; } model { y ~ normal(a, 1); } generated quantities {
    vector[3] log_lik; vector[3] y_rep;
    for (i in 1:3) { log_lik[i] = normal_lpdf(y[i] | a, 1); y_rep[i] = normal_rng(a, 1); } }"""


@pytest.fixture(scope="module")
def whole(api):
    return fit(api, WIDE)


def ask(api, job, part, body=None):
    return api.request("POST" if body else "GET", f"{job['links']['self']}/{part}", json=body, headers=WAIT)


def refusal(answer):
    detail = problem(answer, 422, "invalid-input")["detail"]
    assert "`keep` left out" in detail
    return detail


def test_the_parameters_alone_give_every_output(api, whole):
    job = fit(api, WIDE | {"keep": ["s", "b"]})
    assert job["result"] | {"timing": None} == whole["result"] | {"timing": None}
    assert job["size_bytes"] < whole["size_bytes"] - 30 * 4000 * 8
    assert draws_of(api, job) == draws_of(api, whole, variables="b,s")
    # Their Monte Carlo error depends a little on every stored variable.
    for part, figure in [("loo", "elpd"), ("evidence", "log_evidence")]:
        assert ask(api, job, part).json()[figure] == pytest.approx(
            ask(api, whole, part).json()[figure], abs=0.05
        )
    rows = {"data": {"x": [2]}}
    assert (
        ask(api, job, "predictions", rows).raise_for_status().json()
        == ask(api, whole, "predictions", rows).json()
    )
    assert ask(api, job, "draws?format=netcdf&log_likelihood=true").status_code == 200
    assert "`line`" in refusal(ask(api, job, "draws?variables=b,line[3]"))
    assert "`line`" in refusal(ask(api, job, "extend", {"draws": 9000}))


def test_questions_are_answered_from_what_was_kept(api, whole):
    job, body = fit(api, WIDE | {"keep": ["s"]}), {"expressions": {"wide": "s > 0.7"}}
    assert ask(api, job, "summary").json() == whole["result"]["summary"]
    for part, sent in [("summary?variables=s&quantiles=0.2", None), ("evaluations", body)]:
        assert ask(api, job, part, sent).raise_for_status().json() == ask(api, whole, part, sent).json()
    assert "`b`" in refusal(ask(api, job, "summary?variables=b&quantiles=0.2"))
    assert "`b`" in refusal(ask(api, job, "evaluations", {"expressions": {"ratio": "b / s"}}))


def test_what_needs_a_dropped_variable_is_refused(api, whole):
    job = fit(api, WIDE | {"keep": ["line", "s"]})
    assert draws_of(api, job, variables="line[29]") == draws_of(api, whole, variables="line[29]")
    assert ask(api, job, "plots/histogram?variables=s").status_code == 200
    for part in ("loo", "evidence", "plots/predictive", "plots/trace?variables=b", "draws?variables=b"):
        assert "`b`" in refusal(ask(api, job, part))
    refusal(ask(api, job, "predictions", {"data": {"x": [2]}}))


def test_an_empty_list_keeps_the_result_alone(api, stack):
    job = fit(api, SMALL | {"keep": [], "bagging": {"bags": 2}})
    assert stack.redis().exists(f"mixwell:job:{job['id']}:segments") == 0
    assert (job["status"], len(ask(api, job, "summary").json())) == ("succeeded", 2)
    assert "sigma" in ask(api, job, "report").raise_for_status().text
    for part in ("draws", "draws?group=sample_stats", "draws?group=bagged", "draws?format=netcdf", "loo"):
        refusal(ask(api, job, part))


def test_a_dropped_variable_is_still_checked():
    model = "param a ~ normal(0, 1); param slow ~ normal(0, 3000)"
    fit = mixwell.sample(model, keep=["a"], method="metropolis", step_size=2, draws=5000, seed=1)
    assert not fit.converged and "slow" in str(fit.result.diagnostics.warnings)
    assert fit["a"].shape == (4, 5000)
    with pytest.raises(InputError, match="`slow`, which `keep` left out"):
        fit["slow"]


def test_a_stan_program_needs_its_log_lik_for_loo_and_its_names_are_checked(api):
    request = {"model": {"stan": STAN}, "data": {"y": [1, 2, 3]}, "sampler": {"seed": 1}}
    scored, replicated = (fit(api, request | {"keep": ["a", name]}) for name in ("log_lik", "y_rep"))
    assert ask(api, scored, "loo").json()["rows"] == 3
    assert "`y_rep`" in refusal(ask(api, scored, "plots/predictive"))
    assert "`y_rep`" in refusal(ask(api, scored, "predictions", {"seed": 1}))
    assert "`log_lik`" in refusal(ask(api, replicated, "loo"))
    assert ended(api, submit(api, request | {"keep": ["b"]}))["error"]["errors"][0]["pointer"] == "/keep/0"


@pytest.mark.parametrize(
    ("name", "hint"), [("lin", "Did you mean `line`"), ("line[2]", "Name all of `line`")]
)
def test_a_name_that_is_no_variable_is_refused(api, name, hint):
    assert (
        hint
        in problem(api.post("/v1/jobs", json=WIDE | {"keep": ["b", name]}), 422, "invalid-input")["detail"]
    )


def test_draws_that_were_stored_as_they_were_made_are_cut_down_and_backed_up(new_store, tmp_path):
    request = WIDE | {
        "sampler": {"seed": 1, "chains": 2, "draws": 12_000, "method": "metropolis", "thin": 100}
    }
    store, other = new_store(blob_url=(tmp_path / "blobs").as_uri()), new_store(4)
    spec = FitSpec(model=request["model"], sampler=request["sampler"], keep=["s"])
    job = accept(store, encode(from_python(request["data"])), spec)
    work_until_idle(store)
    collect_garbage(store)
    assert sum(path.stat().st_size for path in (tmp_path / "blobs").rglob(f"{job.id}*")) < 24_000 * 8 * 10
    write_backup(store, tmp_path / "file")
    command("restore", tmp_path / "file", "--redis-url", other.settings.redis_url)
    expected = mixwell.sample(request["model"], request["data"], **request["sampler"])["s"]
    for each in (store, other):
        np.testing.assert_array_equal(Jobs(each).draws(job.id).array("posterior", [1])[..., 0], expected)
