import asyncio
import contextlib
import inspect
import json
import math
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pydantic_core import to_json

import mixwell
from mixwell.data import encode, from_python
from mixwell_service.client import AsyncClient, Client, ServiceError, Unreachable
from mixwell_service.client.payload import _plain, request_body
from tests.service.support import ENDLESS, SMALL

MODEL, Y = SMALL["model"], SMALL["data"]["y"]


@pytest.fixture(scope="module")
def client(service):
    with Client(service) as client:
        yield client


def test_client_and_command_line_import_nothing_numerical():
    script = """
import sys, mixwell_service.cli
assert not {"httpx", "pydantic", "rich"} & set(sys.modules), "the command line would start slowly"
sys.modules["httpx._main"] = None  # As `main` does.
import mixwell_service.cli.fitting, mixwell_service.demo
from mixwell_service.client import Client
Client(sys.argv[1])
assert not {"asyncio", "rich.progress"} & set(sys.modules), "each command would start slowly"
print(*{"numpy", "scipy", "numba", "llvmlite", "pandas", "pyarrow", "matplotlib"} & set(sys.modules), end="")
"""
    assert subprocess.check_output([sys.executable, "-c", script, "http://unused.invalid"]) == b""


@pytest.mark.parametrize(
    "data",
    [
        [{"y": value} for value in Y],
        {"y": np.array(Y)},
        {"y": [np.float64(value) for value in Y], "unused": np.int32(3), "steps": range(3)},
        {
            "y": pd.Series(Y, index=range(10, 0, -1)),
            "g": pd.Categorical(["a", None]),
            "X": pd.DataFrame([[1, None]]),
        },
        np.array([(value,) for value in Y], [("y", float)]),
        pd.DataFrame({"y": Y, 7: pd.date_range("2020-01-01", periods=10)}),
        pa.table({"y": Y}),
    ],
    ids=["rows", "array", "scalars", "series", "records", "frame", "arrow"],
)
def test_every_form_of_data_gives_the_same_fit(client, small_job, data):
    assert client.fit(MODEL, data, seed=1).result.model_dump()["summary"] == small_job["result"]["summary"]


def test_a_frame_with_gaps_and_labels_gives_the_librarys_draws(client):
    frame = pd.DataFrame(
        {
            "y": np.float32([*Y[:9], math.nan]),
            "n": pd.array([1, None, 3, 4, 5, 1, 2, 3, 4, 5], "Int64"),
            "g": pd.Categorical(["a", "b", None, "a", "b", "a", "b", "a", "b", "a"]),
            "day": pd.to_datetime(["2020-01-01", "2020-01-02"] * 5),
        }
    )
    model = "param a[g] ~ normal(0, 1); param d[day] ~ normal(0, 1); y ~ normal(a[g] + d[day] * n, 1)"
    job = client.fit(model, frame, missing="drop", seed=3)
    local = mixwell.sample(model, frame, missing="drop", seed=3)
    assert job.result.dropped_rows == [1, 2, 9]
    assert [row.name for row in job.result.summary] == [row.name for row in local.result.summary]
    assert client.draws(job, "a") == {"a": local["a"].tolist()}


def test_a_workbook_and_declared_categories(client, small_job, tmp_path):
    pd.DataFrame({"y": Y}).to_excel(tmp_path / "y.xlsx", index=False)
    job = client.fit(MODEL, tmp_path / "y.xlsx", seed=1)
    assert job.result.model_dump()["summary"] == small_job["result"]["summary"]
    job = client.fit({"formula": "y ~ k"}, {"y": Y, "k": pd.Categorical([1, 2] * 5, [2, 1])}, seed=1)
    assert "k[1]" in [row.name for row in job.result.summary]


def test_infinity_is_refused_with_its_row_and_never_dropped(client):
    with pytest.raises(ServiceError) as refused:
        client.fit(MODEL, pd.DataFrame({"y": [1, math.inf, 2]}), missing="drop")
    [error] = refused.value.problem.errors
    assert (error.column, error.row) == ("y", 1)


