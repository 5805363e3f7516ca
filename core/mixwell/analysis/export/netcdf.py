"""netCDF as ArviZ lays it out. HDF5 seeks as it writes, so the file is made on disk and then sent."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import h5netcdf
import h5py
import numpy as np

from mixwell.analysis.export.dtypes import DTYPES
from mixwell.analysis.export.names import INDEX_NAMES, distinct, netcdf_name
from mixwell.analysis.export.replication import Replication
from mixwell.analysis.selection import BINARY_BLOCK_VALUES, Selection
from mixwell.model.interface import Pointwise
from mixwell.numerics.arrays import Floats
from mixwell.schema.variables import Axis, Variable, spans

_CHUNK_BYTES = 2**20


def write_netcdf(
    selection: Selection,
    observed: Mapping[str, Floats],
    pointwise: Pointwise | None,
    replication: Replication | None,
) -> Iterator[bytes]:
    groups = selection.draws.layout.groups
    with tempfile.TemporaryFile() as scratch:
        with h5netcdf.File(scratch, "w") as file:
            _write_draws(file, selection)
            if selection.group == "posterior":
                if "sample_stats" in groups:
                    _write_draws(file, _all_variables(selection, "sample_stats"))
                if replication:
                    _write_replicates(file, _all_variables(selection, "posterior"), replication)
                if all_observed := {**observed, **(replication.observed if replication else {})}:
                    _write_observed(file, all_observed)
                if pointwise:
                    name = next(iter(observed)) if len(observed) == 1 else "log_lik"
                    _write_likelihood(file, _all_variables(selection, "posterior"), name, pointwise)
        scratch.seek(0)
        while chunk := scratch.read(_CHUNK_BYTES):
            yield chunk


def _all_variables(selection: Selection, group: str) -> Selection:
    """Every variable of `group`, in the same chains and draws."""
    return Selection.whole(selection.draws, group, selection.chains, selection.thin)


def _write_draws(file: h5netcdf.File, selection: Selection) -> None:
    arrays = _declare(file, selection.group, selection.variables, selection)
    places = spans(selection.variables).values()
    for index, chain in enumerate(selection.chains):
        for rows, block in selection.blocks(chain, BINARY_BLOCK_VALUES):
            for array, variable, columns in zip(arrays, selection.variables, places, strict=True):
                if variable.size:
                    array[index, rows] = block[:, columns].reshape(-1, *variable.shape)


def _write_observed(file: h5netcdf.File, observed: Mapping[str, Floats]) -> None:
    variables = _variables_of(observed)
    for array, values in zip(
        _declare(file, "observed_data", variables, None), observed.values(), strict=True
    ):
        array[...] = values


def _variables_of(observed: Mapping[str, Floats]) -> list[Variable]:
    return [
        Variable(name=name, axes=tuple(Axis(size=size) for size in values.shape))
        for name, values in observed.items()
    ]


def _write_replicates(file: h5netcdf.File, selection: Selection, replication: Replication) -> None:
    variables = _variables_of(replication.observed)
    arrays = _declare(file, "posterior_predictive", variables, selection)
    width, rows = (
        selection.draws.layout.groups["posterior"].width,
        sum(variable.size for variable in variables),
    )
    for index, chain in enumerate(selection.chains):
        rng = np.random.default_rng([replication.seed, chain])
        for place, values in selection.blocks(chain, BINARY_BLOCK_VALUES * width // (width + rows)):
            for array, variable in zip(arrays, variables, strict=True):
                drawn, _ = replication.model.replicator(variable.name, values).draw(0, variable.size, rng)
                array[index, place] = drawn.reshape(-1, *variable.shape)


def _write_likelihood(file: h5netcdf.File, selection: Selection, name: str, pointwise: Pointwise) -> None:
    (array,) = _declare(
        file, "log_likelihood", [Variable(name=name, axes=(Axis(size=pointwise.rows),))], selection
    )
    width = selection.draws.layout.groups["posterior"].width
    for index, chain in enumerate(selection.chains):
        for rows, values in selection.blocks(chain, BINARY_BLOCK_VALUES * width // (width + pointwise.rows)):
            array[index, rows] = pointwise.log_likelihood(values, 0, pointwise.rows)


def _declare(
    file: h5netcdf.File, name: str, variables: Sequence[Variable], selection: Selection | None
) -> list[Any]:
    """A group with its coordinates and an empty array for each variable; by chain and draw if `selection`."""
    group = file.create_group(name)
    group.attrs["inference_library"] = "mixwell"
    names = distinct([variable.name for variable in variables], INDEX_NAMES, netcdf_name)
    taken = {*INDEX_NAMES, *names}
    if selection:
        _add_dimension(group, "chain", np.array(selection.chains))
        _add_dimension(group, "draw", np.arange(len(selection.draw_numbers)) * selection.thin)
    shared: dict[tuple[Axis, int], str] = {}
    arrays = []
    for variable, own_name in zip(variables, names, strict=True):
        dimensions = list(INDEX_NAMES) if selection else []
        for i, axis in enumerate(variable.axes):
            # Variables over one column share its dimension, but no variable can have a dimension twice.
            key = (axis, variable.axes[:i].count(axis))
            if not (axis.name and key in shared):
                (shared[key],) = distinct([axis.name or f"{own_name}_dim_{i}"], taken, netcdf_name)
                taken.add(shared[key])
                _add_dimension(group, shared[key], _coordinates(axis, variable.first_index))
            dimensions.append(shared[key])
        arrays.append(_add_variable(group, own_name, variable, dimensions))
    return arrays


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
    array = group.create_variable(name, dimensions, np.int8 if dtype == "boolean" else DTYPES[dtype])
    if dtype == "boolean":
        array.attrs["dtype"] = "bool"  # xarray's convention, since netCDF has no such type.
    if name != variable.name:
        array.attrs["long_name"] = variable.name.replace("\0", "_")
    return array
