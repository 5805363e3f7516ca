"""How a command ends: its exit status, and what it says when something went wrong."""

import contextlib
from collections.abc import Iterator
from enum import IntEnum
from typing import NoReturn

import httpx
import typer
from pydantic import ValidationError

from mixwell_service.cli.display import print_json, problem_lines
from mixwell_service.client import ServiceError, Unreachable
from mixwell_service.terminal import say


class Exit(IntEnum):
    SUCCEEDED = 0
    FAILED = 1
    REFUSED = 2  # Also what a mistyped option gives.
    UNCONVERGED = 3
    UNAVAILABLE = 4
    NOT_ENDED = 5
    INTERRUPTED = 130


def stop(status: Exit, *lines: str) -> NoReturn:
    if lines:
        say(*lines, stderr=True)
    raise typer.Exit(status)


@contextlib.contextmanager
def report_errors(as_json: bool = False) -> Iterator[None]:
    """Turns what a client raises into a message and an exit status."""
    try:
        yield
    except ServiceError as error:
        problem = error.problem
        if as_json:
            print_json(problem)
        if problem.status == 401:
            stop(
                Exit.REFUSED, "The service needs one of its keys. Give it with --api-key or MIXWELL_API_KEY."
            )
        is_unavailable = problem.status >= 500 or problem.status == 429 or problem.type == "about:blank"
        stop(Exit.UNAVAILABLE if is_unavailable else Exit.REFUSED, *problem_lines(problem))
    except Unreachable as error:
        stop(Exit.UNAVAILABLE, str(error), "Start the service with `mixwell serve`, or name it with --url.")
    except ValidationError:
        stop(Exit.UNAVAILABLE, "The answer is not one that this release of Mixwell gives. Check --url.")
    except BrokenPipeError:
        raise  # As under `| head`. typer ends quietly.
    except (OSError, ValueError, httpx.InvalidURL) as error:
        stop(Exit.REFUSED, str(error))
