"""Where draws, data and outputs lie: a folder, an S3 bucket, or Redis itself."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

from mixwell_worker.store.blobs.base import BlobStore
from mixwell_worker.store.blobs.folder import FolderBlobs


def blob_store_at(url: str, store_id: str) -> BlobStore:
    """Each store has a prefix of its own, so that an empty Redis never takes another's blobs for orphans."""
    if url.startswith("file:"):
        return FolderBlobs(Path(unquote(urlsplit(url).path), store_id))
    from mixwell_worker.store.blobs.s3 import S3Blobs

    return S3Blobs(f"{url.rstrip('/')}/{store_id}")
