"""A job's result, or what was wrong with it, as text."""

import json

from pydantic import BaseModel

from mixwell.result import Result
from mixwell_service.schemas import ProblemDocument
from mixwell_service.terminal import SPREAD_HEADERS, figure, print_table, say, spread


def print_json(body: BaseModel) -> None:
    # Escaping all but ASCII keeps control characters from the terminal, and changes no value.
    print(json.dumps(body.model_dump(mode="json"), indent=2))


def problem_lines(problem: ProblemDocument) -> list[str]:
    lines = []
    for error in problem.errors:
        place = f"Line {error.line}" + (f", column {error.column}" if isinstance(error.column, int) else "")
        lines += (f"{place}: {error.detail}" if error.line else error.detail).split("\n")
    return lines or [problem.detail]


def print_result(result: Result) -> None:
    """The verdict comes last, where a long table cannot push it off the screen."""
    print_table(
        ["", *SPREAD_HEADERS, "ESS bulk", "ESS tail", "R-hat"],
        (
            [
                row.name,
                *spread(row),
                figure(row.ess_bulk, ".0f"),
                figure(row.ess_tail, ".0f"),
                figure(row.r_hat, ".3f"),
            ]
            for row in result.summary
        ),
    )
    say()
    if result.bagging:
        say(f"Pooled over {result.bagging.bags} bags:")
        print_table(
            ["", *SPREAD_HEADERS, "mismatch"],
            ([row.name, *spread(row), figure(row.mismatch, ".2f")] for row in result.bagging.summary),
        )
        say()
    for line in (result.output or "").splitlines():
        say(f"Printed: {line}")
    for warning in result.diagnostics.warnings:
        say(f"Warning: {warning.message}", "yellow")
    run = f"{result.chains} × {result.draws:,} draws by {result.method}, seed {result.seed}."
    if result.diagnostics.converged:
        say(f"Converged: {run}", "green")
    else:
        say(f"NOT converged, so do not rely on these figures: {run}", "bold red")
