"""Which code this is, so that a checkpoint is resumed only by the code that wrote it."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

import mixwell

VERSION = version("mixwell")


@cache
def release_fingerprint() -> str:
    """A digest of the core's source. A version number would miss the changes between two releases."""
    root = Path(mixwell.__file__).parent
    sources = sorted(path for path in root.rglob("*") if path.suffix in (".py", ".lark"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
