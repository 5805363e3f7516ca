"""Turns the dataclasses that hold a run's state into JSON and back, with no digit lost."""

import base64
import io
from functools import cache
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import ConfigDict, PlainSerializer, PlainValidator, TypeAdapter

from mixwell.numerics.arrays import Floats

State = TypeVar("State")


def _array_to_text(array: Floats) -> str:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return base64.b64encode(file.getbuffer()).decode()


def _array_from_text(text: str) -> Any:
    return np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)


Array = Annotated[Floats, PlainValidator(_array_from_text), PlainSerializer(_array_to_text)]


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # pydantic takes no config beside a bare dataclass, but hands a container's config down to it.
    config = ConfigDict(ser_json_inf_nan="constants", ser_json_bytes="base64", val_json_bytes="base64")
    return TypeAdapter(tuple[kind], config=config)


def dump(state: object) -> bytes:
    kind: Any = type(state)
    return _adapter(kind).dump_json((state,))


def load(kind: type[State], stored: bytes) -> State:
    key: Any = kind
    state: State = _adapter(key).validate_json(stored)[0]
    return state
