"""A check that takes as long as its test wants. Check processes import this, so it imports little."""

import fcntl
import os
import secrets
from pathlib import Path

from mixwell_service.checks.requests import model_check


def held_check(request, *more):
    folder = Path(request.metadata["folder"])
    (folder / f"began-{secrets.token_hex()}").touch()
    with (folder / "gate").open() as gate:
        fcntl.flock(gate, fcntl.LOCK_SH)  # This wait takes none of the CPU time that is limited.
    if request.metadata["endless"]:
        (folder / f"spinning-{os.getpid()}").touch()
        while True:
            pass
    return model_check(request, *more)
