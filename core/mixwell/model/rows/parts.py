"""Splits new rows into parts that share no new group, so that few groups' draws are held at a time."""

from dataclasses import replace

import numpy as np

from mixwell.data import Data
from mixwell.model.checked import CheckedModel
from mixwell.model.columns import ColumnReader
from mixwell.numerics.arrays import Ints


def separate_parts(model: CheckedModel, data: Data, most_groups: int) -> list[Ints]:
    """The rows of each part; or no parts, if the table has few new groups or is not fit to split.

    A part has about `most_groups` new groups, unless crossed groups tie more together.
    """
    groupings = [grouping for grouping in model.labels if set(grouping) <= data.keys()]
    shapes = {data[name].shape for grouping in groupings for name in grouping} - {()}
    if [len(shape) for shape in shapes] != [1] or (count := min(shapes)[0]) <= most_groups:
        return []
    columns = {name: data[name] for grouping in groupings for name in grouping}
    reader = ColumnReader(
        {
            name: replace(c, cells=np.broadcast_to(c.cells, count), as_written=True)
            for name, c in columns.items()
        }
    )
    # A graph whose nodes are the rows and then the new groups.
    edges, nodes = [], count
    for grouping in groupings:
        (codes, levels), known = reader.labels(grouping), set(model.labels[grouping].levels)
        is_new = np.array([label not in known for label in levels])
        rows = np.flatnonzero(is_new[codes])
        edges.append((rows, nodes + (np.cumsum(is_new) - 1)[codes[rows]]))
        nodes += int(is_new.sum())
    if nodes - count <= most_groups:
        return []
    from scipy.sparse import coo_array, csgraph

    starts, ends = map(np.concatenate, zip(*edges, strict=True))
    graph = coo_array((np.ones(len(starts)), (starts, ends)), shape=(nodes, nodes))
    found, components = csgraph.connected_components(graph, directed=False)
    parts = (np.cumsum(np.bincount(components[count:], minlength=found)) // most_groups)[components[:count]]
    order = np.argsort(parts, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(parts[order])) + 1)
