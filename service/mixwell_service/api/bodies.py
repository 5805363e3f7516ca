"""Receiving a request's body, JSON or multipart, within the limits.

A body is spooled to disk as it arrives and loaded only by the process that checks it, so that many large
uploads at once do not fill the memory.
"""

import io
import zlib
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

from anyio import to_thread
from fastapi import Request
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from mixwell.errors import Problem
from mixwell_service.api.access import find_job
from mixwell_service.api.context import Context
from mixwell_service.api.lineage import source_job
from mixwell_service.api.problems import ApiError
from mixwell_service.checks.parsing import Body, NamesDataset, NamesJob
from mixwell_service.checks.pool import SpooledPart
from mixwell_service.checks.process import Check, T
from mixwell_worker.store.records import StoredJob, StoreError
from mixwell_worker.store.uploads import StoredData

BODY_ERRORS = ("malformed-body", "too-large", "limit-exceeded", "unsupported-encoding")
_SMALL_BYTES = 2**20
_FIELD_BYTES = 2**24


class MissingDataset(ApiError):
    def __init__(self, body: BaseModel, place: str) -> None:
        detail = "There is no such data set. It may have been deleted, or have expired."
        super().__init__("not-found", problems=[Problem(detail=detail, pointer=place)])
        self.body = body


class _Stream:
    """The body's bytes, decompressed and counted."""

    def __init__(self, request: Request, limit: int) -> None:
        self._request, self._limit = request, limit
        self.size = 0

    def _check(self, size: int) -> None:
        if size > self._limit:
            raise ApiError(
                "too-large", f"The body is past the limit of {self._limit:,} bytes (max_body_bytes)."
            )

    async def _inflated(self) -> AsyncGenerator[bytes, None]:
        inflater, received = zlib.decompressobj(wbits=31), 0
        async for chunk in self._request.stream():
            received += len(chunk)
            self._check(received)
            while chunk:
                if inflater.eof:  # A gzip file may have several members.
                    inflater = zlib.decompressobj(wbits=31)
                yield await to_thread.run_sync(inflater.decompress, chunk, _SMALL_BYTES)
                chunk = inflater.unconsumed_tail or inflater.unused_data
        if not inflater.eof:
            raise zlib.error

    async def chunks(self) -> AsyncGenerator[bytes, None]:
        headers = self._request.headers
        self._check(int(headers.get("content-length", 0)))
        encoding = headers.get("content-encoding", "identity").lower()
        if encoding not in ("identity", "gzip"):
            raise ApiError("unsupported-encoding")
        try:
            async for chunk in self._inflated() if encoding == "gzip" else self._request.stream():
                self.size += len(chunk)
                self._check(self.size)
                yield chunk
        except zlib.error:
            raise ApiError("malformed-body", "The body is not whole, valid gzip.") from None


async def _form_parts(request: Request, stream: _Stream, closing: AsyncExitStack) -> list[SpooledPart]:
    parser = MultiPartParser(
        request.headers, stream.chunks(), max_files=8, max_fields=8, max_part_size=_FIELD_BYTES
    )
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        cause = error.message if isinstance(error, MultiPartException) else "Its parts are malformed."
        raise ApiError("malformed-body", f"The multipart body could not be read. {cause}") from None
    closing.push_async_callback(form.close)
    return [
        SpooledPart.of(name, None, io.BytesIO(part.encode()))
        if isinstance(part, str)
        else SpooledPart.of(name, part.filename, part.file)
        for name, part in form.multi_items()
    ]


async def _whole_body(stream: _Stream, closing: AsyncExitStack) -> list[SpooledPart]:
    file = closing.enter_context(SpooledTemporaryFile(_SMALL_BYTES))  # noqa: SIM115
    spool = UploadFile(cast(BinaryIO, file))
    async for chunk in stream.chunks():
        await spool.write(chunk)
    return [SpooledPart.of(None, None, file)]


async def _run_check(
    context: Context,
    owner: str,
    shape: type[Body] | Body,
    check: Check[Body, T],
    parts: list[SpooledPart],
    size: int,
) -> tuple[T, StoredData]:
    async with (context.small_checks if size <= _SMALL_BYTES else context.large_checks).hold(owner):
        return await to_thread.run_sync(context.checks.run, shape, check, parts, size)


async def check_stored(
    context: Context, owner: str, check: Check[Body, T], body: Body, stored: StoredData
) -> tuple[T, StoredData]:
    """As `read_body`, for a body that has been read and data that is in the store."""
    parts = [SpooledPart("data", None, stored.chunks)]
    outcome, changed = await _run_check(context, owner, body, check, parts, stored.size)
    return outcome, changed if changed.size else stored


async def named_dataset(
    context: Context, owner: str, dataset_id: str, body: BaseModel, place: str
) -> StoredJob:
    """`place` points to the field of the body that names it."""
    try:
        return await find_job(context, dataset_id, owner, "dataset")
    except StoreError as error:
        raise (MissingDataset(body, place) if error.reason == "not-found" else error) from None


async def read_body(
    request: Request, context: Context, owner: str, shape: type[Body], check: Check[Body, T]
) -> tuple[T, StoredData]:
    """What `check` makes of the body's fields and its data, in a check process."""
    stream = _Stream(request, context.settings.max_body_bytes)
    is_form = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
    async with AsyncExitStack() as closing:
        parts = await (_form_parts(request, stream, closing) if is_form else _whole_body(stream, closing))
        source = None
        while True:
            try:
                return await _run_check(context, owner, shape, check, parts, stream.size)
            except NamesJob as named:
                source, inherited = await source_job(context, owner, named.args[0], "/from")
                parts.append(SpooledPart.of(None, None, io.BytesIO(to_json(inherited))))
            except NamesDataset as named:
                body, dataset_id = named.args
                break
    if dataset_id is not None:
        source = await named_dataset(context, owner, dataset_id, body, "/dataset")
    assert source is not None
    return await check_stored(context, owner, check, body, context.jobs.stored_data(source.state))


async def check_fields(
    context: Context, owner: str, body: Body, check: Check[Body, T]
) -> tuple[T, StoredData]:
    """As `read_body`, for fields that came in a query."""
    parts = [SpooledPart.of(None, None, io.BytesIO(body.model_dump_json().encode()))]
    return await _run_check(context, owner, type(body), check, parts, 0)
