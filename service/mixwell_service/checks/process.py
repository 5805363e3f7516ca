"""What a check process runs. It receives a request and its parts, and sends the outcome and the data."""

import contextlib
import hashlib
import io
import logging
import signal
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from mixwell import data as tables
from mixwell.errors import MixwellError
from mixwell_service.checks.parsing import Body, NamesDataset, NamesJob, Part, parse
from mixwell_service.settings import Settings
from mixwell_worker.logs import configure_logging
from mixwell_worker.processes import name_process

T = TypeVar("T")
Check = Callable[[Body, tables.Data, Settings], tuple[T, tables.Data | bytes | None]]
"""It is sent by name, so it must be a module's own function, or a `partial` of one."""

CHUNK_BYTES = 2**18

log = logging.getLogger(__name__)


def send_chunks(pipe: Connection, chunks: Iterable[bytes | memoryview]) -> None:
    for chunk in chunks:
        pipe.send_bytes(chunk)
    pipe.send_bytes(b"")


def received_chunks(pipe: Connection) -> Iterator[bytes]:
    return iter(pipe.recv_bytes, b"")


def _receive_content(pipe: Connection) -> bytes:
    content = io.BytesIO()
    content.writelines(received_chunks(pipe))
    return content.getvalue()


def _answer(pipe: Connection, settings: Settings) -> None:
    shape, check, names = pipe.recv()
    parts = [Part(name, filename, _receive_content(pipe)) for name, filename in names]
    outcome: Any
    encoded = b""
    try:
        is_stored = not isinstance(shape, type)
        if is_stored:
            body, data = shape, tables.decode(parts[0].content, as_written=False)
        else:
            body, data = parse(shape, parts, settings)
        del parts
        outcome, kept = check(body, data, settings)
        if kept is not None and not (is_stored and kept is data):
            encoded = kept if isinstance(kept, bytes) else tables.encode(kept)
    except (MixwellError, MemoryError, NamesDataset, NamesJob) as error:
        outcome = error
    except Exception:
        log.exception("check failed")
        outcome = RuntimeError("check failed")
    pipe.send((outcome, hashlib.sha256(encoded).hexdigest()))
    view = memoryview(encoded)
    send_chunks(pipe, (view[start : start + CHUNK_BYTES] for start in range(0, len(view), CHUNK_BYTES)))


def serve_checks(pipe: Connection, settings: Settings) -> None:
    """Until the API closes the pipe, or dies."""
    name_process("check")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C the API finishes its requests first.
    configure_logging(settings.log_level)
    with contextlib.suppress(EOFError, ConnectionError):
        pipe.send("ready")
        while True:
            _answer(pipe, settings)
