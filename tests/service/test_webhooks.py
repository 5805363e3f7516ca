"""Webhooks are signed, retried, and go only where they may."""

import asyncio
import base64
import time
from email.utils import formatdate
from ipaddress import ip_address, ip_network

import pytest
from standardwebhooks import Webhook

from benchmarks.stack import eventually
from mixwell_service.settings import Settings
from mixwell_worker.addresses import is_allowed
from mixwell_worker.store.records import Notification
from mixwell_worker.webhooks import WebhookSender, retry_seconds
from tests.service.support import ENDLESS, SMALL, fit, submit

SECRET = "whsec_" + base64.b64encode(b"0123456789" * 3).decode()


def test_a_notice_is_signed_and_retried_but_never_redirected(api, receiver):
    receiver.status = 307
    job = fit(api, SMALL | {"webhook": {"url": receiver.url, "secret": SECRET}, "metadata": {"n": 1}})
    eventually(lambda: receiver.requests)
    receiver.status = 200
    eventually(lambda: api.get(job["links"]["self"]).json()["webhook"]["state"] == "delivered")
    assert job["webhook"]["secret"] is None
    assert len(receiver.requests) >= 2
    for path, headers, body in receiver.requests:
        notification = Webhook(SECRET).verify(body, headers)
        assert (path, headers["webhook-id"], notification["type"]) == (
            "/hook",
            f"msg_{job['id']}",
            "job.succeeded",
        )
        assert notification["data"] == {"id": job["id"], "status": "succeeded", "metadata": {"n": 1}}


def test_a_deleted_job_still_notifies_with_the_secret_it_was_given(api, receiver):
    path = submit(api, ENDLESS | {"webhook": receiver.url.replace("127.0.0.1", "localhost")})
    secret = api.get(path).json()["webhook"]["secret"]
    api.delete(path)
    _, headers, body = eventually(lambda: receiver.requests)[0]
    assert Webhook(secret).verify(body, headers)["type"] == "job.cancelled"
    assert headers["host"] == f"localhost:{receiver.port}"


def test_a_receiver_that_is_gone_is_not_tried_again(api, receiver):
    receiver.status = 410
    path = fit(api, SMALL | {"webhook": receiver.url})["links"]["self"]
    eventually(lambda: api.get(path).json()["webhook"]["state"] == "failed")
    assert len(receiver.requests) == 1


def test_retry_after_puts_the_next_attempt_off(api, stack, receiver):
    receiver.status, receiver.headers = 429, {"Retry-After": "7200"}
    job = fit(api, SMALL | {"webhook": receiver.url})
    eventually(lambda: api.get(job["links"]["self"]).json()["webhook"]["attempts"])
    due = stack.redis().zscore("mixwell:webhooks", job["id"])
    assert due / 1000 - time.time() > 3600


def test_waits_have_jitter_and_are_bounded_whatever_the_receiver_says():
    assert len({retry_seconds(1, None) for _ in range(5)}) == 5
    assert 300 < retry_seconds(1, formatdate(time.time() + 600, usegmt=True)) < 721
    assert all(1 <= retry_seconds(1, text) <= 1.2 for text in ("soon", "-5", "", "nan"))
    assert retry_seconds(1, "9" * 400) <= 1.2 * 86_400


def test_a_name_is_judged_by_the_address_it_has_at_delivery(stack, receiver):
    sender = WebhookSender(Settings(redis_url=stack.redis_url))
    notification = Notification(url=f"http://localhost:{receiver.port}/", secret=SECRET)
    assert (
        asyncio.run(sender.send({"job": "0", "status": "failed", "ended": 0}, notification))[0] == "refused"
    )
    assert receiver.requests == []


# Only judged: nothing connects to these.
@pytest.mark.parametrize(
    "address",
    "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 255.255.255.255 "  # noqa: SIM905
    ":: ::1 fe80::1 fc00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::".split(),
)
def test_addresses_that_are_not_public(address):
    assert not is_allowed(ip_address(address), [])


def test_public_and_allowed_addresses():
    assert all(
        is_allowed(ip_address(text), []) for text in ("93.184.215.14", "2606:4700::1", "64:ff9b::5db8:d70e")
    )
    assert is_allowed(ip_address("10.1.2.3"), [ip_network("10.1.0.0/16")])
    assert not is_allowed(ip_address("10.2.2.3"), [ip_network("10.1.0.0/16")])
