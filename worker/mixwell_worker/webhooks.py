"""Delivers each ended job's webhook at least once, signed as Standard Webhooks describes."""

import asyncio
import contextlib
import ipaddress
import logging
import random
import socket
import time
from datetime import UTC, datetime
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from typing import Any

import httpx
from pydantic_core import to_json
from standardwebhooks import Webhook

from mixwell_worker.addresses import is_allowed
from mixwell_worker.settings import WorkerSettings
from mixwell_worker.store.connection import Answer
from mixwell_worker.store.faults import STORE_FAULTS, FaultLog
from mixwell_worker.store.opening import Store
from mixwell_worker.store.records import DeliveryState, Notification

RETRY_SECONDS = (1, 2, 5, 15, 60, 300, 1800, 7200, 18_000, 36_000, 86_400)
_JITTER = 0.2  # So that webhooks which failed together are not all tried again together.
_ATTEMPT_SECONDS = 15
_CLAIM_SECONDS = _ATTEMPT_SECONDS + 5
_MAX_CONCURRENT = 64

log = logging.getLogger(__name__)


def retry_seconds(attempts: int, retry_after: str | None) -> float:
    """The schedule's wait, or the receiver's if that is longer, up to the schedule's longest."""
    asked = 0.0
    with contextlib.suppress(ValueError, OverflowError):
        date = parsedate_tz(retry_after)
        asked = mktime_tz(date) - time.time() if date else int(retry_after or 0)
    return min(max(RETRY_SECONDS[attempts - 1], asked), RETRY_SECONDS[-1]) * random.uniform(1, 1 + _JITTER)


class WebhookSender:
    def __init__(self, settings: WorkerSettings) -> None:
        self._faults = FaultLog()
        self._allowed = settings.webhook_networks
        self._connection = Store(settings, retry_forever=True)
        # No proxy, redirect or reused connection: each request goes to the address that was checked.
        transport = httpx.AsyncHTTPTransport(limits=httpx.Limits(max_keepalive_connections=0))
        self._client = httpx.AsyncClient(transport=transport, trust_env=False, timeout=_ATTEMPT_SECONDS)

    def _call(self, operation: str, **arguments: Any) -> Answer:
        try:
            return self._connection.call(operation, **arguments)
        except STORE_FAULTS as error:
            self._faults.report(error)
            return {}, []  # The webhook comes due again.

    async def run(self) -> None:
        slots = asyncio.Semaphore(_MAX_CONCURRENT)
        async with asyncio.TaskGroup() as attempts:
            while await slots.acquire():
                due, payloads = self._call("claim_webhook", hide=_CLAIM_SECONDS * 1000)
                if due:
                    attempt = attempts.create_task(
                        self._attempt(due, Notification.model_validate_json(payloads[0]))
                    )
                    attempt.add_done_callback(lambda _: slots.release())
                else:
                    slots.release()
                await asyncio.sleep(0 if due else 0.1)

    async def _attempt(self, due: dict[str, Any], notification: Notification) -> None:
        job_id, attempts = due["job"], due["attempts"]
        state: DeliveryState = "pending"
        retry_after = None
        try:
            async with asyncio.timeout(_ATTEMPT_SECONDS):
                state, retry_after = await self.send(due, notification)
        except Exception as error:  # Whatever one destination does, the others must be served.
            log.info("webhook not delivered", extra={"job": job_id, "error": type(error).__name__})
        if state == "pending" and attempts > len(RETRY_SECONDS):
            state = "failed"
        retry_in = round(1000 * retry_seconds(attempts, retry_after)) if state == "pending" else None
        self._call("record_webhook_attempt", id=job_id, state=state, attempts=attempts, retry_in=retry_in)
        log.info("webhook attempted", extra={"job": job_id, "state": state, "attempts": attempts})

    async def send(self, due: dict[str, Any], notification: Notification) -> tuple[DeliveryState, str | None]:
        """How the delivery stands, and the answer's `Retry-After`."""
        assert notification.url and notification.secret
        url = httpx.URL(notification.url)
        host = url.raw_host.decode()
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        addresses = [ipaddress.ip_address(entry[4][0]) for entry in found]
        addresses = [address for address in addresses if is_allowed(address, self._allowed)]
        if not addresses:
            return "refused", None
        body = to_json(
            {
                "type": f"{'batch' if due.get('kind') == 'batch' else 'job'}.{due['status']}",
                "timestamp": datetime.fromtimestamp(due["ended"] / 1000, UTC),
                "data": {"id": due["job"], "status": due["status"], "metadata": notification.metadata},
            }
        )
        now, message_id = datetime.now(UTC), f"msg_{due['job']}"
        headers = {
            "host": url.netloc.decode(),
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(notification.secret).sign(message_id, now, body.decode()),
        }
        for address in addresses:
            pinned = url.copy_with(host=str(address))
            try:
                # Streamed, so that the answer's body is never read.
                async with self._client.stream(
                    "POST", pinned, content=body, headers=headers, extensions={"sni_hostname": host}
                ) as response:
                    self._client.cookies.clear()
                    if response.status_code == HTTPStatus.GONE:
                        return "failed", None
                    return "delivered" if response.is_success else "pending", response.headers.get(
                        "retry-after"
                    )
            except httpx.ConnectError:
                continue
        return "pending", None


def run_webhook_sender(settings: WorkerSettings) -> None:
    asyncio.run(WebhookSender(settings).run())
