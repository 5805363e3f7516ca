"""The OpenAPI document is current, its examples run, and the service keeps to it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.stack import PATIENCE_SECONDS, eventually
from mixwell_service.api.app import openapi_text
from tests.service.support import WAIT, fit, submit

FILE = Path(__file__).parents[2] / "openapi" / "openapi.json"
PATHS = json.loads(FILE.read_text(encoding="utf-8"))["paths"]


def examples(path):
    content = PATHS[path]["post"]["requestBody"]["content"]["application/json"]
    return {name: example["value"] for name, example in content["examples"].items()}


def test_the_document_is_current():
    command = "python -m mixwell_service.api.app > openapi/openapi.json"
    assert FILE.read_text(encoding="utf-8") == openapi_text(), f"run: {command}"


def test_every_operation_is_named_and_described():
    operations = [operation for methods in PATHS.values() for operation in methods.values()]
    assert len({operation["operationId"] for operation in operations}) == len(operations)
    assert all(operation["description"] and "v1" not in operation["operationId"] for operation in operations)
    assert "HTTPValidationError" not in FILE.read_text(encoding="utf-8")


@pytest.mark.parametrize("name", examples("/v1/jobs"))
def test_the_examples_run_as_they_stand(api, name):
    job = fit(api, {"sampler": {"seed": 1}} | examples("/v1/jobs")[name])
    assert job["status"] == "succeeded"
    if name != "stan":
        rows = examples("/v1/jobs/{job_id}/predictions")["rows"]
        answer = api.post(job["links"]["self"] + "/predictions", json=rows, headers=WAIT)
        assert len(answer.raise_for_status().json()["predictions"]) == 2


def test_the_api_loads_no_compiler():
    program = "import sys, mixwell_service.api.app; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_schema(stack, start_api, tmp_path):
    # With webhooks off, no generated URL is ever looked up or called. The key hides other tests' jobs.
    settings = {"webhooks": False, "api_keys": ["fuzz"], "max_wait_seconds": 1}
    with start_api(redis_url=stack.redis_url, **settings) as api:
        api.headers["Authorization"] = "Bearer fuzz"
        path = submit(api, examples("/v1/jobs")["model_text"])
        # Made beforehand, since this API waits for no more than a second.
        for query in ("", "?pointwise=true"):
            eventually(lambda query=query: api.get(f"{path}/loo{query}", headers=WAIT).status_code == 200)
        job_id = path.rpartition("/")[2]
        (tmp_path / "schemathesis.toml").write_text(
            '[[operations]]\ninclude-method = ["GET", "POST"]\n'
            f'parameters = {{ "path.job_id" = "{job_id}" }}\n'
        )
        checks = (
            "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
        )
        command = [Path(sys.executable).with_name("schemathesis"), "run", FILE, "--url", str(api.base_url)]
        command += ["--checks", checks, "--phases", "examples,fuzzing", "--max-examples", "12", "--seed", "0"]
        command += ["--header", "Authorization: Bearer fuzz", "--exclude-operation-id", "delete_ended_jobs"]
        # These depend on the machine's speed.
        command += ["--exclude-path", "/readyz", "--suppress-health-check", "too_slow"]
        command += ["--request-timeout", str(PATIENCE_SECONDS)]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        for job in api.get("/v1/jobs?limit=1000").json()["jobs"]:
            api.delete(job["links"]["self"])
        assert run.returncode == 0, run.stdout
        answered = api.get("/metrics").text
        for operation in ("get_job", "get_summary", "get_draws", "get_loo"):
            assert f'operation="{operation}",status="200"' in answered
