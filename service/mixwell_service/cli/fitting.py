"""A job or a batch from the command line: submit or fetch it, follow it, show it and save it.

Ctrl-C can leave httpx's pool locked. So a client is not used after that, and is closed only by the exit.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from mixwell_service.batch_schemas import Batch
from mixwell_service.cli.display import print_batch, print_json, print_result, problem_lines
from mixwell_service.cli.exits import Exit, report_errors, stop
from mixwell_service.client import Client, ServiceError
from mixwell_service.client.outputs import draws_format
from mixwell_service.schemas import Job
from mixwell_service.terminal import follow, say

_SUMMARY_SUFFIXES = (".csv", ".json", ".parquet")


@dataclass(frozen=True)
class Wanted:
    """What the command is to do once it has its job or batch."""

    waits: bool
    as_json: bool
    draws_file: Path | None
    report_file: Path | None
    summary_file: Path | None

    def check(self, *, is_batch: bool) -> None:
        """Before sampling, so that no run ends with nothing to write."""
        if is_batch and (self.draws_file or self.report_file):
            raise ValueError(
                "A batch has no draws or report of its own. `mixwell get` saves a group's, by its job."
            )
        if self.summary_file and not is_batch:
            raise ValueError("--save-summary is for a batch. A job's summary is in what --json prints.")
        if self.summary_file and self.summary_file.suffix.lower() not in _SUMMARY_SUFFIXES:
            raise ValueError(f"A summary's file must end in one of {', '.join(_SUMMARY_SUFFIXES)}.")
        if self.draws_file:
            draws_format(self.draws_file)


def submit_and_show(
    url: str | None, api_key: str | None, request: dict[str, Any], wanted: Wanted
) -> NoReturn:
    with report_errors():
        client = Client(url, api_key)
        wanted.check(is_batch="by" in request)
        client.ping()
        with report_errors(wanted.as_json):
            work = client.submit_batch(**request) if "by" in request else client.submit(**request)
        if not wanted.waits:
            print_json(work) if wanted.as_json else say(work.id)
            stop(Exit.SUCCEEDED)
        name = f"{type(work).__name__} {work.id}"
        try:
            say(name, stderr=True)
            work = _ended(client, work)
        except KeyboardInterrupt:
            client = Client(url, api_key)
            cancelled = client.cancel_batch(work) if isinstance(work, Batch) else client.cancel(work)
            stop(Exit.INTERRUPTED, f"{name}: {cancelled.status}.")
        _show(client, work, wanted)


def fetch_and_show(url: str | None, api_key: str | None, work_id: str, wanted: Wanted) -> NoReturn:
    with report_errors():
        client = Client(url, api_key)
        client.ping()
        with report_errors(wanted.as_json):
            work = _job_or_batch(client, work_id)
        wanted.check(is_batch=isinstance(work, Batch))
        try:
            work = _ended(client, work) if wanted.waits and not work.ended else work
        except KeyboardInterrupt:
            stop(Exit.INTERRUPTED, f"{type(work).__name__} {work.id} goes on.")
        if work.ended:
            _show(client, work, wanted)
        print_json(work) if wanted.as_json else say(f"{work.status}, {work.progress.fraction:.0%} done")
    stop(Exit.NOT_ENDED)


def _job_or_batch(client: Client, work_id: str) -> Job | Batch:
    try:
        return client.get(work_id)
    except ServiceError as error:
        if error.problem.type != "urn:mixwell:not-found":
            raise
    return client.get_batch(work_id)


def _ended(client: Client, work: Job | Batch) -> Job | Batch:
    return follow(client.wait_batch, work) if isinstance(work, Batch) else follow(client.wait, work)


def _show(client: Client, work: Job | Batch, wanted: Wanted) -> NoReturn:
    try:
        # Files first, since a reader such as `head` ends this process by closing its output.
        if isinstance(work, Batch) and wanted.summary_file:
            say(f"Saved {client.save_batch_summary(work, wanted.summary_file)}", stderr=True)
        if isinstance(work, Job) and work.result and wanted.draws_file:
            say(f"Saved {client.save_draws(work, wanted.draws_file)}", stderr=True)
        if isinstance(work, Job) and work.result and wanted.report_file:
            say(f"Saved {client.save_report(work, wanted.report_file)}", stderr=True)
    finally:
        if wanted.as_json:
            print_json(work)
        elif isinstance(work, Batch):
            print_batch(work, [] if wanted.summary_file else client.batch_summary(work).rows)
        elif work.result:
            print_result(work.result)
    if work.error:
        stop(Exit.FAILED, *problem_lines(work.error))
    stop(Exit.SUCCEEDED if work.status == "succeeded" else Exit.UNCONVERGED)
