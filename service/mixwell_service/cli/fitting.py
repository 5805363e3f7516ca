"""One job from the command line: submit it, follow it, show it and save it."""

from pathlib import Path
from typing import Any, NoReturn

from mixwell_service.cli.display import print_json, print_result, problem_lines
from mixwell_service.cli.exits import Exit, report_errors, stop
from mixwell_service.client import Client
from mixwell_service.client.outputs import draws_format
from mixwell_service.terminal import follow, say


def fit_and_show(
    url: str | None,
    api_key: str | None,
    request: dict[str, Any],
    *,
    as_json: bool,
    draws_file: Path | None,
    report_file: Path | None,
) -> NoReturn:
    with report_errors(), Client(url, api_key) as client:
        if draws_file:
            draws_format(draws_file)  # A wrong suffix is refused before sampling.
        client.ping()
        with report_errors(as_json):
            job = client.submit(**request)
        try:
            say(f"Job {job.id}", stderr=True)
            job = follow(client, job)
        except KeyboardInterrupt:
            stop(Exit.INTERRUPTED, f"Job {job.id}: {client.cancel(job).status}.")
        try:
            # Files first, since a reader such as `head` ends this process by closing its output.
            if job.result and draws_file:
                say(f"Saved {client.save_draws(job, draws_file)}", stderr=True)
            if job.result and report_file:
                say(f"Saved {client.save_report(job, report_file)}", stderr=True)
        finally:
            if as_json:
                print_json(job)
            elif job.result:
                print_result(job.result)
    if job.error:
        stop(Exit.FAILED, *problem_lines(job.error))
    stop(Exit.SUCCEEDED if job.status == "succeeded" else Exit.UNCONVERGED)
