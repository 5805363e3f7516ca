"""Reading a request's body, JSON or multipart, within the limits and away from the event loop.

A body is spooled to disk as it arrives and loaded only when a thread is free to check it, so that many large
uploads at once do not fill the memory.
"""

import codecs
import zlib
from collections.abc import AsyncGenerator, Callable
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO, TypeVar, cast

from anyio import to_thread
from fastapi import Request
from jiter import from_json
from pydantic import BaseModel, ValidationError
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from mixwell import data as tables
from mixwell.errors import InputError, Problem, pointer
from mixwell_service.api.context import Context
from mixwell_service.api.problems import ApiError, invalid_body
from mixwell_service.settings import Settings

Body = TypeVar("Body", bound=BaseModel)
T = TypeVar("T")

BODY_ERRORS = ("malformed-body", "too-large", "limit-exceeded", "unsupported-encoding")
_SMALL_BYTES = 2**20
_FIELD_BYTES = 2**24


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


def _part_error(part: str, detail: str) -> InputError:
    return InputError(Problem(detail=detail, pointer=pointer(part) if part in ("model", "data") else ""))


def _parse_json(content: bytes, what: str, limits: Settings) -> Any:
    # Two bytes of JSON can become a hundred in memory, so values are counted first, from above.
    if len(content) > limits.max_json_values:
        values = sum(content.count(mark) for mark in (b",", b"[", b"{"))
        limits.enforce(
            "max_json_values", values, "The number of JSON values (CSV and Parquet have no such limit)"
        )
    try:
        # Python writes missing values as NaN. Letting it through gives an error that names the row.
        return from_json(content.removeprefix(codecs.BOM_UTF8), allow_inf_nan=True, catch_duplicate_keys=True)
    except ValueError as error:
        raise _part_error("", f"{what} is not valid JSON: {error}.") from None


def _content(part: UploadFile | str) -> bytes:
    return part.encode() if isinstance(part, str) else part.file.read()


def _model_from(part: UploadFile | str) -> Any:
    try:
        text = _content(part).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise _part_error("model", "The model file is not UTF-8 text. Save it as UTF-8.") from None
    is_stan = isinstance(part, UploadFile) and (part.filename or "").lower().endswith(".stan")
    return {"stan": text} if is_stan else text


def _validate(shape: type[Body], fields: Any) -> Body:
    try:
        return shape.model_validate(fields)
    except ValidationError as error:
        raise invalid_body(error) from None


def _from_json(shape: type[Body], fields: Any, limits: Settings) -> tuple[Body, tables.Data]:
    body = _validate(shape, fields)
    return body.model_copy(update={"data": None}), tables.from_python(getattr(body, "data", None), limits)


def _from_form(shape: type[Body], form: FormData, limits: Settings) -> tuple[Body, tables.Data]:
    known = ["spec", *(name for name in ("model", "data") if name in shape.model_fields)]
    for name in form:
        if name not in known or len(form.getlist(name)) > 1:
            raise _part_error(
                name, f"The part `{name[:100]}` is unknown or repeated. Send one each of: {', '.join(known)}."
            )
    fields = _parse_json(_content(form["spec"]), "The `spec` part", limits) if "spec" in form else {}
    if not isinstance(fields, dict):
        raise _part_error("spec", "The `spec` part must be a JSON object.")
    for name in form.keys() & fields.keys() - {"spec"}:
        raise _part_error(name, f"`{name}` is both a part and a field of `spec`. Give it once.")
    if "model" in form:
        fields["model"] = _model_from(form["model"])
    if "data" not in form:
        return _from_json(shape, fields, limits)
    body, table = _validate(shape, fields | {"data": None}), form["data"]
    return body, tables.read_table(_content(table), getattr(table, "filename", None), limits)


async def read_body(
    request: Request, context: Context, shape: type[Body], use: Callable[[Body, tables.Data], T]
) -> T:
    """Call `use`, in a thread, with the body's fields and its data."""
    stream = _Stream(request, context.settings.max_body_bytes)

    async def in_thread(parse: Callable[[], tuple[Body, tables.Data]]) -> T:
        limiter = context.small_checks if stream.size <= _SMALL_BYTES else context.large_checks
        return await to_thread.run_sync(lambda: use(*parse()), limiter=limiter)

    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        parser = MultiPartParser(
            request.headers, stream.chunks(), max_files=8, max_fields=8, max_part_size=_FIELD_BYTES
        )
        try:
            form = await parser.parse()
        except (MultiPartException, ValueError) as error:
            cause = error.message if isinstance(error, MultiPartException) else "Its parts are malformed."
            raise ApiError("malformed-body", f"The multipart body could not be read. {cause}") from None
        try:
            return await in_thread(lambda: _from_form(shape, form, context.settings))
        finally:
            await form.close()
    with SpooledTemporaryFile(_SMALL_BYTES) as file:
        spool = UploadFile(cast(BinaryIO, file))
        async for chunk in stream.chunks():
            await spool.write(chunk)
        file.seek(0)
        return await in_thread(
            lambda: _from_json(
                shape, _parse_json(file.read(), "The body", context.settings), context.settings
            )
        )
