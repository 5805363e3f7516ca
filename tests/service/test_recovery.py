"""Accepted jobs outlive any process, and `serve` leaves none behind."""

import pytest

from benchmarks import faults
from benchmarks.stack import PATIENCE_SECONDS, eventually, is_alive, running_stack
from mixwell_service.entrypoints import with_free_port
from mixwell_service.launcher import launch
from mixwell_service.settings import Settings
from tests.service.support import ENDLESS, SMALL, ended, reach, submit

pytestmark = pytest.mark.slow


def test_jobs_equal_their_twins_through_every_kind_of_kill(stack):
    outcome = faults.run(faults.undisturbed(stack, 24), kills=len(faults.KINDS), seed=0, lease_seconds=1.5)
    assert set(outcome.kills) == set(faults.KINDS)
    assert (outcome.verdicts, outcome.stored) == ({"same": 24}, faults.fits_in(24))


def test_serve_leaves_no_process_and_goes_on_from_its_data(receiver):
    options = {"workers": 1, "lease_seconds": 1.5, "webhook_networks": ["127.0.0.1/32"]}
    with running_stack(**options) as stack:
        api = stack.client()
        receiver.status = 500
        job = ended(api, submit(api, SMALL | {"webhook": receiver.url}))
        endless = submit(api, ENDLESS)
        reach(api, endless, "sampling")
        eventually(lambda: api.get(job["links"]["self"]).json()["webhook"]["attempts"])
        processes = stack.processes()
        stack.process.kill()
        eventually(lambda: not any(map(is_alive, processes)))

        receiver.status = 204
        stack.start()
        eventually(lambda: api.get(job["links"]["self"]).json()["webhook"]["state"] == "delivered")
        assert api.get(job["links"]["self"]).json()["result"] == job["result"]
        progress = api.get(endless).json()["progress"]["fraction"]
        eventually(lambda: api.get(endless).json()["progress"]["fraction"] > progress)

        processes = stack.processes()
        stack.process.terminate()
        assert stack.process.wait() == 0
        eventually(lambda: not any(map(is_alive, processes)))


def test_serve_stops_while_it_waits_for_redis(tmp_path):
    settings = with_free_port(Settings(port=0, redis_url=f"unix://{tmp_path}/absent"))
    with (tmp_path / "log").open("wb") as log, launch("serve", settings, log) as process:
        eventually(lambda: "Redis cannot be reached" in (tmp_path / "log").read_text())
        process.terminate()
        assert process.wait(PATIENCE_SECONDS) == 0


@pytest.mark.parametrize("clash", ["port", "data-dir"])
def test_a_second_serve_says_what_is_taken(stack, tmp_path, clash):
    settings = stack.settings
    if clash == "data-dir":
        settings = with_free_port(settings.model_copy(update={"port": 0}))
    with (tmp_path / "log").open("wb") as log, launch("serve", settings, log) as process:
        assert process.wait() == 1
    assert f"Give another --{clash}." in (tmp_path / "log").read_text()
