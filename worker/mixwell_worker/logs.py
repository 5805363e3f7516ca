"""Logs as JSON lines on stderr. An exception's text may quote user data, so only its type and place show."""

import logging
import os
import traceback
from datetime import UTC, datetime

import orjson

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message", "data"}


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        is_ours = record.name.startswith("mixwell")
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            # Libraries fill their templates with URLs, arguments and tracebacks.
            "message": record.getMessage() if is_ours else str(record.msg).strip().partition("\n")[0],
        }
        if is_ours:
            entry |= {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info and (error := record.exc_info[1]):
            entry["error"] = type(error).__name__
            for frame, line in traceback.walk_tb(error.__traceback__):
                entry["raised_at"] = f"{frame.f_globals.get('__name__')}:{line}"
                if str(frame.f_globals.get("__name__")).startswith("mixwell"):
                    entry["called_at"] = entry["raised_at"]
        return orjson.dumps(entry, default=str).decode()


def configure_logging(level: str) -> None:
    # A copy of stderr, which stays open when `silence_native_output` closes the original.
    handler = logging.StreamHandler(os.fdopen(os.dup(2), "w"))
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("mixwell_service", "mixwell_worker"):
        logging.getLogger(package).setLevel(level.upper())


def silence_native_output() -> None:
    """Users' Stan programs write straight to the process's descriptors."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(null, descriptor)
    os.close(null)
