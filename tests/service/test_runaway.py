"""Stan programs that never return, or ask for too much, harm only their own jobs."""

from functools import partial

import pytest

from benchmarks.stack import eventually, is_alive
from tests.service.support import SMALL, ended, fit, leases_of, problem, submit

pytestmark = pytest.mark.usefixtures("tidy")

REST = "parameters { real x; } model { x ~ normal(a, 1); }"
LOOP = {"model": {"stan": "transformed data { real a = 0; while (a < 2) a = sin(a + 1); } " + REST}}
RECURSION = (
    "functions { real f(real a) { return 1 + f(a + 1); } } transformed data { real a = f(1); } " + REST
)
GREEDY = (
    "transformed data { matrix[120000, 120000] m = rep_matrix(1, 120000, 120000); real a = sum(m); } " + REST
)


def test_endless_loops_starve_no_one_and_can_be_cancelled(api, stack):
    paths = [submit(api, LOOP) for _ in range(2)]
    pids = [eventually(partial(leases_of, stack.redis(), path))[0]["pid"] for path in paths]
    stuck = [process for process in stack.processes() if process.pid in pids]
    assert len(stuck) == 2
    assert fit(api, SMALL)["status"] == "succeeded"
    assert [api.post(f"{path}/cancel").json()["status"] for path in paths] == ["cancelled"] * 2
    eventually(lambda: not any(map(is_alive, stuck)))
    assert fit(api, SMALL)["status"] == "succeeded"


def test_an_endless_loop_fails_at_its_time_limit(api):
    job = ended(api, submit(api, LOOP | {"time_limit_seconds": 0.5}))
    assert (job["status"], job["error"]["type"]) == ("failed", "urn:mixwell:time-limit")


@pytest.mark.parametrize("program", [RECURSION, GREEDY], ids=["recursion", "100 GB"])
def test_a_program_that_exhausts_its_process_fails_alone(api, program):
    path = submit(api, {"model": {"stan": program}})
    assert fit(api, SMALL)["status"] == "succeeded"
    job = ended(api, path)
    assert job["status"] == "failed"
    assert job["error"]["type"] != "urn:mixwell:internal"


def test_what_a_program_prints_stays_with_its_job(api, stack):
    program = 'transformed data { real a = 0; print("a private remark"); } ' + REST
    assert "a private remark" in fit(api, {"model": {"stan": program}})["result"]["output"]
    assert "a private remark" not in stack.log.read_text()


def test_a_program_cannot_read_the_servers_files(api, tmp_path):
    (tmp_path / "part.stan").write_text(REST)
    program = f'transformed data {{ real a = 0; }}\n#include "{tmp_path}/part.stan"'
    problem(api.post("/v1/jobs", json={"model": {"stan": program}}), 422, "invalid-input")
