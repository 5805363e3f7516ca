"""From the bytes of a body, JSON or multipart, to its fields and its data."""

import codecs
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from jiter import LosslessFloat, from_json
from pydantic import BaseModel

from mixwell import data as tables
from mixwell.errors import InputError, Problem, pointer
from mixwell.schema.validation import validated
from mixwell_service import schemas
from mixwell_service.settings import Settings

Body = TypeVar("Body", bound=BaseModel)


class Part(NamedTuple):
    name: str | None
    """None for a whole body that is JSON, and for the fields of the job that it repeats."""
    filename: str | None
    content: bytes


class NamesDataset(Exception):
    """Its arguments are a valid body and the id of its data set, which the API must fetch for the check.

    With None for the id, the data is that of the job in `from`.
    """


class NamesJob(Exception):
    """Its argument is the id in `from`. The API must send the body again, followed by that job's fields."""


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


def _inheriting(shape: type[Body], fields: Any, inherited: dict[str, Any] | None) -> Any:
    """The fields of the job in `from`, replaced by those that are given."""
    if not (issubclass(shape, schemas.JobRequest) and isinstance(fields, dict)) or fields.get("from") is None:
        return fields
    if not isinstance(fields["from"], str):
        raise InputError(Problem(detail="`from` is the id of a job.", pointer="/from"))
    if inherited is None:
        raise NamesJob(fields["from"])
    merged = inherited | fields | ({"model": inherited["model"]} if fields.get("model") is None else {})
    if isinstance(given := fields.get("sampler"), dict):
        sampler = inherited["sampler"] | given
        merged["sampler"] = {name: value for name, value in sampler.items() if value is not None}
    return merged


def _validate(shape: type[Body], fields: Any) -> Body:
    return validated(shape, fields, schemas.JobRequest, schemas.Webhook)


def _from_json(shape: type[Body], fields: Any, limits: Settings) -> tuple[Body, tables.Data]:
    body = _validate(shape, fields)
    return body.model_copy(update={"data": None}), tables.from_python(getattr(body, "data", None), limits)


def _form_fields(shape: type[Body], parts: Sequence[Part], limits: Settings) -> tuple[Any, Part | None]:
    """With the part that holds the data, if one does."""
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
    return fields, form.get("data")


def parse(shape: type[Body], parts: Sequence[Part], limits: Settings) -> tuple[Body, tables.Data]:
    """Raises `NamesJob` or `NamesDataset` if it needs something from the store."""
    inherited = None
    if len(parts) > 1 and parts[-1].name is None:
        parts, inherited = parts[:-1], from_json(parts[-1].content)
    if parts and parts[0].name is None:
        fields, table = _parse_json(parts[0].content, "The body", limits), None
    else:
        fields, table = _form_fields(shape, parts, limits)
    fields = _inheriting(shape, fields, inherited)
    if table:
        body = _validate(shape, fields | {"data": {}}).model_copy(update={"data": None})
        data = tables.read_table(table.content, table.filename, limits)
    else:
        body, data = _from_json(shape, fields, limits)
    if (dataset := getattr(body, "dataset", None)) is not None:
        if data:
            raise InputError(Problem(detail="Give `data` or `dataset`, not both.", pointer="/dataset"))
        raise NamesDataset(body, dataset)
    if inherited and not table and fields.get("data") is None:
        raise NamesDataset(body, None)
    return body, data
