"""The OpenAPI description of `POST /predict`, with this model's own columns and classes."""

from typing import Any

import numpy as np

from zoo.inference.predictor import Predictor
from zoo.serving import limits
from zoo.serving.describing import ModelFacts, TableColumn
from zoo.serving.forms import FIELD
from zoo.serving.options import Query
from zoo.serving.pictures import KINDS

type Schema = dict[str, Any]
_NUMBER: Schema = {"type": ["number", "null"]}
_CELL: Schema = {"type": ["number", "string", "boolean", "null"]}
_FILE: Schema = {"type": "string", "format": "binary"}
_RANKS_LISTED = 5
ERRORS = {
    400: "The body is malformed.",
    401: "The token is missing or wrong.",
    403: "The Host is unexpected, or the request is from another site's page.",
    408: "The body came too slowly.",
    413: "The request is past a limit.",
    415: "The model does not take this kind of body.",
    422: "A file, a cell or a query parameter is wrong. The message names it.",
    503: "Too many requests are waiting.",
}


def _object(properties: Schema, required: list[str]) -> Schema:
    return {"type": "object", "properties": properties, "required": required}


def error_responses(*statuses: int) -> dict[int | str, Schema]:
    content = {"application/json": {"schema": _object({"detail": {"type": "string"}}, ["detail"])}}
    return {str(status): {"description": ERRORS[status], "content": content} for status in statuses}


def _cell(column: TableColumn) -> Schema:
    """Each kind takes other types too, as a file's cells do: "1,200" for a number, or 3 for a category."""
    own = {
        "number": {"type": "number"},
        "date": {"type": "string", "format": "date"},
        "category": {"type": "string", "enum": column.categories or [""]},
    }[column.kind]
    unit = f" in {column.unit}" if column.unit else ""
    return {"description": f"A {column.kind}{unit}, or null.", "anyOf": [own, _CELL], "examples": [column.usual]}


def _row(facts: ModelFacts) -> Schema:
    if columns := facts.input.columns:
        named = _object({column.name: _cell(column) for column in columns}, [column.name for column in columns])
        named |= {"additionalProperties": _CELL, "examples": [{column.name: column.usual for column in columns}]}
        return {"anyOf": [named, {"type": "array", "items": _CELL, "description": "The cells in the columns' order."}]}
    shape = " x ".join(map(str, facts.input.shape))
    return {"type": "array", "description": f"One input's {shape} numbers, nested or flat."}


def _bodies(facts: ModelFacts) -> Schema:
    rows = {"type": "array", "items": _row(facts), "minItems": 1, "description": f"Up to {limits.ROWS:,}."}
    files = {"type": "array", "items": _FILE, "minItems": facts.input.count, "description": f"Up to {limits.FILES}."}
    bodies = {"application/json": _object({"rows": rows}, ["rows"])}
    if facts.input.kind == "table":
        bodies |= {"text/csv": {"type": "string"}, "multipart/form-data": _object({FIELD: files}, [FIELD])}
    elif facts.input.kind == "image":
        one = {"application/octet-stream": _FILE | {"description": f"One {KINDS} picture."}}
        bodies = (
            {"multipart/form-data": _object({FIELD: files}, [FIELD])} | (one if facts.input.count == 1 else {}) | bodies
        )
    return {media_type: {"schema": schema} for media_type, schema in bodies.items()}


def _prediction(predictor: Predictor, facts: ModelFacts) -> Schema:
    """The task shows its columns on two made-up rows of outputs."""
    task, text = predictor.task, {"type": "string"}
    outputs = np.repeat(np.array([[0], [1]], np.float32), task.width, axis=1)
    always = [*task.inputs, *task.columns(outputs), "unfamiliar"]
    properties: Schema = dict.fromkeys(task.inputs, text)
    for name, cells in task.columns(outputs, _RANKS_LISTED, probabilities=True).items():
        is_class = all(cell in facts.classes for cell in cells)
        properties[name] = (
            text | {"enum": facts.classes} if is_class else text if isinstance(cells[0], str) else _NUMBER
        )
    properties["unfamiliar"] = {"type": ["boolean", "null"], "description": "null if the model cannot tell."}
    if "interval" in facts.parameters:
        ends = [name.replace("prediction", end, 1) for name in task.columns(outputs) for end in ("low", "high")]
        properties |= dict.fromkeys(ends, _NUMBER)
    if "explain" in facts.parameters:
        properties["unfamiliar_because"] = text
        if names := [column.name for column in facts.input.columns]:
            properties |= {"average": _NUMBER, "contributions": _object(dict.fromkeys(names, _NUMBER), names)}
        else:
            properties["heat_map"] = text | {"description": "A PNG picture, as a data URL."}
    return _object(properties, always)


def _parameter(name: str) -> Schema:
    schema = Query.model_json_schema()["properties"][name]
    schema = {"description": schema["description"], **schema["anyOf"][0]} if "anyOf" in schema else schema
    return {"name": name, "in": "query", "description": schema.pop("description"), "schema": schema}


def predict_operation(predictor: Predictor, facts: ModelFacts) -> Schema:
    answer = _object({"predictions": {"type": "array", "items": _prediction(predictor, facts)}}, ["predictions"])
    content = {"application/json": {"schema": answer}, "text/csv": {"schema": {"type": "string"}}}
    return {
        "operationId": "predict",
        "summary": "Predict",
        "parameters": list(map(_parameter, facts.parameters)),
        "requestBody": {"required": True, "content": _bodies(facts)},
        "responses": {"200": {"description": "One for each input, in order.", "content": content}}
        | error_responses(*ERRORS),
    }
