"""The `mixwell` command. Each command imports what it needs when it runs, so that all start at once."""

import gc
import sys

import typer

from mixwell_service.cli import admin, demo, servers, submit

app = typer.Typer(
    help="Bayesian inference as a REST service.",
    no_args_is_help=True,
    add_completion=False,
    # Plain help and errors: rich would read users' text as markup, and its tracebacks could show keys.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    servers.serve,
    servers.api,
    servers.worker,
    submit.submit,
    submit.get,
    demo.demo,
    admin.backup,
    admin.restore,
):
    app.command()(command)
app.add_typer(admin.jobs, name="jobs")


def main() -> None:
    # httpx loads its own command, with click, rich and pygments, unless that import fails.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    try:
        app(prog_name="mixwell")
    finally:
        gc.freeze()  # Python's last collection would take a fifth of a short command's time.
