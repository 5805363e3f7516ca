"""Every setting of the service. Each field is also a `MIXWELL_*` environment variable."""

import hashlib
import ipaddress
import re
from pathlib import Path
from typing import Annotated

import platformdirs
from pydantic import AfterValidator, Field, PositiveInt

from mixwell_worker.settings import CommaSeparated, WorkerSettings, half_of_memory


def _owner_and_key(entry: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,64}:.+", entry, re.ASCII):
        raise ValueError("write OWNER:KEY, where OWNER is letters, digits, `_`, `.` or `-`")
    return entry


class Settings(WorkerSettings):
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("mixwell"))
    api_keys: CommaSeparated[str] = Field([], repr=False)
    owner_keys: CommaSeparated[Annotated[str, AfterValidator(_owner_and_key)]] = Field([], repr=False)
    allowed_hosts: CommaSeparated[str] = []
    webhooks: bool = True
    max_body_bytes: PositiveInt = 2**30
    max_json_values: PositiveInt = 30_000_000
    max_batch_groups: PositiveInt = 100_000
    max_check_seconds: PositiveInt = 30
    max_check_bytes: PositiveInt = Field(default_factory=half_of_memory)
    max_downloads: PositiveInt = 16
    max_stall_seconds: PositiveInt = 60
    max_key_share: float = Field(0.5, gt=0, le=1)
    max_metadata_bytes: PositiveInt = 2**16
    max_time_limit_seconds: PositiveInt = 7 * 24 * 3600
    max_wait_seconds: PositiveInt = 3600

    def owners_by_key(self) -> dict[str, str]:
        """The name under which each key's jobs are stored. By default it is a digest, so no key is stored."""
        named = {key: owner for owner, _, key in (entry.partition(":") for entry in self.owner_keys)}
        return {key: hashlib.sha256(key.encode()).hexdigest()[:32] for key in self.api_keys} | named


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
