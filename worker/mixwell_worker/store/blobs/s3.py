"""Blobs in an S3 bucket, through obstore."""

import contextlib
import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from obstore import exceptions
from obstore.store import S3Store

from mixwell_worker.store.blobs.base import (
    BlobError,
    BlobMissing,
    BlobStore,
    BlobStoreDenied,
    Range,
    in_chunks,
)

_PART_BYTES = 2**23
_PARALLEL_READS = 16
_STALL_SECONDS = 1  # A call that takes longer has hung.


class S3Blobs(BlobStore):
    """Credentials, region and endpoint come from the usual `AWS_*` variables."""

    def __init__(self, url: str) -> None:
        with self._translated():
            self._store = S3Store.from_url(
                url,
                # Plain HTTP is used only if the operator's endpoint says so.
                client_options={
                    "allow_http": True,
                    "connect_timeout": "2s",
                    "read_timeout": "15s",
                    "timeout": "10m",
                },
                # Briefly, since callers wait or answer 503 themselves.
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=3)},
            )

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        except (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError):
            raise BlobStoreDenied(
                "S3 denied access. Check the AWS_* variables and the bucket's policy."
            ) from None
        except (exceptions.BaseError, FileNotFoundError) as error:
            if "NoSuchBucket" in str(error):
                raise BlobStoreDenied("The bucket of blob_url does not exist.") from None
            if isinstance(error, FileNotFoundError | exceptions.NotFoundError):
                raise BlobMissing from None
            raise BlobError("S3 cannot be reached, or answered with an error.") from None
        finally:
            if (seconds := time.monotonic() - began) > _STALL_SECONDS:
                self.stalled_seconds += seconds

    def put(self, name: str, parts: Iterable[bytes]) -> None:
        chunks = in_chunks(parts, _PART_BYTES)
        first = next(chunks, b"")
        is_large = len(first) == _PART_BYTES
        content = itertools.chain([first], chunks) if is_large else first
        with self._translated():
            self._store.put(name, content, use_multipart=is_large, chunk_size=_PART_BYTES, max_concurrency=4)

    def _read(self, ranges: Sequence[Range]) -> list[bytes]:
        def read(wanted: Range) -> bytes:
            return bytes(self._store.get_range(wanted.blob, start=wanted.start, length=wanted.size))

        with self._translated(), ThreadPoolExecutor(_PARALLEL_READS) as threads:
            return list((threads.map if len(ranges) > 1 else map)(read, ranges))

    def delete(self, names: Sequence[str]) -> None:
        with self._translated():
            self._store.delete(list(names))

    def names(self) -> Iterator[str]:
        with self._translated():
            yield from (entry["path"] for page in self._store.list() for entry in page)
