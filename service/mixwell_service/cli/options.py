"""Options, each of which is also an environment variable."""

import os
from typing import Annotated, Any

import typer


def variable(name: str) -> str:
    return "MIXWELL_" + name.upper().replace("-", "_")


def option(name: str, description: str, metavar: str | None = None, **more: Any) -> Any:
    return typer.Option(f"--{name}", envvar=variable(name), help=description, metavar=metavar, **more)


def repeated_option(name: str, description: str, metavar: str) -> Any:
    """Its variable separates values by `;`. typer would split at spaces, which priors and labels hold."""

    def or_variable(values: list[str] | None) -> list[str]:
        return values or [
            part.strip() for part in os.environ.get(variable(name), "").split(";") if part.strip()
        ]

    description += f" May be repeated.  [env var: {variable(name)}, separated by ;]"
    return typer.Option(f"--{name}", help=description, metavar=metavar, callback=or_variable)


ApiKey = Annotated[str | None, option("api-key", "The service's key, if it has any.", "KEY")]
