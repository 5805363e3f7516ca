"""What HTTP asks of a server's headers."""

from tests.service.support import SMALL, WAIT, problem


def test_prefer_may_come_on_several_lines(api):
    headers = [("Prefer", "respond-async"), *WAIT.items()]
    assert api.post("/v1/jobs", json=SMALL, headers=headers).status_code == 201


def test_allow_lists_every_method_of_the_path(api, small_job):
    for path, methods in (("/v1/jobs", "DELETE, GET, POST"), (small_job["links"]["self"], "DELETE, GET")):
        answer = api.put(path)
        problem(answer, 405, "method-not-allowed")
        assert answer.headers["allow"] == methods


def test_accept_can_rule_a_format_out_and_caches_are_told(api, small_job):
    for part in ("summary", "draws"):
        path = f"{small_job['links']['self']}/{part}"
        answer = api.get(path, headers={"Accept": "application/json;q=0, */*"})
        assert (answer.headers["content-type"][:8], answer.headers["vary"]) == ("text/csv", "Accept")
        problem(
            api.get(path, headers={"Accept": "application/*;q=0, text/*;q=0.0, */*"}), 406, "not-acceptable"
        )
        assert "vary" not in api.get(path, params={"format": "csv"}).headers
