import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from benchmarks.stack import PATIENCE_SECONDS, eventually
from mixwell.schema.result import Estimate
from mixwell_service.cli import app
from mixwell_service.terminal import spread
from tests.service.support import ENDLESS, SMALL, newest_job, submit

PAIRS = "x,y\n" + "".join(f"{x},{2 * x + (-1) ** x}\n" for x in range(30))


@pytest.fixture
def run(service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MIXWELL_URL", service)
    monkeypatch.setenv("MIXWELL_SEED", "1")
    Path("model.txt").write_text(SMALL["model"])
    Path("data.csv").write_text(PAIRS)
    return lambda *arguments, **env: CliRunner().invoke(app, arguments, env=env, catch_exceptions=False)


def test_a_fit_is_shown_and_saved(run):
    done = run("submit", "model.txt", "data.csv", "--save-draws", "d.csv", "--save-report", "r.html")
    lines = done.stdout.splitlines()
    assert done.exit_code == 0
    assert [line.split()[0] for line in lines if line] == ["mean", "mu", "sigma", "Converged:"]
    assert Path("d.csv").read_text().startswith("chain,draw,mu,sigma")
    assert "sigma" in Path("r.html").read_text()


def test_a_job_is_submitted_without_waiting_and_fetched_by_its_id(run, api, tidy):
    dataset = api.post("/v1/datasets", files={"data": ("a.csv", PAIRS)}).json()["id"]
    arguments = ["submit", "--formula", "y ~ x", "--dataset", dataset, "--no-wait", "--keep", "x"]
    arguments += ["--metadata", "url=a=b", "--metadata", '{"n": 1}', "--idempotency-key", dataset]
    first, again = run(*arguments), run(*arguments)
    assert (first.exit_code, first.stdout) == (0, again.stdout)
    job_id = first.stdout.strip()
    fetched = run("get", job_id, "--save-draws", "d.csv")
    assert (fetched.exit_code, fetched.stdout.splitlines()[-1][:10]) == (0, "Converged:")
    assert Path("d.csv").read_text().startswith("chain,draw,x\n")
    assert json.loads(run("get", job_id, "--json").stdout)["metadata"] == {"url": "a=b", "n": 1}
    assert run("get", submit(api, ENDLESS)[-32:], "--no-wait").exit_code == 5
    assert run("get", "0" * 32).exit_code == 2


def test_groups_are_shown_each_with_its_status(run):
    Path("groups.csv").write_text("g,y\n" + "a,1\na,2\nb,5\nb,7\n" * 5 + "c,-1\n")
    Path("counts.txt").write_text("param rate ~ gamma(2, 1); y ~ poisson(rate)")
    done = run("submit", "counts.txt", "groups.csv", "--by", "g", "--keep", "")
    rows = [line.split()[:3] for line in done.stdout.splitlines()[1:4]]
    assert rows == [["a", "succeeded", "rate"], ["b", "succeeded", "rate"], ["c", "failed", "-"]]
    assert (done.exit_code, "1 of 3 groups failed" in done.stderr) == (1, True)
    assert "2 succeeded, 1 failed" in run("get", done.stderr.split()[1], "--save-summary", "s.csv").stdout
    assert len(Path("s.csv").read_text().splitlines()) == 4


def test_options_come_from_the_environment_too(run):
    variables = {"MIXWELL_SEED": "7", "MIXWELL_JSON": "1", "MIXWELL_CHAINS": "3"}
    priors = "x = normal(5, 0.001); sigma = exponential(1)"
    done = run("submit", "--formula", "y ~ x", "data.csv", "--chains=2", MIXWELL_PRIOR=priors, **variables)
    result = json.loads(done.stdout)["result"]
    assert (result["seed"], result["chains"]) == (7, 2)
    assert {row["name"]: row["mean"] for row in result["summary"]}["x"] == pytest.approx(5, abs=0.01)


def test_exit_statuses_tell_the_endings_apart(run):
    Path("rejects.stan").write_text('parameters { real a; } model { reject("never"); }')
    Path("typo.txt").write_text("param mu ~ normal(0, 1)\ny ~ normal(mu, sigmaa)")
    unconverged = run("submit", "model.txt", "data.csv", "--draws=10")
    failed = run("submit", "rejects.stan")
    refused = run("submit", "typo.txt", "data.csv", "--json")
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        away = run("submit", "model.txt", "--url", f"127.0.0.1:{reserved.getsockname()[1]}")

    assert [each.exit_code for each in (failed, refused, unconverged, away)] == [1, 2, 3, 4]
    assert "never" in failed.stderr
    assert refused.stderr.startswith("Line 2, column 16: ")
    assert json.loads(refused.stdout)["type"] == "urn:mixwell:invalid-input"
    assert unconverged.stdout.splitlines()[-1].startswith("NOT converged")
    assert "mixwell serve" in away.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("submit data.csv", "looks like data"),
        ("submit model.txt data.csv --family poisson", "need --formula"),
        ("submit model.txt data.csv --init mu", "NAME=VALUE"),
        ("submit model.txt data.csv --method nut", "'nuts'"),
        ("submit model.txt data.csv --save-draws ./data.csv", "would be overwritten"),
        ("submit model.txt data.csv --save-draws draws.xls", ".parquet"),
        ("submit model.txt data.csv --save-report absent/r.html", "missing or read-only"),
        ("submit model.txt data.csv --dataset any", "stands for the data file"),
        ("submit model.txt data.csv --metadata plain", "KEY=VALUE"),
        ("submit model.txt data.csv --no-wait --save-draws d.csv", "nothing to save yet"),
        ("submit model.txt data.csv --by x --save-draws d.csv", "A batch has no draws"),
        ("worker --workers 0", "--workers or MIXWELL_WORKERS"),
    ],
)
def test_mistakes_are_refused_before_any_job(run, api, arguments, message):
    newest = newest_job(api)
    done = run(*arguments.split())
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr
    assert newest_job(api) == newest
    assert Path("data.csv").read_text() == PAIRS


