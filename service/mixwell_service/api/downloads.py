"""Streamed answers. Each holds buffers while its reader is slow, so their number and stalls are bounded."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Mapping

import anyio
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool
from starlette.types import Send

from mixwell_service.api.context import Context
from mixwell_service.api.problems import ApiError
from mixwell_worker.store.records import JobState

_SMALL_BYTES = 2**21  # A download from a job of this size is read at once, and needs no slot.
_PIECE_BYTES = 2**18
_SLOT_WAIT_SECONDS = 5
_PIN_EVERY_SECONDS = 10


class Download(StreamingResponse):
    """`pin` is called now and then, with a time for which the source must be kept."""

    def __init__(
        self,
        context: Context,
        source: JobState,
        chunks: Iterator[bytes],
        media_type: str,
        headers: Mapping[str, str],
        pin: Callable[[float], None] | None = None,
    ) -> None:
        super().__init__((), headers=headers, media_type=media_type)
        self._context, self._owner, self._chunks = context, source.owner, chunks
        self._is_large = source.size_bytes + source.ended_bytes > _SMALL_BYTES
        self._stall_seconds = context.settings.max_stall_seconds
        self._pin, self._pinned_at = pin if self._is_large else None, -math.inf

    async def stream_response(self, send: Send) -> None:
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(delattr, self, "_chunks")  # Its buffers go with the slot.
            with anyio.move_on_after(_SLOT_WAIT_SECONDS) as waiting:
                if self._is_large:
                    await stack.enter_async_context(self._context.downloads.hold(self._owner))
            if waiting.cancelled_caught:
                raise ApiError("too-many-downloads")
            # An answer that is left unfinished makes the server close the connection.
            with contextlib.suppress(TimeoutError):
                await self._send_all(send)

    async def _keep_pinned(self) -> None:
        if self._pin and time.monotonic() - self._pinned_at > _PIN_EVERY_SECONDS:
            self._pinned_at = time.monotonic()
            await run_in_threadpool(self._pin, self._stall_seconds + 2 * _PIN_EVERY_SECONDS)

    async def _send_all(self, send: Send) -> None:
        await self._keep_pinned()
        # Before the status, which can then still report a fault of the store.
        chunk = await run_in_threadpool(next, self._chunks, None)
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        while chunk is not None:
            for start in range(0, len(chunk), _PIECE_BYTES):
                piece = chunk[start : start + _PIECE_BYTES]
                with anyio.fail_after(self._stall_seconds):
                    await send({"type": "http.response.body", "body": piece, "more_body": True})
                await self._keep_pinned()
            chunk = await run_in_threadpool(next, self._chunks, None)
        await send({"type": "http.response.body", "body": b""})
