"""Redis as operators run it: with ACLs, replicas, TLS and bad days."""

import re
import shutil
import signal
import subprocess
import time

import psutil
import pytest
import redis
from pydantic import ValidationError

from benchmarks.stack import PATIENCE_SECONDS, eventually, metric, running_redis, running_stack
from mixwell_service.settings import Settings
from mixwell_worker.startup import open_store
from mixwell_worker.store import jobs as stored_jobs
from mixwell_worker.store.connection import SCRIPT, Connection
from mixwell_worker.store.faults import fault_of
from mixwell_worker.store.jobs import Jobs
from mixwell_worker.store.opening import Store
from mixwell_worker.store.records import StoreError
from mixwell_worker.store.requirements import COMMANDS
from tests.service.store_support import accept
from tests.service.support import ENDLESS, SMALL, fit, problem, reach, run_out_of_time, sample_on, submit


@pytest.fixture
def server():
    with running_redis() as running:
        yield running


def user_url(server, rules):
    server.client.execute_command("ACL", "SETUSER", "user", "reset", "on", ">secret", *rules.split())
    return f"redis://user:secret@127.0.0.1:{server.port}"


def why_not(url):
    with pytest.raises(SystemExit) as refusal:
        open_store(Settings(redis_url=url), wait=False)
    return str(refusal.value)


def test_every_command_of_the_script_is_checked_at_start():
    called = set(re.findall(r"redis\.call\('(\w+)'", SCRIPT))
    assert len(called) > 20
    assert called <= set(" ".join(COMMANDS.values()).split())


