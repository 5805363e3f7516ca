"""A real S3 server on loopback, for benchmarks and tests: SeaweedFS, which conda-forge has."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import httpx
from obstore.exceptions import BaseError
from obstore.store import S3Store

from benchmarks.stack import eventually

_KEY, _SECRET, _BUCKET = "test-key", "test-secret", "mixwell"
_PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


class S3Server:
    blob_url = f"s3://{_BUCKET}/blobs"

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with contextlib.ExitStack() as probes:
            sockets = [probes.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in _PORTS]
            self._ports = {name: probe.getsockname()[1] for name, probe in zip(_PORTS, sockets, strict=True)}
        # With these given, the client never asks an instance's metadata service for credentials.
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
            "AWS_REGION": "us-east-1",
            "NO_PROXY": "127.0.0.1",
        }
        identity = {"name": "test", "credentials": [{"accessKey": _KEY, "secretKey": _SECRET}]}
        actions = ["Admin", "Read", "List", "Write"]
        (folder / "s3.json").write_text(json.dumps({"identities": [identity | {"actions": actions}]}))

    def start(self) -> None:
        options = self._ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": self._folder,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1000,
            "volume.max": 100,
            "s3": "true",
            "s3.config": self._folder / "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": self._folder / "s3.sock",
            "filer.localSocket": self._folder / "filer.sock",
        }
        command = ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]
        with (self._folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
        eventually(self._takes_writes)

    def _takes_writes(self) -> bool:
        assert self.process.poll() is None, (self._folder / "log").read_text()[-2000:]
        with contextlib.suppress(httpx.TransportError, BaseError, FileNotFoundError):
            # A bucket is a folder of the filer's.
            httpx.post(
                f"http://127.0.0.1:{self._ports['filer.port']}/buckets/{_BUCKET}/",
                trust_env=False,
                verify=False,
            )
            store = S3Store(
                _BUCKET,
                endpoint=self.environment["AWS_ENDPOINT_URL"],
                access_key_id=_KEY,
                secret_access_key=_SECRET,
                client_options={"allow_http": True},
                retry_config={"max_retries": 0},
            )
            store.put("probe", b"probe")
            return True
        return False

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


@contextlib.contextmanager
def running_s3() -> Iterator[S3Server]:
    """Within the block, this process and those that it starts have the server's `AWS_*` variables."""
    with tempfile.TemporaryDirectory() as folder:
        server = S3Server(Path(folder))
        others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        with mock.patch.dict(os.environ, others | server.environment, clear=True):
            try:
                server.start()
                yield server
            finally:
                server.kill()
