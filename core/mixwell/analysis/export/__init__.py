"""Draws as files, streamed in bounded memory."""

from collections.abc import Iterator, Mapping, Sequence

from mixwell.analysis.export.replication import Replication
from mixwell.analysis.export.text import write_csv, write_json
from mixwell.analysis.selection import (
    Selection,
    among_stored,
    select,
    select_proposals,
    stored_group,
    unknown_name,
)
from mixwell.errors import refusal
from mixwell.model.interface import Pointwise
from mixwell.numerics.arrays import Floats
from mixwell.schema.outputs import ExportFormat
from mixwell.schema.questions import TableFormat
from mixwell.storage.draws import Draws

__all__ = ["MEDIA_TYPES", "TABLE_TYPES", "export_draws"]

MEDIA_TYPES: dict[ExportFormat, str] = {
    "json": "application/json",
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "netcdf": "application/x-netcdf",
}
TABLE_TYPES: dict[TableFormat, str] = {name: MEDIA_TYPES[name] for name in ("json", "csv", "parquet")}
_MIN_CHUNK_BYTES = 2**16


def export_draws(
    draws: Draws,
    *,
    format: ExportFormat = "json",
    group: str = "posterior",
    variables: Sequence[str] | None = None,
    chains: Sequence[int] | None = None,
    thin: int = 1,
    observed: Mapping[str, Floats] | None = None,
    pointwise: Pointwise | None = None,
    replication: Replication | None = None,
) -> Iterator[bytes]:
    """The file's bytes. A bad selection raises `InputError` now, before any are asked for.

    The last three give netCDF its groups `observed_data`, `log_likelihood` and `posterior_predictive`.
    """
    stored = stored_group(draws.layout, group)
    for chain in chains or ():
        if not 0 <= chain < stored.chains:
            raise refusal(f"There is no chain {chain}: they run from 0 to {stored.chains - 1}.", "/chains")
    if thin < 1:
        raise refusal(f"thin must be 1 or more, not {thin}.", "/thin")
    selected = (select_proposals if group == "proposals" else select)(stored.variables, variables)
    selected = among_stored(stored, selected, named=bool(variables))
    wanted = list(dict.fromkeys(chains or range(stored.chains)))
    selection = Selection(draws, group, selected, wanted, min(thin, max(stored.draws, 1)))
    match format:
        case "json":
            return _buffered(write_json(selection))
        case "csv":
            return _buffered(write_csv(selection))
        case "parquet":
            from mixwell.analysis.export.parquet import write_parquet

            return write_parquet(selection)
        case "netcdf":
            from mixwell.analysis.export.netcdf import write_netcdf

            return write_netcdf(selection, observed or {}, pointwise, replication)
    raise unknown_name("format", format, MEDIA_TYPES, "/format")


def _buffered(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Joins small pieces, since a server pays for each one that it sends."""
    chunk = bytearray()
    for piece in pieces:
        chunk += piece
        if len(chunk) >= _MIN_CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)
