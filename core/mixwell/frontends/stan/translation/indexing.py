"""Stan's indexing, in all lanes at once."""

from collections.abc import Sequence

import numpy as np

from mixwell.frontends.stan.language.syntax import Type
from mixwell.frontends.stan.translation.tape import Untranslatable, Value, check_size
from mixwell.numerics.arrays import Ints

# By whether its rows and its columns stay.
_OF_A_MATRIX = {(True, True): "matrix", (True, False): "vector", (False, True): "row_vector"}


def span(first: Value, last: Value) -> Value:
    """`first:last`, as an array."""
    length = max(last.holding(last.numbers - first.numbers).size_given + 1, 0)
    check_size(len(first.array), length)
    return Value(first.array[:, None] + np.arange(length), Type("int", 1))


def indexed(value: Value, indices: Sequence[Value], lanes: Ints | None = None) -> Value:
    """`lanes` are the value's that the present ones read, if they are not the same."""
    lanes = np.arange(len(value.array)) if lanes is None else lanes
    kept, axis = sum(index.type.depth for index in indices), 0
    places = [lanes.reshape(-1, *[1] * kept)]
    for index, size in zip(indices, value.shape, strict=False):
        numbers, shape = index.numbers, [len(index.array), *[1] * kept]
        if numbers.size and not 1 <= numbers.min() <= numbers.max() <= size:
            raise Untranslatable("An index is out of range.")
        if index.shape:
            shape[axis := axis + 1] = index.shape[0]
        places.append(numbers.reshape(shape) - 1)
    check_size(*np.broadcast_shapes(*(each.shape for each in places)), *value.shape[len(indices) :])
    return value.holding(value.array[tuple(places)], _type_left(value.type, indices))


def _type_left(kind: Type, indices: Sequence[Value]) -> Type:
    stays = [*(bool(index.shape) for index in indices), *[True] * (kind.axes - len(indices))]
    depth, inner = sum(stays[: kind.depth]), stays[kind.depth :]
    if kind.element == "matrix":
        return Type(_OF_A_MATRIX.get((inner[0], inner[1]), "real"), depth)
    return Type(kind.element if all(inner) else "real", depth)
