"""From the bytes of a body, JSON or multipart, to its fields and its data."""

import codecs
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from jiter import LosslessFloat, from_json
from pydantic import BaseModel, ValidationError

from mixwell import data as tables
from mixwell.errors import InputError, Problem, pointer
from mixwell.schema.validation import problems_in
from mixwell_service import schemas
from mixwell_service.settings import Settings

Body = TypeVar("Body", bound=BaseModel)


class Part(NamedTuple):
    name: str | None
    """None for a whole body that is JSON."""
    filename: str | None
    content: bytes


class NamesDataset(Exception):
    """Its arguments are a valid body and the id of its data set, which the API must fetch for the check."""


def _part_error(part: str, detail: str) -> InputError:
    return InputError(Problem(detail=detail, pointer=pointer(part) if part in ("model", "data") else ""))


def _parse_json(content: bytes, what: str, limits: Settings) -> Any:
    # Two bytes of JSON can become a hundred in memory, so values are counted first, from above.
    if len(content) > limits.max_json_values:
        values = sum(content.count(mark) for mark in (b",", b"[", b"{"))
        limits.enforce(
            "max_json_values", values, "The number of JSON values (CSV and Parquet have no such limit)"
        )
    try:
        # Python writes missing values as NaN. Letting it through gives an error that names the row.
        content = content.removeprefix(codecs.BOM_UTF8)
        fields = from_json(content, allow_inf_nan=True, catch_duplicate_keys=True)
    except ValueError as error:
        raise _part_error("", f"{what} is not valid JSON: {error}.") from None
    if isinstance(fields, dict) and isinstance(fields.get("quantiles"), list):
        # An answer is keyed by each level as it was written, and a float forgets the last zero of 0.10.
        levels = from_json(content, allow_inf_nan=True, float_mode="lossless-float")["quantiles"]
        fields["quantiles"] = [bytes(x).decode() if isinstance(x, LosslessFloat) else x for x in levels]
    return fields


def _model_from(part: Part) -> Any:
    try:
        text = part.content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise _part_error("model", "The model file is not UTF-8 text. Save it as UTF-8.") from None
    return {"stan": text} if (part.filename or "").lower().endswith(".stan") else text


def _validate(shape: type[Body], fields: Any) -> Body:
    try:
        return shape.model_validate(fields)
    except ValidationError as error:
        raise InputError(*problems_in(error, [shape, schemas.JobRequest, schemas.Webhook])) from None


def _from_json(shape: type[Body], fields: Any, limits: Settings) -> tuple[Body, tables.Data]:
    body = _validate(shape, fields)
    return body.model_copy(update={"data": None}), tables.from_python(getattr(body, "data", None), limits)


def _from_form(shape: type[Body], parts: Sequence[Part], limits: Settings) -> tuple[Body, tables.Data]:
    known = ["spec", *(name for name in ("model", "data") if name in shape.model_fields)]
    form: dict[str, Part] = {}
    for part in parts:
        name = part.name or ""
        if name not in known or name in form:
            raise _part_error(
                name, f"The part `{name[:100]}` is unknown or repeated. Send one each of: {', '.join(known)}."
            )
        form[name] = part
    fields = _parse_json(form["spec"].content, "The `spec` part", limits) if "spec" in form else {}
    if not isinstance(fields, dict):
        raise _part_error("spec", "The `spec` part must be a JSON object.")
    for name in form.keys() & fields.keys() - {"spec"}:
        raise _part_error(name, f"`{name}` is both a part and a field of `spec`. Give it once.")
    if "model" in form:
        fields["model"] = _model_from(form["model"])
    if "data" not in form:
        return _from_json(shape, fields, limits)
    body, table = _validate(shape, fields | {"data": {}}), form["data"]
    return body.model_copy(update={"data": None}), tables.read_table(table.content, table.filename, limits)


def parse(shape: type[Body], parts: Sequence[Part], limits: Settings) -> tuple[Body, tables.Data]:
    """Raises `NamesDataset` if the data is not in the body."""
    if parts and parts[0].name is None:
        body, data = _from_json(shape, _parse_json(parts[0].content, "The body", limits), limits)
    else:
        body, data = _from_form(shape, parts, limits)
    if (dataset := getattr(body, "dataset", None)) is not None:
        if data:
            raise InputError(Problem(detail="Give `data` or `dataset`, not both.", pointer="/dataset"))
        raise NamesDataset(body, dataset)
    return body, data
