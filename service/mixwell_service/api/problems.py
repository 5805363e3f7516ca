"""Every error as an RFC 9457 problem document."""

import errno
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import compile_path

from mixwell.errors import LimitError, MixwellError, Problem
from mixwell.schema.validation import problem_of
from mixwell_service.checks.pool import ChecksBusy
from mixwell_service.schemas import ProblemDocument
from mixwell_worker.store.blobs.base import BlobMissing
from mixwell_worker.store.faults import STORE_FAULTS, FaultLog
from mixwell_worker.store.records import StoreError

MEDIA_TYPE = "application/problem+json"

# For each type: its status, and what to say where nothing more particular is known.
PROBLEM_TYPES = {
    "malformed-body": (400, "The body could not be read."),
    "unauthorized": (401, "Send an API key as `Authorization: Bearer KEY`."),
    "foreign-origin": (403, "Requests from other sites' pages are refused."),
    "foreign-host": (
        403,
        "The Host header names another server. To serve that name, add it to allowed_hosts.",
    ),
    "not-found": (
        404,
        "There is no such job, batch, data set or output. It may have been deleted, or have expired.",
    ),
    "not-acceptable": (406, "No format on offer matches the Accept header. Choose one with `format`."),
    "not-ended": (409, "The job has not ended. Poll it, or GET it with `Prefer: wait=60`."),
    "no-result": (409, "The job failed or was cancelled, so it has no result. Its `error` says why."),
    "not-extendable": (
        409,
        "Another release of Mixwell made this job, and only that can continue its chains. Repeat it with "
        "`from` and more draws.",
    ),
    "newer-format": (409, "A newer release of Mixwell wrote this. Upgrade to use it; nothing was changed."),
    "part-of-batch": (409, "The job is one of a batch's groups, and is deleted only with that batch."),
    "cancelled": (409, "The job was cancelled."),
    "too-large": (413, "The body is too large."),
    "limit-exceeded": (413, "The request is past a limit."),
    "unsupported-encoding": (415, "Send the body as it is, or with `Content-Encoding: gzip`."),
    "invalid-input": (422, "The request is not valid."),
    "idempotency-key-reused": (422, "This Idempotency-Key came with another request before. Use a new key."),
    "sampling-failed": (422, "The model could not be sampled."),
    "groups-failed": (422, "Some of the batch's groups failed. The others keep their results."),
    "time-limit": (
        422,
        "The time limit came before there was anything to keep. Raise time_limit_seconds (for a plot or "
        "other output, max_output_seconds), or look for a loop in the model that never ends.",
    ),
    "out-of-memory": (422, "The job needs more memory than max_process_bytes. Make its arrays smaller."),
    "crashed": (
        422,
        "The job's process died three times in the same step. Look for recursion that never ends, or "
        "arrays too large for max_process_bytes.",
    ),
    "queue-full": (429, "The queue is at its limit (max_queued_jobs). Try again shortly."),
    "too-many-downloads": (429, "Too many large downloads are under way (max_downloads). Try again shortly."),
    "internal": (500, "The service failed. Its log has the place."),
    "unavailable": (503, "Redis or the blob store cannot be used. Try again shortly."),
    "not-ready": (503, "No worker is ready yet."),
    "outcome-unknown": (
        504,
        "Redis went away while it stored the request, which may have been accepted. Repeat it with the same "
        "Idempotency-Key, or look in the list before you send it again.",
    ),
    "store-full": (507, "The store is at its limit (max_store_bytes). Delete old jobs, or keep fewer draws."),
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}, 503: {"Retry-After": "1"}}

_STORE_LIMITS = {
    "max_redis_bytes": "Redis is at its limit (max_redis_bytes). Delete old jobs.",
    "maxmemory": "Redis is near its `maxmemory`. Delete old jobs.",
    "max_key_share": "This key has used its share (max_key_share). Delete or cancel some of its jobs.",
    "disk": "The store's disk has no room for this. Delete old jobs, or keep fewer draws.",
}
_faults = FaultLog()