def test_repeated_columns_are_refused(client):
    with pytest.raises(ValueError, match="more than one column called 'y'"):
        client.submit(MODEL, pd.DataFrame([[1, 2]], columns=["y", "y"]))


def test_outputs_of_a_fit_from_files(client, tmp_path):
    (tmp_path / "line.txt").write_text("param b ~ normal(0, 9); y ~ normal(b * x, 1)")
    (tmp_path / "line.csv").write_text("x,y\n" + "".join(f"{x},{2 * x}\n" for x in range(20)))
    line = client.fit(tmp_path / "line.txt", str(tmp_path / "line.csv"), seed=1)
    level = client.fit("param m ~ normal(0, 50); y ~ normal(m, 12)", tmp_path / "line.csv", seed=1)

    assert [row.job for row in client.compare([level, line.id]).ranking] == [line.id, level.id]
    best, _ = client.compare([level, line], by="evidence").ranking
    assert (best.job, best.log_evidence) == (line.id, client.evidence(line).log_evidence)
    assert len(client.loo(line, pointwise=True).pointwise.elpd) == 20
    assert client.predict(line, {"x": np.array([10])}).predictions[0].mean == pytest.approx(20, abs=0.2)
    saved = pd.read_parquet(client.save_draws(line, tmp_path / "draws.parquet"))
    assert saved["b"].tolist() == np.ravel(client.draws(line)["b"]).tolist()
    assert {line.id, level.id} <= {job.id for job in client.jobs("succeeded")}

    client.delete(line)
    with pytest.raises(ServiceError, match="no such job"):
        client.save_draws(line, tmp_path / "draws.parquet")
    assert pd.read_parquet(tmp_path / "draws.parquet").equals(saved)


def test_a_timeout_leaves_the_job_to_be_cancelled(client, tidy):
    job = client.submit(MODEL, SMALL["data"], **ENDLESS["sampler"])
    with pytest.raises(TimeoutError):
        client.wait(job, timeout=0)
    assert not client.get(job).ended
    assert client.cancel(job).status == "cancelled"


