"""What an index means: a slice, labels, constant positions, or positions that depend on parameters."""

import math

import numpy as np

from mixwell.data import Labels, spelling
from mixwell.errors import suggestion
from mixwell.frontends.text.scope import Scope
from mixwell.frontends.text.syntax import Expression
from mixwell.model.columns import element_error
from mixwell.model.places import error_at
from mixwell.model.quantities import Lookup, Quantity
from mixwell.model.tensors.axes import Levels, TensorAxis
from mixwell.model.tensors.indexing import Selection
from mixwell.numerics.arrays import Floats


def selection(scope: Scope, index: Expression, lookup: Lookup) -> Selection:
    """`index` is how the lookup's index was written."""
    axis, levels, source = lookup.axis, lookup.axis.levels, lookup.index
    if index.kind == "slice":
        return _slice(scope, index, axis.size)
    if levels and index.kind == "text":
        return _by_label(scope, source, levels, Labels(np.array(0), (index.value,)))
    if levels and lookup.by_grouping:
        return _by_label(scope, source, levels, scope.groups(source.grouping))
    tensor = source.tensor
    if tensor.rank == 2:
        raise error_at(index, f"An index is a number or a vector, not a matrix of shape {tensor.shape}.")
    if tensor.varies:
        if levels:
            raise error_at(index, f"A dimension of `{levels.name}` takes labels, not an index that varies.")
        return Selection(tensor.node - scope.first_index if scope.first_index else tensor.node, tensor.axes)
    numbers = scope.array(tensor)
    if levels and not any(math.isnan(spelling.number_in(label)) for label in levels.labels):
        distinct, codes = np.unique(numbers, return_inverse=True)
        labels = Labels(codes, tuple(map(spelling.label_of, distinct.tolist())))
        return _by_label(scope, source, levels, labels)
    return _by_position(scope, index, source, axis.size, np.atleast_1d(numbers))


def _may_count_back(index: Expression) -> bool:
    """A negative number counts from the end only where the text itself shows it."""
    negated = index.kind == "operator" and index.value == "-" and len(index.operands) == 1
    return negated or not index.reads_data


def _by_position(scope: Scope, index: Expression, source: Quantity, size: int, numbers: Floats) -> Selection:
    axes, base = source.axes, scope.first_index
    least = -size if numbers.min() < 0 and _may_count_back(index) and not base else base
    valid = (numbers >= least) & (numbers < size + base) & (numbers == np.floor(numbers))
    if not valid.all():
        if not scope.binding.has_gaps:
            first = int(np.argmin(valid))
            span = f"from {base} to {size + base - 1}"
            detail = f"The index is {numbers[first]:g}{{where}}, but must be a whole number {span}."
            if index.kind == "column" and axes and not base:
                detail += f" To index by label, declare the dimension by the column: `[{index.value}]`."
            raise element_error(scope.binding.data, source, axes, first, detail)
        numbers = np.where(valid, numbers, 0)
    return Selection((numbers.astype(np.int64) - base) % size, axes)


def _by_label(scope: Scope, source: Quantity, levels: Levels, labels: Labels) -> Selection:
    axes = source.axes
    if len(axes) == 2:
        raise error_at(source.place, "An index is one label or a vector of labels, not a matrix.")
    size = len(levels.labels)
    known = [size if label == levels.baseline else levels.positions.get(label, -1) for label in labels.levels]
    codes = np.atleast_1d(labels.codes)
    positions = np.array(known)[codes]
    if positions.min() < 0 and not scope.binding.has_gaps:
        first = int(np.argmin(positions))
        label = labels.levels[codes[first]]
        advice = suggestion(label, levels.labels) or f' Its first label is "{levels.labels[0][:40]}".'
        detail = f'The label "{label[:100]}"{{where}} is not among those of `{levels.name}`.{advice}'
        raise element_error(scope.binding.data, source, axes, first, detail)
    return Selection(np.maximum(positions, 0), axes, reaches_baseline=size in known)


def _slice(scope: Scope, index: Expression, size: int) -> Selection:
    bounds = [
        None if b.kind == "blank" else scope.whole_number(scope.numbers[b], "A slice's bound")
        for b in index.operands
    ]
    if scope.first_index:  # As in Stan, both ends are included.
        if any(bound is not None and not 1 <= bound <= size for bound in bounds):
            raise error_at(index, f"The bounds of this slice must lie from 1 to {size}.")
        bounds[0] = bounds[0] and bounds[0] - 1
    for written, bound in zip(index.operands[:2], bounds, strict=False):
        least = -size if _may_count_back(written) else 0
        if bound is not None and not least <= bound <= size and written.reads_data:
            raise error_at(written, f"This bound of a slice is {bound}, but must lie from 0 to {size}.")
    if bounds[2] == 0:
        raise error_at(index, "A slice's step cannot be 0.")
    positions = range(size)[slice(*bounds)]
    if not positions:
        raise error_at(index, f"This slice takes none of the {size} elements.")
    return Selection(positions, (TensorAxis(len(positions)),))
