"""Every setting of the service. Each field is also a `MIXWELL_*` environment variable."""

import ipaddress
from pathlib import Path

import platformdirs
from pydantic import Field, PositiveInt

from mixwell_worker.settings import CommaSeparated, WorkerSettings


class Settings(WorkerSettings):
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("mixwell"))
    api_keys: CommaSeparated[str] = Field([], repr=False)
    allowed_hosts: CommaSeparated[str] = []
    webhooks: bool = True
    max_body_bytes: PositiveInt = 2**30
    max_json_values: PositiveInt = 30_000_000
    max_metadata_bytes: PositiveInt = 2**16
    max_time_limit_seconds: PositiveInt = 7 * 24 * 3600
    max_wait_seconds: PositiveInt = 3600


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
