"""What a worker and the store need to know. Each field is also a `MIXWELL_*` environment variable."""

import re
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, IPvAnyNetwork, NonNegativeInt, PositiveInt
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from mixwell.schema.limits import Limits
from mixwell_worker.machine import usable_cores, usable_memory

T = TypeVar("T")


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


CommaSeparated = Annotated[list[T], NoDecode, BeforeValidator(_split)]


def half_of_memory() -> int:
    return usable_memory() // 2


def _blob_url(url: str) -> str:
    parts = urlsplit(url)
    is_folder = parts.scheme == "file" and not parts.netloc and parts.path.startswith("/")
    is_bucket = parts.scheme == "s3" and parts.netloc and "@" not in parts.netloc
    if not (is_folder or is_bucket) or parts.query or parts.fragment:
        raise ValueError(
            "write file:///FOLDER or s3://BUCKET/PREFIX; S3's other settings are AWS_* variables"
        )
    return parts.geturl() if is_bucket else f"file://{parts.path}"


def _redis_url(url: str) -> str:
    from redis.connection import parse_url

    parts = urlsplit(url)
    # redis-py would take a mistyped database for number 0.
    has_bad_database = parts.scheme != "unix" and not re.fullmatch(r"/?[0-9]*/?", parts.path)
    try:
        if has_bad_database:
            raise ValueError
        parse_url(url)
    except ValueError:
        raise ValueError("the Redis URL must look like redis://:PASSWORD@HOST:6379/0") from None
    return url


class WorkerSettings(BaseSettings, Limits):
    # Inputs are hidden from errors because they may be keys or passwords.
    model_config = SettingsConfigDict(env_prefix="MIXWELL_", env_ignore_empty=True, hide_input_in_errors=True)

    redis_url: Annotated[str, AfterValidator(_redis_url)] | None = Field(None, repr=False)
    blob_url: Annotated[str, AfterValidator(_blob_url)] | None = None
    workers: PositiveInt = Field(default_factory=usable_cores)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    lease_seconds: float = Field(10, ge=1)
    redis_timeout_seconds: float = Field(3, gt=1)
    max_spare_processes: NonNegativeInt = 8
    max_process_bytes: PositiveInt = Field(default_factory=half_of_memory)
    max_store_bytes: PositiveInt | None = None
    max_redis_bytes: PositiveInt = Field(default_factory=half_of_memory)
    max_draw_values: PositiveInt = 2_000_000_000  # More than in process, since here they are not in memory.
    max_queued_jobs: PositiveInt = 10_000
    max_output_seconds: PositiveInt = 1800
    max_output_bytes: PositiveInt = 2**29
    webhook_networks: CommaSeparated[IPvAnyNetwork] = []
