"""`mixwell submit` and `mixwell get`: their options, and the request that they make."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from mixwell_service.cli.options import ApiKey, option, repeated_option

SaveDraws = Annotated[
    Path | None, option("save-draws", "A .csv, .json, .parquet or .nc file.", "FILE", dir_okay=False)
]
SaveReport = Annotated[Path | None, option("save-report", "An HTML file.", "FILE", dir_okay=False)]
SaveSummary = Annotated[
    Path | None, option("save-summary", "A batch's, as .csv, .json or .parquet.", "FILE", dir_okay=False)
]
AsJson = Annotated[bool, option("json", "Print the job or batch, or the refusal, as JSON.")]
Url = Annotated[str | None, option("url", "http://localhost:8000 by default.", "URL")]


def _model_and_data(
    files: list[Path], formula: list[str] | None, dataset: str | None, **details: Any
) -> tuple[Any, Path | None]:
    details = {name: value for name, value in details.items() if value}
    if dataset and len(files) != (0 if formula else 1):
        raise typer.BadParameter("--dataset stands for the data file. Give only the model, or --formula.")
    if formula:
        if len(files) != 1 and not dataset:
            raise typer.BadParameter("With --formula, give one file: the data.")
        return {
            "formula": formula if len(formula) > 1 else formula[0],
            **details,
        }, None if dataset else files[0]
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


def _metadata(entries: list[str] | None) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    for entry in entries or ():
        name, separator, value = entry.partition("=")
        try:
            added = json.loads(entry) if entry.startswith("{") else {name: value}
        except ValueError:
            added = {}
        if not added or not (entry.startswith("{") or (name and separator)) or added.keys() & metadata.keys():
            raise typer.BadParameter(
                "Write KEY=VALUE, once for each key, or a JSON object.", param_hint="--metadata"
            )
        metadata |= added
    return metadata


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
    dataset: Annotated[str | None, option("dataset", "A stored data set, in place of DATA.", "ID")] = None,
    by: Annotated[str | None, option("by", "Fit each group of this column on its own.", "COLUMN")] = None,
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
    keep: Annotated[
        list[str] | None, repeated_option("keep", "Store only this variable's draws; '' for none.", "NAME")
    ] = None,
    metadata: Annotated[
        list[str] | None,
        repeated_option("metadata", "Text to find the job by, or a JSON object.", "KEY=VALUE"),
    ] = None,
    idempotency_key: Annotated[
        str | None, option("idempotency-key", "A repeat with this key gives the first job.", "TEXT")
    ] = None,
    no_wait: Annotated[bool, option("no-wait", "Print the id at once, for `mixwell get`.")] = False,
    save_draws: SaveDraws = None,
    save_report: SaveReport = None,
    save_summary: SaveSummary = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Fit a model on a running service, and print its summary.

    Exit status: 0 succeeded, 1 failed or cancelled, 2 refused, 3 unconverged, 4 service unavailable.
    """
    model, data = _model_and_data(
        files or [], formula, dataset, family=family, priors=_pairs("--prior", prior), levels=level
    )
    destinations = (save_draws, save_report, save_summary)
    _check_destinations(files or [], *destinations)
    if no_wait and any(destinations):
        raise typer.BadParameter(
            "With --no-wait there is nothing to save yet. `mixwell get` can save it later."
        )
    if save_draws and keep and not any(keep):
        raise typer.BadParameter("With --keep '' there are no draws to save.")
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
        "dataset": dataset,
        "keep": [name for name in keep if name] if keep else None,
        "metadata": _metadata(metadata) or None,
        "idempotency_key": idempotency_key,
    } | ({} if by is None else {"by": by})
    from mixwell_service.cli.fitting import Wanted, submit_and_show

    submit_and_show(url, api_key, request, Wanted(not no_wait, as_json, *destinations))


def get(
    job_id: Annotated[str, typer.Argument(metavar="ID", help="A job's or a batch's.")],
    no_wait: Annotated[bool, option("no-wait", "If it has not ended, say how it stands.")] = False,
    save_draws: SaveDraws = None,
    save_report: SaveReport = None,
    save_summary: SaveSummary = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Wait for a job or a batch that was submitted before, and print its summary.

    Exit status: as for `submit`, or 5 if it has not ended.
    """
    from mixwell_service.cli.fitting import Wanted, fetch_and_show

    if not job_id.isalnum():
        raise typer.BadParameter("An id is the letters and digits that `submit` printed.")
    destinations = (save_draws, save_report, save_summary)
    _check_destinations([], *destinations)
    fetch_and_show(url, api_key, job_id, Wanted(not no_wait, as_json, *destinations))