def describe(kind: str, problems: Sequence[Problem] = (), detail: str | None = None) -> ProblemDocument:
    status, usual = PROBLEM_TYPES[kind]
    return ProblemDocument(
        type=f"urn:mixwell:{kind}",
        title=kind.replace("-", " ").capitalize(),
        status=status,
        detail=detail or str(MixwellError(*problems[:3])) or usual,
        errors=list(problems) or ([Problem(detail=detail or usual)] if status == 422 else []),
    )


class ApiError(Exception):
    """Answers a request with a problem document."""

    def __init__(self, kind: str, detail: str | None = None, problems: Sequence[Problem] = ()) -> None:
        super().__init__(kind)
        self.document = describe(kind, problems, detail)


def _document_for(error: Exception) -> ProblemDocument:
    match error:
        case ApiError():
            return error.document
        case StoreError():
            return describe(error.reason, detail=_STORE_LIMITS.get(error.limit or ""))
        case MixwellError():
            return describe(
                "limit-exceeded" if isinstance(error, LimitError) else "invalid-input", error.problems
            )
        case RequestValidationError():
            details = [problem_of(each, each["loc"][1:]).detail for each in error.errors()]
            return describe("invalid-input", [Problem(detail=detail) for detail in details])
        case HTTPException():
            title = HTTPStatus(error.status_code).phrase
            kind = title.lower().replace(" ", "-")
            detail = f"{title}. /docs lists the paths and their methods."
            return ProblemDocument(
                type=f"urn:mixwell:{kind}", title=title, status=error.status_code, detail=detail
            )
        case ClientDisconnect():
            return describe("malformed-body")
        case ChecksBusy():
            return describe(
                "unavailable", detail="Other large requests are being checked. Try again shortly."
            )
        case OSError(errno=errno.ENOSPC):
            return describe("store-full", detail="The API's folder for temporary files is full.")
        case BlobMissing():
            _faults.report(error)
            return describe("internal", detail=str(error))
    if isinstance(error, STORE_FAULTS):
        fault = _faults.report(error)
        return describe("store-full" if fault.is_full else "unavailable", detail=fault.message)
    return describe("internal")


def respond(document: ProblemDocument, headers: Mapping[str, str] | None = None) -> Response:
    headers = {**_HEADERS.get(document.status, {}), **(headers or {})}
    return Response(document.model_dump_json(), document.status, headers, MEDIA_TYPE)


def handle_errors(app: FastAPI) -> None:
    async def answer(request: Request, error: Exception) -> Response:
        document, headers = _document_for(error), getattr(error, "headers", None)
        if document.status == HTTPStatus.METHOD_NOT_ALLOWED:
            # Starlette lists only the methods of the path's first route.
            for path, methods in app.openapi()["paths"].items():
                if compile_path(path)[0].match(request.url.path):
                    headers = {"Allow": ", ".join(sorted(methods)).upper()}
        return respond(document, headers)

    known = (ApiError, StoreError, MixwellError, RequestValidationError, HTTPException, ClientDisconnect)
    for kind in (*known, ChecksBusy, *STORE_FAULTS, Exception):
        app.add_exception_handler(kind, answer)


def problem_responses(*kinds: str) -> dict[int | str, dict[str, Any]]:
    """For the OpenAPI document: the errors that a route can give."""
    kinds += ("outcome-unknown",) if "queue-full" in kinds else ()  # Of every route that queues work.
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDocument"}}}
    return {
        status: {
            "description": "\n".join(
                f"- `{kind}`: {PROBLEM_TYPES[kind][1]}" for kind in kinds if PROBLEM_TYPES[kind][0] == status
            ),
            "content": content,
        }
        for status in sorted({PROBLEM_TYPES[kind][0] for kind in kinds})
    }
