"""A job's result, or what was wrong with it, as text."""

import json
from collections.abc import Sequence

from pydantic import BaseModel

from mixwell.schema.batches import GroupSummaryRow
from mixwell.schema.ordering import in_reading_order
from mixwell.schema.result import Result, SummaryRow
from mixwell_service.batch_schemas import Batch
from mixwell_service.schemas import ProblemDocument
from mixwell_service.terminal import SPREAD_HEADERS, figure, say, spread, table

_SUMMARY_HEADERS = (*SPREAD_HEADERS, "ESS bulk", "ESS tail", "R-hat")


def print_json(body: BaseModel) -> None:
    # Escaping all but ASCII keeps control characters from the terminal, and changes no value.
    print(json.dumps(body.model_dump(mode="json"), indent=2))


def problem_lines(problem: ProblemDocument) -> list[str]:
    lines = []
    for error in problem.errors:
        place = f"Line {error.line}" + (f", column {error.column}" if isinstance(error.column, int) else "")
        lines += (f"{place}: {error.detail}" if error.line else error.detail).split("\n")
    return lines or [problem.detail]


def _summary_cells(row: SummaryRow) -> list[str]:
    checks = [figure(row.ess_bulk, ".0f"), figure(row.ess_tail, ".0f"), figure(row.r_hat, ".3f")]
    return [row.name, *spread(row), *checks]


def print_result(result: Result) -> None:
    """The verdict comes last, where a long table cannot push it off the screen."""
    summary = in_reading_order(result.summary, result.model_text)
    say(
        *table(["", *_SUMMARY_HEADERS], map(_summary_cells, summary)),
        "",
    )
    if result.bagging:
        bagged = in_reading_order(result.bagging.summary, result.model_text)
        rows = ([row.name, *spread(row), figure(row.mismatch, ".2f")] for row in bagged)
        say(f"Pooled over {result.bagging.bags} bags:", *table(["", *SPREAD_HEADERS, "mismatch"], rows), "")
    for line in (result.output or "").splitlines():
        say(f"Printed: {line}")
    for warning in result.diagnostics.warnings:
        say(f"Warning: {warning.message}", colour="yellow")
    run = f"{result.chains} × {result.draws:,} draws by {result.method}, seed {result.seed}."
    if result.diagnostics.converged:
        say(f"Converged: {run}", colour="green")
    else:
        say(f"NOT converged, so do not rely on these figures: {run}", colour="red")


def print_batch(batch: Batch, rows: Sequence[GroupSummaryRow]) -> None:
    def cells(row: GroupSummaryRow) -> list[str]:
        figures = _summary_cells(SummaryRow(**dict(row) | {"name": row.name or "-"}))
        return [str(row.group), row.status, *figures]

    if rows:
        say(*table([batch.by, "status", "", *_SUMMARY_HEADERS], map(cells, rows)), "")
    counts = ", ".join(f"{count:,} {status}" for status, count in batch.counts if count)
    if batch.status == "succeeded":
        say(f"Groups: {counts}.", colour="green")
    else:
        say(f"Groups: {counts}. Rely only on those that succeeded.", colour="red")
