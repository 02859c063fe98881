"""JSON responses and their OpenAPI schemas. Bodies are encoded with msgspec, whose types FastAPI cannot describe."""

from collections.abc import Mapping
from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.responses import JSONResponse, Response

_SCHEMA_REFERENCE_TEMPLATE = "#/components/schemas/{name}"
_COMPONENTS_KEY = "x-schemas"
"""The key under which an operation holds its schemas until `build_openapi_document` moves them to `components`."""

_ERROR_SCHEMA = {"type": "object", "properties": {"detail": {"type": "string"}}, "required": ["detail"]}
_AUTHENTICATION_SCHEMES = ("basic", "bearer")


def build_json_response(value: object) -> Response:
    """Return a response with status 200 and `value` as its body."""
    return Response(msgspec.json.encode(value), media_type="application/json")


def build_error_response(status_code: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    """Return a response in the API's error format. `detail` is shown to the user."""
    return JSONResponse({"detail": detail}, status_code, headers)


def describe_response(response_type: object) -> dict[str, Any]:
    """Return the `openapi_extra` argument for a route whose JSON body has the type `response_type`."""
    (schema,), components = msgspec.json.schema_components([response_type], ref_template=_SCHEMA_REFERENCE_TEMPLATE)
    return {
        "responses": {"200": {"content": {"application/json": {"schema": schema}}}},
        _COMPONENTS_KEY: components,
    }


def build_openapi_document(app: FastAPI) -> dict[str, Any]:
    """Return FastAPI's document for `app`, completed with the response schemas, error format and authentication."""
    document = app.openapi()
    schemas = document["components"]["schemas"]
    for operations in document["paths"].values():
        for operation in operations.values():
            schemas |= operation.pop(_COMPONENTS_KEY, {})
    schemas["HTTPValidationError"] = _ERROR_SCHEMA
    schemas.pop("ValidationError", None)
    document["components"]["securitySchemes"] = {
        scheme: {"type": "http", "scheme": scheme} for scheme in _AUTHENTICATION_SCHEMES
    }
    # The empty requirement marks authentication as optional.
    security_requirements: list[dict[str, list[str]]] = [{}]
    security_requirements += [{scheme: []} for scheme in _AUTHENTICATION_SCHEMES]
    return document | {"security": security_requirements}