@contextlib.contextmanager
def unreliable_proxy(api, faults):
    """Passes each request on, then spoils its answer with the next of `faults`, while there are any."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers["content-length"] or 0))
            answer = api.request(self.command, self.path, content=body, headers=dict(self.headers))
            fault = faults.pop(0) if faults else None
            if fault != "silence":
                self.send_response(502 if fault == "gateway" else answer.status_code)
                self.send_header("Content-Length", str(len(answer.content)))
                self.end_headers()
                self.wfile.write(answer.content[:20] if fault == "cut" else answer.content)

        do_GET = do_POST = relay

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_lost_answers_make_one_job_and_whole_files(api, client, tmp_path):
    faults, metadata = ["silence", "gateway", "cut"], {"tag": str(uuid.uuid4())}
    with unreliable_proxy(api, faults) as url, Client(url) as patient:
        job = patient.fit(MODEL, SMALL["data"], metadata=metadata)
        faults.append("cut")
        saved = patient.save_draws(job, tmp_path / "draws.csv")
    assert not faults
    assert [each.id for each in client.jobs() if each.metadata == metadata] == [job.id]
    assert saved.read_bytes() == api.get(job.links.draws, params={"format": "csv"}).content
    assert list(tmp_path.iterdir()) == [saved]


def test_retries_come_to_an_end(api):
    with (
        unreliable_proxy(api, ["silence"] * 100) as url,
        Client(url, retry_seconds=0.2) as impatient,
        pytest.raises(Unreachable),
    ):
        impatient.get("any")


def test_the_async_client_runs_calls_side_by_side(api, client, small_job, tidy, tmp_path):
    async def work(url):
        async with AsyncClient(url) as concurrent:
            endless = await concurrent.submit(MODEL, SMALL["data"], **ENDLESS["sampler"])
            seen = asyncio.Queue()
            # This wait ends only if the calls below get their turn meanwhile.
            waiting = asyncio.create_task(concurrent.wait(endless, on_progress=seen.put))
            assert (await seen.get()).id == endless.id
            job = await concurrent.fit(MODEL, SMALL["data"], seed=1)
            await concurrent.cancel(endless)
            assert (await waiting).status == "cancelled"
            assert job.id in [each.id async for each in concurrent.jobs("succeeded")]
            faults.extend(["cut", "gateway"])
            await concurrent.save_draws(job, tmp_path / "draws.csv")
            with pytest.raises(ServiceError, match="no such job"):
                await concurrent.get("0" * 32)
            return client.get(job)  # As in a notebook, whose cells run in an event loop.

    faults = ["silence"]
    with unreliable_proxy(api, faults) as url:
        job = asyncio.run(work(url))
    assert job.result.model_dump()["summary"] == small_job["result"]["summary"]
    assert (tmp_path / "draws.csv").read_bytes() == api.get(job.links.draws, params={"format": "csv"}).content


def test_both_clients_have_every_call():
    def calls(kind):
        methods = inspect.getmembers(kind, inspect.isfunction)
        return {
            name: inspect.signature(method)
            for name, method in methods
            if name[0] != "_" and "close" not in name
        }

    assert "submit" in calls(Client) and calls(Client) == calls(AsyncClient)


@pytest.mark.parametrize(
    "column",
    [
        np.array([0.1, -np.nan, np.inf]),
        np.float32([0.1, np.nan]),
        np.arange(6, dtype=np.uint8).reshape(2, 3).T,
        np.array([2**60 + 1, 5]),
        np.array([True, False]),
        np.array(3.5),
        np.empty(0),
        np.arange(3, dtype=">i4"),
        np.ma.masked_array([1, 2], [True, False]),
        pd.Series([0.1, None]),
        pd.Series([0.1, None], dtype="Float64"),
        pd.Series([2**60 + 1, None], dtype="Int64"),
        pd.Series([True, None], dtype="boolean"),
        pl.Series([0.1, None]),
        pl.Series([2**60 + 1, None]),
        pl.Series([1, 2]),
        pa.array([True, False]),
        pa.chunked_array([[0.1], [None]]),
        pa.array([2**60 + 1, None]),
    ],
)
def test_a_column_is_stored_the_same_whether_it_is_packed_or_not(column):
    _, packed = request_body({"data": {"y": column}})["files"]["spec"]
    digits = to_json({"y": column}, fallback=_plain, inf_nan_mode="constants")
    assert encode(from_python(json.load(packed)["data"])) == encode(from_python(json.loads(digits)))


def test_arrays_are_packed():
    _, spec = request_body({"data": pd.DataFrame({"y": np.int8([1, 2, 3])})})["files"]["spec"]
    assert json.load(spec) == {"data": {"y": {"dtype": "int8", "shape": [3], "base64": "AQID"}}}


@pytest.mark.parametrize(
    "wrong",
    [
        {"dtype": "O"},
        {"dtype": []},
        {"shape": [4]},
        {"shape": [-1]},
        {"shape": [2**62, 0], "base64": ""},
        {"order": "F"},
        {"shape": [10**30]},
        {"shape": [[3]]},
        {"shape": [3] + 20 * [1]},
        {"shape": None},
        {"base64": "AQ!D"},
        {"base64": 7},
    ],
)
def test_a_badly_packed_column_is_refused_by_name(client, wrong):
    with pytest.raises(ServiceError) as refused:
        client.check(MODEL, {"y": {"dtype": "int8", "shape": [3], "base64": "AQID"} | wrong})
    assert [error.column for error in refused.value.problem.errors] == ["y"]
