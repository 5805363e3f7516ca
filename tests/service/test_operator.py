"""Backups, the operator's commands, a full disk, and the embedded server's bad days."""

import contextlib
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from benchmarks.stack import PATIENCE_SECONDS, eventually, family, metric, persist, running_stack
from mixwell_service.cli import app
from mixwell_service.embedded_redis import attached_redis
from mixwell_service.embedded_redis.files import writer_of
from mixwell_service.embedded_redis.program import find_server
from mixwell_service.settings import Settings
from mixwell_worker.machine import usable_cores, usable_memory
from mixwell_worker.store.backup import write_backup
from mixwell_worker.store.jobs import Jobs
from mixwell_worker.store.opening import Store
from tests.service.store_support import accept, work_until_idle
from tests.service.stored_format import FOLDER, restore
from tests.service.support import (
    ENDLESS,
    SMALL,
    draws_of,
    fit,
    problem,
    reach,
    run_out_of_time,
    sample_on,
    submit,
)

pytestmark = pytest.mark.slow


def mixwell(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def everything(store):
    jobs, found = Jobs(store), []
    for job in jobs.each("local"):
        state = job.state
        draws = state.has_result and jobs.draws(state.id)
        arrays = draws and {group: draws.array(group).tobytes() for group in draws.layout.groups}
        result = state.has_result and (jobs.result(state.id), jobs.diagnostics(state.id))
        fields = state.model_dump(exclude={"number"})
        found.append(
            (fields, job.notification, job.problems, jobs.spec(state.id), jobs.data(state), result, arrays)
        )
    return found


@pytest.fixture
def full_store(new_store, tmp_path):
    store = new_store()
    restore(FOLDER / "format-2.json.gz", store.redis, tmp_path / "blobs")
    return store


def test_a_backup_restores_into_a_new_data_directory_and_from_there_into_redis_alone(
    full_store, new_store, tmp_path
):
    expected = everything(full_store)
    mixwell("backup", tmp_path / "first", "--redis-url", full_store.settings.redis_url)
    assert (tmp_path / "first").stat().st_mode & 0o077 == 0
    assert "Restored 6 jobs" in mixwell("restore", tmp_path / "first", "--data-dir", tmp_path / "data")
    mixwell("backup", tmp_path / "second", "--data-dir", tmp_path / "data")
    other = new_store(4)
    for said in ("Restored 6 jobs", "6 were there already"):
        assert said in mixwell("restore", tmp_path / "second", "--redis-url", other.settings.redis_url)
    assert everything(other) == expected
    work_until_idle(other)
    assert Jobs(other).stats().statuses["queued"] == 0


@pytest.mark.usefixtures("tidy")
def test_a_running_service_is_backed_up_and_a_deleted_job_comes_back(api, stack, tmp_path):
    job, running = fit(api, SMALL), submit(api, ENDLESS)
    draws = draws_of(api, job)
    reach(api, running, "sampling")
    mixwell("backup", tmp_path / "file", "--data-dir", stack.settings.data_dir)
    for path in (job["links"]["self"], running):
        api.delete(path)
    mixwell("restore", tmp_path / "file", "--data-dir", stack.settings.data_dir)
    assert (api.get(job["links"]["self"]).json(), draws_of(api, job)) == (job, draws)
    reach(api, running, "sampling")


def test_a_job_that_is_deleted_during_a_backup_is_left_out(full_store, new_store, tmp_path, monkeypatch):
    victim = next(job.state.id for job in Jobs(full_store).each("local") if job.state.has_result)
    streams = Jobs.streams

    def delete_first(jobs, job_id):
        if job_id == victim:
            jobs.delete(victim)
        return streams(jobs, job_id)

    monkeypatch.setattr(Jobs, "streams", delete_first)
    assert write_backup(full_store, tmp_path / "file") == (5, [])
    other = new_store(4)
    mixwell("restore", tmp_path / "file", "--redis-url", other.settings.redis_url)
    assert everything(other) == everything(full_store)


def test_a_job_that_has_lost_a_blob_is_named_and_the_others_are_saved(full_store, tmp_path):
    victim = next(job.state.id for job in Jobs(full_store).each("local") if job.state.has_result)
    next((tmp_path / "blobs").rglob(f"{victim}*")).unlink()
    said = mixwell("backup", tmp_path / "file", "--redis-url", full_store.settings.redis_url, status=1)
    assert "Saved 5 jobs" in said and victim in said


def test_a_damaged_backup_is_refused_and_stores_no_wrong_draw(full_store, new_store, tmp_path):
    file, other = tmp_path / "file", new_store(4)
    write_backup(full_store, file)
    whole = file.read_bytes()
    with zipfile.ZipFile(file) as archive:
        member = archive.infolist()[1]
    place = member.header_offset + member.file_size
    for content in (
        whole[:-30],
        b"REDIS0011",
        whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :],
    ):
        file.write_bytes(content)
        assert "damaged" in mixwell("restore", file, "--redis-url", other.settings.redis_url, status=2)
        assert everything(other) == []