def test_what_is_wrong_with_redis_is_named_at_start(server):
    assert "HSETNX, UNLINK" in why_not(user_url(server, "~* +@all -unlink -hsetnx"))
    assert "mixwell:*" in why_not(user_url(server, "~other:* +@all"))
    assert "mixwell:*" in why_not(user_url(server, "~* +@all -@scripting"))
    assert "password" in why_not(server.url().replace(server.password, "wrong"))
    assert "no database" in why_not(server.url(99))
    server.client.config_set("maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
    assert "evict" in why_not(server.url())


def test_weak_persistence_is_warned_of(server, caplog):
    open_store(Settings(redis_url=server.url()), wait=False)
    assert caplog.messages == []
    server.client.config_set("appendfsync", "everysec")
    open_store(Settings(redis_url=server.url()), wait=False)
    assert "appendfsync always" in caplog.text


@pytest.mark.parametrize(
    "settings",
    [
        {"redis_url": "localhost:6379"},
        {"redis_url": "redis://localhost/three"},
        {"blob_url": "file://relative/folder"},
        {"blob_url": "s3://key:secret@bucket"},
        {"blob_url": "/a/folder"},
    ],
)
def test_a_mistyped_url_is_refused(settings):
    with pytest.raises(ValidationError, match="://"):
        Settings(**settings)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_bad_certificate_is_named_and_a_private_authority_is_taken_by_celery_too(server, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *options.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    server.kill()
    tls = ["--tls-port", str(server.port), "--tls-cert-file", certificate, "--tls-key-file", key]
    with running_redis(*tls, "--tls-auth-clients", "no") as secure:
        url = server.url().replace("redis:", "rediss:")
        assert "certificate" in why_not(url)
        store = Store(Settings(redis_url=f"{url}?ssl_ca_certs={certificate}"))
        store.call("heartbeat", worker="w", release="r", alive=[], processes=1, reap=False)
        accept(store)
        assert secure.client.llen("mixwell:celery:wakeups") == 1


def test_a_redis_that_cannot_save_is_named(server):
    store = Store(Settings(redis_url=server.url()))
    store.check()
    (server.folder / "dump.rdb").mkdir()
    server.client.config_set("save", "3600 1")
    server.client.bgsave()
    eventually(lambda: server.client.info()["rdb_last_bgsave_status"] == "err")
    with pytest.raises(redis.ResponseError) as refusal:
        accept(store)
    assert "MISCONF" in fault_of(refusal.value).message


def test_a_frozen_redis_is_reported_and_does_not_accept_the_job_when_it_wakes(server):
    store = Store(Settings(redis_url=server.url()))
    accept(store)
    impatient = Connection(store.settings, timeout=1.2)
    impatient.location = store.location  # Nothing is asked of it before the freeze.
    server.process.send_signal(signal.SIGSTOP)
    eventually(lambda: psutil.Process(server.process.pid).status() == psutil.STATUS_STOPPED)
    with pytest.raises(redis.TimeoutError):
        accept(impatient)
    server.process.send_signal(signal.SIGCONT)
    assert Jobs(store).stats().statuses == Jobs(store).stats().statuses == {"queued": 1}


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_redis_that_dies_before_its_reply_is_never_taken_to_have_refused(server, monkeypatch, comes_back):
    store = Store(Settings(redis_url=server.url()))
    store.check()
    store.timeout, run, refusals = 1.1, store.run, []
    monkeypatch.setattr(stored_jobs, "_DOUBT_SECONDS", PATIENCE_SECONDS if comes_back else 0.2)

    def die_after_accepting(operation, *arguments, **named):
        if refusals and server.process.poll() is not None:
            # Away for longer than a submission waits when it has sent nothing.
            refusals.append(time.monotonic())
            if comes_back and refusals[-2] - refusals[0] > 1.2:
                server.start()
        answer = run(operation, *arguments, **named)
        if "job" in answer[0] and not refusals:
            server.kill()
            refusals.append(time.monotonic())
            raise redis.ConnectionError
        return answer

    monkeypatch.setattr(store, "run", die_after_accepting)
    if comes_back:
        assert accept(store).status == "queued"
        assert Jobs(store).stats().statuses == {"queued": 1}
    else:
        with pytest.raises(StoreError, match="outcome-unknown"):
            accept(store)


@pytest.mark.slow
def test_a_user_with_few_rights_on_database_3_works_through_a_failover(tmp_path):
    """The name in the URL moves to the replica, and the old primary stays up with its sockets open."""
    name, sockets = tmp_path / "name", [tmp_path / "first", tmp_path / "second"]
    options = ["--masterauth", "a-redis-password", "--repl-diskless-sync-delay", "0"]
    with (
        running_redis("--unixsocket", sockets[0], *options) as first,
        running_redis("--unixsocket", sockets[1], *options) as second,
    ):
        for server in (first, second):
            user_url(server, "~mixwell:* resetchannels +@all -@dangerous")
        second.client.replicaof("127.0.0.1", first.port)
        name.symlink_to(sockets[0])
        url = f"unix://user:secret@{name}?db=3"
        with running_stack(redis_url=url, workers=1, lease_seconds=PATIENCE_SECONDS) as stack:
            api, replica = stack.client(), redis.from_url(second.url(3), socket_timeout=None)
            assert fit(api, SMALL)["status"] == "succeeded"
            assert list(first.client.info("keyspace")) == ["db3"]
            path = submit(api, ENDLESS | {"sampler": ENDLESS["sampler"] | {"chains": 1}})
            reach(api, path, "sampling")
            # As a planned failover does, so that the replica has every write.
            first.client.client_pause(1000 * PATIENCE_SECONDS, all=False)
            eventually(
                lambda: len({each.client.info()["master_repl_offset"] for each in (first, second)}) == 1
            )
            first.client.replicaof("127.0.0.1", second.port)
            first.client.client_unpause()
            eventually(
                lambda: "READONLY" in problem(api.post("/v1/jobs", json=SMALL), 503, "unavailable")["detail"]
            )
            second.client.replicaof("no", "one")
            (tmp_path / "next").symlink_to(sockets[1])
            (tmp_path / "next").replace(name)
            sample_on(replica, path)
            assert run_out_of_time(api, replica, path)["result"]["draws"] > 0
            assert (fit(api, SMALL)["status"], metric(api, "recoveries_total")) == ("succeeded", 0)
            assert "lacks the channels" in stack.log.read_text()
