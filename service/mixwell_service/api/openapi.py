"""The parts of the OpenAPI document that FastAPI cannot see, since bodies are read by hand."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from mixwell_service.batch_schemas import BatchRequest
from mixwell_service.dataset_schemas import DatasetRequest
from mixwell_service.schemas import (
    ComparisonRequest,
    EffectsRequest,
    EvaluationRequest,
    ExtensionRequest,
    JobRequest,
    PredictionRequest,
    ProblemDocument,
)

LOCATION = {"Location": {"description": "Its path.", "schema": {"type": "string"}}}
_REFERENCE = "#/components/schemas/{model}"
_ROWS = {"x": [0, 1, 2, 3, 4, 5, 6, 7], "y": [1.1, 2.7, 5.4, 6.8, 9.3, 10.6, 13.2, 14.9]}
_JOB_EXAMPLES = {
    "model_text": {
        "summary": "A regression in model text",
        "value": {
            "model": "param a ~ normal(0, 5); param b ~ normal(0, 5); param sigma ~ half_normal(2); "
            "y ~ normal(a + b * x, sigma)",
            "data": _ROWS,
            "sampler": {"seed": 1},
            "metadata": {"order": "A-17"},
        },
    },
    "formula": {"summary": "The same as a formula", "value": {"model": {"formula": "y ~ x"}, "data": _ROWS}},
    "stan": {
        "summary": "A Stan program",
        "value": {
            "model": {
                "stan": "data { int n; int k; } parameters { real<lower=0, upper=1> p; } "
                "model { k ~ binomial(n, p); }"
            },
            "data": {"n": 20, "k": 6},
        },
    },
}
_PARTS = {
    "spec": {"type": "string", "description": "The other fields, as a JSON object."},
    "data": {"type": "string", "format": "binary", "description": "A CSV, TSV, .xlsx, Parquet or JSON file."},
    "model": {"type": "string", "format": "binary", "description": "Model text, or a file named `*.stan`."},
}


def _body(shape: type[BaseModel], examples: dict[str, Any], *parts: str) -> dict[str, Any]:
    schema = {"$ref": _REFERENCE.format(model=shape.__name__)}
    content: dict[str, Any] = {"application/json": {"schema": schema, "examples": examples}}
    if parts:
        properties = {part: _PARTS[part] for part in parts}
        content["multipart/form-data"] = {"schema": {"type": "object", "properties": properties}}
    return {"requestBody": {"required": True, "content": content}}


JOB_BODY = _body(JobRequest, _JOB_EXAMPLES, "spec", "data", "model")
BATCH_BODY = _body(
    BatchRequest,
    {
        "stores": {
            "summary": "A regression for each store",
            "value": {
                "model": {"formula": "y ~ x"},
                "data": _ROWS | {"store": list("abababab")},
                "by": "store",
            },
        }
    },
    "spec",
    "data",
    "model",
)
DATASET_BODY = _body(
    DatasetRequest, {"rows": {"summary": "A table", "value": {"data": _ROWS}}}, "spec", "data"
)
PREDICTION_BODY = _body(
    PredictionRequest,
    {"rows": {"summary": "For either regression", "value": {"data": {"x": [8, 9]}}}},
    "spec",
    "data",
)
EVALUATION_BODY = _body(
    EvaluationRequest,
    {"chance": {"summary": "For either regression", "value": {"expressions": {"noisy": "sigma > 0.5"}}}},
    "spec",
    "data",
)
EFFECTS_BODY = _body(
    EffectsRequest,
    {"contrast": {"summary": "For either regression", "value": {"of": "x", "values": [0, 5]}}},
    "spec",
    "data",
)
EXTENSION_BODY = _body(ExtensionRequest, {"draws": {"summary": "To 2,000 draws", "value": {"draws": 2000}}})
COMPARISON_BODY = _body(ComparisonRequest, {})


def contents(media_types: Iterable[str]) -> dict[str, Any]:
    """The content of a response that is not a pydantic model."""
    return {media_type.partition(";")[0]: {"schema": _schema_for(media_type)} for media_type in media_types}


def _schema_for(media_type: str) -> dict[str, Any]:
    if media_type == "application/json":
        return {"type": "object", "additionalProperties": {"type": "array", "items": {}}}
    return {"type": "string"} if media_type.startswith("text/") else {"type": "string", "format": "binary"}


def add_body_schemas(document: dict[str, Any]) -> dict[str, Any]:
    shapes = (
        JobRequest,
        ExtensionRequest,
        BatchRequest,
        DatasetRequest,
        EvaluationRequest,
        PredictionRequest,
        EffectsRequest,
        ComparisonRequest,
        ProblemDocument,
    )
    _, schemas = models_json_schema([(shape, "validation") for shape in shapes], ref_template=_REFERENCE)
    components = document["components"]
    components["schemas"] = dict(sorted((schemas["$defs"] | components["schemas"]).items()))
    return document


def query_names(document: dict[str, Any]) -> dict[str, list[str]]:
    """Each operation's query parameters, by its id."""
    return {
        operation["operationId"]: [
            each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"
        ]
        for methods in document["paths"].values()
        for operation in methods.values()
    }
