"""`mixwell submit`: its options, and the request that they make."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from mixwell_service.cli.options import ApiKey, option, repeated_option


def _model_and_data(files: list[Path], formula: list[str] | None, **details: Any) -> tuple[Any, Path | None]:
    details = {name: value for name, value in details.items() if value}
    if formula:
        if len(files) != 1:
            raise typer.BadParameter("With --formula, give one file: the data.")
        return {"formula": formula if len(formula) > 1 else formula[0], **details}, files[0]
    if details:
        raise typer.BadParameter("--family, --prior and --level need --formula.")
    if not 1 <= len(files) <= 2:
        raise typer.BadParameter("Give a model file and its data file, or --formula and a data file.")
    if files[0].suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet", ".json"):
        raise typer.BadParameter("The first file looks like data. Give the model before it, or --formula.")
    return files[0], files[1] if len(files) == 2 else None


def _pairs(flag: str, entries: list[str] | None) -> dict[str, str]:
    pairs = [entry.rpartition("=") for entry in entries or ()]
    named = {name.strip(): value.strip() for name, _, value in pairs}
    if "" in named or len(named) < len(pairs):
        raise typer.BadParameter("Write NAME=VALUE, once for each name.", param_hint=flag)
    return named


def _starts(entries: list[str] | None) -> dict[str, Any]:
    try:
        return {name: json.loads(value) for name, value in _pairs("--init", entries).items()}
    except ValueError:
        raise typer.BadParameter("A value is JSON, as in 0.5 or [1, 2].", param_hint="--init") from None


def _check_destinations(sources: list[Path], *destinations: Path | None) -> None:
    """Before sampling, so that no run ends with nowhere to write."""
    taken = {path.resolve() for path in sources}
    for path in filter(None, destinations):
        if path.resolve() in taken:
            raise typer.BadParameter(f"{str(path)!r} is named twice, and would be overwritten.")
        if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise typer.BadParameter(f"The folder of {str(path)!r} is missing or read-only.")
        taken.add(path.resolve())


def submit(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[MODEL] [DATA]",
            help="Model text or a .stan file; then CSV, TSV, .xlsx, Parquet or JSON.",
            exists=True,
            dir_okay=False,
        ),
    ] = None,
    formula: Annotated[
        list[str] | None,
        repeated_option("formula", "In place of MODEL, as in 'y ~ x'. Again for 'sigma ~ x'.", "TEXT"),
    ] = None,
    family: Annotated[
        str | None, option("family", "The formula's, such as poisson or 'bernoulli(probit)'.", "NAME")
    ] = None,
    prior: Annotated[
        list[str] | None, repeated_option("prior", "As in 'x=normal(0, 1)'.", "NAME=PRIOR")
    ] = None,
    level: Annotated[
        list[str] | None, repeated_option("level", "Each value of a text outcome, lowest first.", "TEXT")
    ] = None,
    missing: Annotated[str | None, option("missing", "Rows with gaps: refuse or drop.", "RULE")] = None,
    prior_only: Annotated[bool, option("prior-only", "Leave out the likelihood.")] = False,
    method: Annotated[str | None, option("method", "The sampler; auto by default.", "NAME")] = None,
    chains: Annotated[int | None, option("chains", "4 by default.", "N")] = None,
    draws: Annotated[int | None, option("draws", "For each chain; by default, until converged.", "N")] = None,
    warmup: Annotated[int | None, option("warmup", "Tuning steps for each chain.", "N")] = None,
    thin: Annotated[int | None, option("thin", "Steps for each draw that is kept.", "N")] = None,
    seed: Annotated[int | None, option("seed", "Random by default.", "N")] = None,
    init: Annotated[
        list[str] | None, repeated_option("init", "Where a parameter starts.", "NAME=VALUE")
    ] = None,
    step_size: Annotated[float | None, option("step-size", "The proposal's sd, for metropolis.", "X")] = None,
    target_accept: Annotated[float | None, option("target-accept", "The rate to tune for.", "X")] = None,
    target_ess: Annotated[float | None, option("target-ess", "400 by default.", "N")] = None,
    search: Annotated[float | None, option("search", "Multiplies the search for modes.", "X")] = None,
    keep_proposals: Annotated[bool, option("keep-proposals", "Keep a random walk's proposals.")] = False,
    bags: Annotated[int | None, option("bags", "Also pool this many bootstrap fits.", "N")] = None,
    bag_by: Annotated[str | None, option("bag-by", "Bag whole groups of this column.", "COLUMN")] = None,
    time_limit: Annotated[float | None, option("time-limit", "An hour by default.", "SECONDS")] = None,
    ttl: Annotated[float | None, option("ttl", "Delete the job this long after it ends.", "SECONDS")] = None,
    save_draws: Annotated[
        Path | None, option("save-draws", "A .csv, .json, .parquet or .nc file.", "FILE", dir_okay=False)
    ] = None,
    save_report: Annotated[
        Path | None, option("save-report", "An HTML file.", "FILE", dir_okay=False)
    ] = None,
    as_json: Annotated[bool, option("json", "Print the job, or the refusal, as JSON.")] = False,
    url: Annotated[str | None, option("url", "http://localhost:8000 by default.", "URL")] = None,
    api_key: ApiKey = None,
) -> None:
    """Fit a model on a running service, and print its summary.

    Exit status: 0 succeeded, 1 failed or cancelled, 2 refused, 3 unconverged, 4 service unavailable.
    """
    model, data = _model_and_data(
        files or [], formula, family=family, priors=_pairs("--prior", prior), levels=level
    )
    _check_destinations(files or [], save_draws, save_report)
    bagging = {name: value for name, value in (("bags", bags), ("by", bag_by)) if value is not None}
    request = {
        "model": model,
        "data": data,
        "missing": missing,
        "prior_only": prior_only,
        "method": method,
        "chains": chains,
        "draws": draws,
        "warmup": warmup,
        "thin": thin,
        "seed": seed,
        "init": _starts(init),
        "step_size": step_size,
        "target_accept": target_accept,
        "target_ess": target_ess,
        "search": search,
        "keep_proposals": keep_proposals,
        "bagging": bagging or None,
        "time_limit_seconds": time_limit,
        "ttl_seconds": ttl,
    }
    from mixwell_service.cli.fitting import fit_and_show

    fit_and_show(url, api_key, request, as_json=as_json, draws_file=save_draws, report_file=save_report)