def test_labels_stay_whole_and_stay_text(run):
    labels = ["[bold]x[/nope]", ":smile:", "a\x1b[2Jb", "c\x9bd\u202ee", "long" * 40]
    Path("groups.json").write_text(json.dumps({"g": labels, "y": [1, 2, 3, 4, 5]}))
    Path("groups.txt").write_text("param a[g] ~ normal(0, 1); y ~ normal(a[g], 1)")
    table = run("submit", "groups.txt", "groups.json").stdout
    for shown in (*labels[:2], r"a\x1b[2Jb", r"c\x9bd\u202ee", labels[4]):
        assert f"a[{shown}]" in table
    as_json = run("submit", "groups.txt", "groups.json", "--json").stdout
    assert as_json.isascii()
    assert {row["name"] for row in json.loads(as_json)["result"]["summary"]} == {f"a[{g}]" for g in labels}


@pytest.mark.parametrize(
    ("mean", "sd", "shown"),
    [
        (0.250617, 0.00123, ["0.25062", "0.00123"]),
        (1e9 + 0.5, 0.25, ["1000000000.500", "0.250"]),
        (1.23456e-18, 1e-20, ["1.2346e-18", "1.00e-20"]),
        (0, 3e12, ["0.00e+00", "3.00e+12"]),
        (1234567, 0, ["1234567", "0"]),
        (None, None, ["-", "-"]),
    ],
)
def test_figures_are_as_precise_as_their_spread(mean, sd, shown):
    row = Estimate(name="a", mean=mean, sd=sd, q5=mean, q50=mean, q95=mean, mcse_mean=None)
    assert spread(row)[:2] == shown


def heed_ctrl_c():
    """A shell ignores SIGINT for what it runs in the background, and children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_ctrl_c_cancels_the_job(run, api, tidy):
    command = [Path(sys.executable).with_name("mixwell"), "submit", "model.txt", "data.csv"]
    with subprocess.Popen(
        [*command, "--method=adaptive_rwm", "--warmup=1000000000"],
        stderr=subprocess.PIPE,
        preexec_fn=heed_ctrl_c,
    ) as process:
        try:
            job_id = process.stderr.readline().split()[-1].decode()
            eventually(lambda: api.get(f"/v1/jobs/{job_id}").json()["progress"]["phase"] == "warmup")
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE_SECONDS) == 130
        finally:
            process.kill()
    assert api.get(f"/v1/jobs/{job_id}").json()["status"] == "cancelled"


def test_ctrl_c_ends_the_demo_while_its_client_is_stuck(run):
    script = """
import os, threading
from mixwell_service import cli, client
def stuck(*_):
    os.write(2, b"stuck\\n")
    threading.Event().wait()
client.Client.save_report = client.Client.close = stuck
cli.main()
"""
    command = [sys.executable, "-c", script, "demo"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=heed_ctrl_c) as process:
        try:
            assert process.stderr.readline() == b"stuck\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE_SECONDS) == 130
        finally:
            process.kill()
