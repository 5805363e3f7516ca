"""What a worker and the store need to know. Each field is also a `MIXWELL_*` environment variable."""

import os
from typing import Annotated, Any, Literal, TypeVar

import psutil
from pydantic import BeforeValidator, Field, IPvAnyNetwork, NonNegativeInt, PositiveInt
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from mixwell.schema.limits import Limits

T = TypeVar("T")


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


CommaSeparated = Annotated[list[T], NoDecode, BeforeValidator(_split)]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _half_of_memory() -> int:
    return int(psutil.virtual_memory().total) // 2


class WorkerSettings(BaseSettings, Limits):
    # Inputs are hidden from errors because they may be keys or passwords.
    model_config = SettingsConfigDict(env_prefix="MIXWELL_", env_ignore_empty=True, hide_input_in_errors=True)

    redis_url: str | None = Field(None, repr=False)
    workers: PositiveInt = Field(default_factory=_cores)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    lease_seconds: float = Field(10, ge=1)
    max_spare_processes: NonNegativeInt = 8
    max_process_bytes: PositiveInt = Field(default_factory=_half_of_memory)
    max_store_bytes: PositiveInt = Field(default_factory=_half_of_memory)
    max_queued_jobs: PositiveInt = 10_000
    max_output_seconds: PositiveInt = 1800
    max_output_bytes: PositiveInt = 2**29
    webhook_networks: CommaSeparated[IPvAnyNetwork] = []
