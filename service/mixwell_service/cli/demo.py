"""`mixwell demo`."""

import contextlib
import tempfile
from pathlib import Path
from typing import Annotated

from mixwell_service.cli.options import ApiKey, option
from mixwell_service.cli.servers import load_settings


def demo(
    output: Annotated[Path, option("output", "For the reports.", "DIR", file_okay=False)] = Path(
        "mixwell-demo"
    ),
    url: Annotated[str | None, option("url", "A running service; by default one is started.", "URL")] = None,
    api_key: ApiKey = None,
) -> None:
    """Run two studies over HTTP, and save their reports."""
    from mixwell_service.cli.exits import Exit, report_errors, stop
    from mixwell_service.client import Client
    from mixwell_service.demo import NoResult, run_studies
    from mixwell_service.launcher import local_service

    with report_errors(), contextlib.ExitStack() as stack:
        output.mkdir(parents=True, exist_ok=True)
        if url is None:
            # Its own store, whatever the environment names, so that a real one is never touched.
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="mixwell-"))
            settings = load_settings(data_dir=folder, api_keys=[], owner_keys=[], log_level="error")
            url = stack.enter_context(
                local_service(settings.model_copy(update={"redis_url": None, "blob_url": None}))
            )
        client = stack.enter_context(Client(url, api_key))
        client.ping()
        try:
            run_studies(client, output)
        except NoResult as error:
            stop(Exit.FAILED, str(error))
