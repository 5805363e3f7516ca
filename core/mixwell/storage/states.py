"""Turns the dataclasses that hold a run's state into JSON and back, with no digit lost."""

import base64
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import numpy as np
from pydantic import ConfigDict, PlainSerializer, PlainValidator, TypeAdapter

from mixwell.numerics.arrays import Floats


class State:
    """A dataclass that is stored under the name of its class, so that loading needs only the bytes."""

    classes: ClassVar[dict[str, type["State"]]] = {}

    def __init_subclass__(cls) -> None:
        State.classes[cls.__name__] = cls


@cache
def _adapter(name: str) -> TypeAdapter[Any]:
    # pydantic takes no config beside a bare dataclass, but hands a container's config down to it.
    config = ConfigDict(ser_json_inf_nan="constants", ser_json_bytes="base64", val_json_bytes="base64")
    kind: Any = State.classes[name]
    return TypeAdapter(tuple[kind], config=config)


def build_schemas() -> None:
    """Do now what the first `dump` of each class would."""
    for name in State.classes:
        _adapter(name)


def dump(state: State) -> bytes:
    name = type(state).__name__
    return name.encode() + b" " + _adapter(name).dump_json((state,))


def load(stored: bytes) -> Any:
    name, _, fields = stored.partition(b" ")
    return _adapter(name.decode()).validate_json(fields)[0]


def _array_to_text(array: Floats) -> str:
    """`np.save` takes several times as long for a small array, and every job ends by storing dozens."""
    order: Literal["C", "F"] = "F" if np.isfortran(array := np.asarray(array)) else "C"
    content = base64.b64encode(array.tobytes(order)).decode()
    return " ".join([array.dtype.str, order, *map(str, array.shape), content])


def _array_from_text(text: str) -> Any:
    dtype, order, *shape, content = text.split(" ")
    cells = np.frombuffer(bytearray(base64.b64decode(content)), dtype)
    return cells.reshape(tuple(map(int, shape)), order="F" if order == "F" else "C")


Array = Annotated[Floats, PlainValidator(_array_from_text), PlainSerializer(_array_to_text)]

_Base = TypeVar("_Base", bound=State)
AnyKindOf = Annotated[
    _Base,
    PlainValidator(lambda text: load(text.encode())),
    PlainSerializer(lambda state: dump(state).decode()),
]
"""For a field that may hold any subclass."""