def test_a_backup_neither_makes_nor_migrates_a_store(new_store, tmp_path):
    assert "no store" in mixwell("backup", tmp_path / "file", "--data-dir", tmp_path / "mistyped", status=2)
    store = new_store()
    restore(FOLDER / "format-1.json.gz", store.redis, tmp_path)
    assert "earlier release" in mixwell(
        "backup", tmp_path / "file", "--redis-url", store.settings.redis_url, status=2
    )
    assert (store.redis.get("mixwell:format"), list(tmp_path.iterdir())) == (b"1", [])


def test_jobs_are_listed_cancelled_and_deleted_across_keys(new_store):
    store = new_store()
    first, second, third = (accept(store, owner=owner).id for owner in "abb")

    def jobs(*arguments, status=0):
        return mixwell("jobs", *arguments, "--redis-url", store.settings.redis_url, status=status)

    def listed(*options):
        return {line.split()[0]: line.split()[1:3] for line in jobs("list", *options).splitlines()[1:]}

    assert "Say which" in jobs("delete", status=2)
    assert "no such job" in jobs("delete", first, "--owner", "b", status=2)
    jobs("cancel", "--owner", "b")
    assert listed() == {first: ["a", "queued"], second: ["b", "cancelled"], third: ["b", "cancelled"]}
    jobs("delete", second)
    assert list(listed("--status", "cancelled")) == [third]
    jobs("delete", "--ended-before", "2999-01-01T00:00:00Z")
    assert list(listed()) == [first]


def test_celerys_own_command_starts_a_whole_worker_that_answers_ping(new_store, start_api):
    url = new_store(5).settings.redis_url
    celery = [Path(sys.executable).with_name("celery"), "-A", "mixwell_worker"]
    environment = os.environ | {"MIXWELL_REDIS_URL": url}
    with subprocess.Popen([*celery, "worker", "-c", "1", "-n", "mine@here"], env=environment) as worker:
        try:
            with start_api(redis_url=url) as api:
                assert fit(api, SMALL)["status"] == "succeeded"
            eventually(lambda: len(family(worker.pid, "child", "courier", "janitor")) == 3)
            ping = [
                *celery,
                "inspect",
                "ping",
                "--destination",
                "mine@here",
                "--timeout",
                str(PATIENCE_SECONDS),
            ]
            assert "pong" in subprocess.check_output(ping, env=environment, text=True)
        finally:
            worker.terminate()
    assert worker.returncode == 0


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/app",
            {"pod/memory.max": "1000", "pod/app/memory.max": "max", "pod/app/cpu.max": "50000 100000"},
        ),
        (
            "4:memory:/docker/1\n2:cpu,cpuacct:/docker/1",
            {
                "memory/memory.limit_in_bytes": "1000",
                "cpu,cpuacct/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
        ),
    ],
    ids=["cgroup 2", "cgroup 1"],
)
def test_defaults_follow_a_containers_limits(tmp_path, membership, files):
    assert usable_memory(tmp_path) > 10**8
    for name, text in {
        "proc/self/cgroup": membership,
        **{f"sys/fs/cgroup/{k}": v for k, v in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (usable_memory(tmp_path), usable_cores(tmp_path)) == (1000, 1)


def test_the_embedded_store_opens_after_a_power_cut_and_whatever_is_on_path(tmp_path, monkeypatch):
    settings = Settings(data_dir=tmp_path, redis_url=None)
    with attached_redis(settings) as attached:
        job = accept(Store(attached))
    [log] = (tmp_path / "redis").glob("appendonlydir/*.incr.aof")
    log.write_bytes(log.read_bytes() + b"*3\r\n$3\r\nSET\r\n$1" + bytes(100_000))
    kind = "redis" if writer_of(tmp_path / "redis").kind == "valkey" else "valkey"
    other = tmp_path / f"{kind}-server"
    other.write_text(f"#!/bin/sh\necho '{kind.capitalize()} server v=7.0.15'\n")
    other.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert find_server(tmp_path / "redis") != other
    with attached_redis(settings) as attached:
        assert Jobs(Store(attached)).get(job.id).state == job


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=60m", "tmpfs", tmp_path], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_on_a_full_disk_jobs_are_refused_or_wait_and_deleting_frees_room(small_disk):
    with running_stack(data_dir=small_disk / "data", workers=1, lease_seconds=PATIENCE_SECONDS) as stack:
        api = stack.client()
        large = fit(api, SMALL | {"sampler": {"method": "metropolis", "draws": 60_000}})
        path = submit(
            api, SMALL | {"sampler": ENDLESS["sampler"] | {"chains": 1, "draws": 20_000, "thin": 10**6}}
        )
        reach(api, path, "sampling")
        with contextlib.suppress(OSError), (small_disk / "filler").open("wb", buffering=0) as filler:
            while filler.write(bytes(2**16)):
                pass
        eventually(lambda: metric(api, "busy_processes") == 0)
        assert "disk" in problem(persist(api, "POST", "/v1/jobs", json=SMALL), 507, "store-full")["detail"]
        assert persist(api, "GET", path).json()["status"] == "running"
        assert len(persist(api, "GET", large["links"]["draws"] + "?thin=1000").json()["mu"][0]) == 60
        assert persist(api, "DELETE", large["links"]["self"]).status_code == 204
        sample_on(stack.redis(), path, 20_000)
        assert run_out_of_time(api, stack.redis(), path)["result"]["draws"] > 0
        assert (fit(api, SMALL)["status"], metric(api, "recoveries_total")) == ("succeeded", 0)
