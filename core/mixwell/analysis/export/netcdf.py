"""netCDF as ArviZ lays it out. HDF5 seeks as it writes, so the file is made on disk and then sent."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import h5netcdf
import h5py
import numpy as np

from mixwell.analysis.export.names import INDEX_NAMES, distinct, netcdf_name
from mixwell.analysis.extract import BINARY_BLOCK_VALUES, DTYPES, Extract
from mixwell.model.interface import Pointwise
from mixwell.numerics.arrays import Floats
from mixwell.schema.variables import Axis, Variable, spans

_CHUNK_BYTES = 2**20


def write_netcdf(
    extract: Extract, observed: Mapping[str, Floats], pointwise: Pointwise | None
) -> Iterator[bytes]:
    groups = extract.draws.layout.groups
    with tempfile.TemporaryFile() as scratch:
        with h5netcdf.File(scratch, "w") as file:
            _write_draws(file, extract)
            if extract.group == "posterior":
                if "sample_stats" in groups:
                    _write_draws(file, _whole(extract, "sample_stats"))
                if observed:
                    _write_observed(file, observed)
                if pointwise:
                    name = next(iter(observed)) if len(observed) == 1 else "log_lik"
                    _write_likelihood(file, _whole(extract, "posterior"), name, pointwise)
        scratch.seek(0)
        while chunk := scratch.read(_CHUNK_BYTES):
            yield chunk


def _whole(extract: Extract, group: str) -> Extract:
    return Extract.whole(extract.draws, group, extract.chains, extract.thin)


def _write_draws(file: h5netcdf.File, extract: Extract) -> None:
    stores = _declare(file, extract.group, extract.variables, extract)
    places = spans(extract.variables).values()
    for index, chain in enumerate(extract.chains):
        for rows, block in extract.blocks(chain, BINARY_BLOCK_VALUES):
            for store, variable, columns in zip(stores, extract.variables, places, strict=True):
                if variable.size:
                    store[index, rows] = block[:, columns].reshape(-1, *variable.shape)


def _write_observed(file: h5netcdf.File, observed: Mapping[str, Floats]) -> None:
    variables = [
        Variable(name=name, axes=tuple(Axis(size=size) for size in values.shape))
        for name, values in observed.items()
    ]
    for store, values in zip(
        _declare(file, "observed_data", variables, None), observed.values(), strict=True
    ):
        store[...] = values


def _write_likelihood(file: h5netcdf.File, extract: Extract, name: str, pointwise: Pointwise) -> None:
    (store,) = _declare(
        file, "log_likelihood", [Variable(name=name, axes=(Axis(size=pointwise.rows),))], extract
    )
    width = extract.draws.layout.groups["posterior"].width
    for index, chain in enumerate(extract.chains):
        for rows, values in extract.blocks(chain, BINARY_BLOCK_VALUES * width // (width + pointwise.rows)):
            store[index, rows] = pointwise.log_likelihood(values, 0, pointwise.rows)


def _declare(
    file: h5netcdf.File, name: str, variables: Sequence[Variable], extract: Extract | None
) -> list[Any]:
    """A group with its coordinates and an empty array for each variable; by chain and draw if `extract`."""
    group = file.create_group(name)
    group.attrs["inference_library"] = "mixwell"
    names = distinct([variable.name for variable in variables], INDEX_NAMES, netcdf_name)
    taken = {*INDEX_NAMES, *names}
    if extract:
        _add_dimension(group, "chain", np.array(extract.chains))
        _add_dimension(group, "draw", np.arange(len(extract.numbers)) * extract.thin)
    shared: dict[tuple[Axis, int], str] = {}
    stores = []
    for variable, own_name in zip(variables, names, strict=True):
        dimensions = list(INDEX_NAMES) if extract else []
        for i, axis in enumerate(variable.axes):
            # Variables over one column share its dimension, but no variable can have a dimension twice.
            key = (axis, variable.axes[:i].count(axis))
            if not (axis.name and key in shared):
                (shared[key],) = distinct([axis.name or f"{own_name}_dim_{i}"], taken, netcdf_name)
                taken.add(shared[key])
                _add_dimension(group, shared[key], _coordinates(axis, variable.first_index))
            dimensions.append(shared[key])
        stores.append(_add_variable(group, own_name, variable, dimensions))
    return stores


def _coordinates(axis: Axis, first_index: int) -> Any:
    if not axis.labels:
        return np.arange(axis.size) + first_index
    labels = distinct(axis.labels, clean=lambda label: label.replace("\0", "_"))  # HDF5's strings end at NUL.
    return np.array(labels, h5py.string_dtype())


def _add_dimension(group: h5netcdf.Group, name: str, coordinates: Any) -> None:
    group.dimensions[name] = len(coordinates)
    group.create_variable(name, (name,), coordinates.dtype, data=coordinates)


def _add_variable(group: h5netcdf.Group, name: str, variable: Variable, dimensions: Sequence[str]) -> Any:
    # A derived integer may be NaN in a draw that is yet to be read, and only a float can hold that.
    dtype = variable.dtype if variable.kind in ("parameter", "statistic") else "float"
    store = group.create_variable(name, dimensions, np.int8 if dtype == "boolean" else DTYPES[dtype])
    if dtype == "boolean":
        store.attrs["dtype"] = "bool"  # xarray's convention, since netCDF has no such type.
    if name != variable.name:
        store.attrs["long_name"] = variable.name.replace("\0", "_")
    return store
