"""Summaries, evaluations, predictions and effects: over HTTP, through the client and on `Fit`."""

import io

import numpy as np
import pandas as pd
import pytest

import mixwell
from mixwell_service.client import Client
from tests.service.support import WAIT, fit

RNG = np.random.default_rng(0)
X = RNG.normal(size=40).round(2)
DATA = {"x": X.tolist(), "g": list("abcd") * 10, "y": (X + RNG.normal(size=40)).round(2).tolist()}
MODEL = {"formula": "y ~ x + (1 | g)"}


@pytest.fixture(scope="module")
def job(api):
    return fit(api, {"model": MODEL, "data": DATA, "sampler": {"seed": 1}})


@pytest.fixture(scope="module")
def local():
    return mixwell.sample(MODEL, DATA, seed=1)


@pytest.fixture(scope="module")
def client(service):
    with Client(service) as client:
        yield client


def post(api, job, call, **request):
    return api.post(f"{job['links']['self']}/{call}", **{"headers": WAIT} | request)


@pytest.mark.parametrize(
    ("call", "arguments", "options"),
    [
        ("summary", ["x"], {}),
        ("summary", [["x", "1|g[b]"]], {"quantiles": np.array([0.025, 0.975]), "hdi": 0.9}),
        ("evaluate", [{"m": "mean(mu)", "up": "x > 0"}, {"x": 1}], {"draws": 3, "hdi": 0.5}),
        ("predict", [], {}),
        ("predict", [pd.DataFrame({"x": [1.0]})], {"group_effects": False, "draws": 2, "quantiles": [0.1]}),
        ("effects", ["x"], {"values": np.arange(2), "by": ["g"], "weights": np.arange(40)}),
        # These are too large to be answered at once.
        ("predict", [{"x": np.arange(800), "g": "new"}], {"seed": 3}),
        ("effects", ["x"], {"values": range(150)}),
        ("evaluate", [{"m": "mean(exp(x * w))"}, {"w": np.linspace(0, 1, 5000)}], {}),
    ],
)
def test_the_client_and_fit_give_the_same_answer(client, job, local, call, arguments, options):
    assert getattr(client, call)(job["id"], *arguments, **options) == getattr(local, call)(
        *arguments, **options
    )


def test_a_small_question_needs_no_worker_and_leaves_nothing_in_the_store(api, job):
    for call, body in [
        ("predictions", {"data": {"x": [7], "g": ["a"]}}),
        ("evaluations", {"expressions": {"it": "2 * sigma"}}),
        ("effects", {"of": "x"}),
    ]:
        # What is queued answers 202 to a caller that does not wait.
        assert post(api, job, call, json=body, headers={"Prefer": "wait=0"}).status_code == 200


def test_quantiles_are_keyed_as_they_were_written(api, job):
    (row,) = api.get(job["links"]["self"] + "/summary?variables=x&quantiles=.10,0.50&quantiles=1").json()
    assert list(row["quantiles"]) == [".10", "0.50", "1"] and row["quantiles"]["0.50"] == row["q50"]
    body = '{"expressions": {"it": "x"}, "quantiles": [0.10, 1e-3, 0]}'
    assert list(post(api, job, "evaluations", content=body).json()["summary"][0]["quantiles"]) == [
        "0.10",
        "1e-3",
        "0",
    ]
    table = pd.read_csv(io.StringIO(api.get(job["links"]["self"] + "/summary?hdi=0.9&format=csv").text))
    assert (table["hdi_low"] < table["hdi_high"]).all()


def test_predictions_come_as_files_from_an_uploaded_one(api, client, job, local, tmp_path):
    (tmp_path / "rows.csv").write_text("x,g\n1,a\n2,b\n")
    means = [row.mean for row in local.predict({"x": [1, 2], "g": ["a", "b"]}).predictions]
    saved = client.save_predictions(job["id"], tmp_path / "out.parquet", tmp_path / "rows.csv")
    assert pd.read_parquet(saved)["mean"].tolist() == means
    response = post(api, job, "predictions", json={}, headers={"Accept": "text/csv"})
    assert response.headers["content-type"].startswith("text/csv") and response.text.count("\n") == 41


@pytest.mark.parametrize(
    ("call", "body", "status", "words"),
    [
        ("predictions", {"data": []}, 422, "no `x`"),
        ("predictions", {"quantiles": [2]}, 422, "from 0 to 1"),
        ("predictions", {"draws": 10**9}, 413, "max_output_values"),
        ("evaluations", {"expressions": {}}, 422, "at least 1"),
        ("evaluations", {"expressions": {"it": "x + " * 60_000 + "1"}}, 413, "max_model_characters"),
        ("effects", {"of": "x", "values": list(range(1001))}, 422, "at most 1000"),
    ],
)
def test_bad_input_is_refused_with_no_wait(api, job, call, body, status, words):
    response = post(api, job, call, json=body, headers={"Prefer": "wait=0"})
    assert response.status_code == status and words in response.text


def test_a_deleted_job_is_not_answered_from_memory(api):
    job = fit(api, {"model": "param a ~ normal(0, 1)"})
    assert post(api, job, "evaluations", json={"expressions": {"it": "a"}}).status_code == 200
    api.delete(job["links"]["self"])
    assert post(api, job, "evaluations", json={"expressions": {"it": "a"}}).status_code == 404


def test_the_client_saves_the_plots_that_fit_draws(client, job, local, tmp_path):
    saved = client.save_plot(job["id"], "effect", tmp_path / "effect.svg", of="x", by="g")
    assert saved.read_bytes() == local.plot("effect", format="svg", of="x", by="g")


def test_a_large_summary_comes_from_a_worker_and_a_stan_job_is_evaluated(api, client):
    program = "parameters { vector[700] v; } model { v ~ std_normal(); }"
    job = fit(api, {"model": {"stan": program}, "sampler": {"seed": 1}})
    rows = client.summary(job["id"], quantiles=["0.50"])
    assert [row.quantiles["0.50"] for row in rows] == pytest.approx([row.q50 for row in rows])
    (first,) = client.evaluate(job["id"], {"first": "v[1]"}).summary
    assert first.mean == rows[0].mean
