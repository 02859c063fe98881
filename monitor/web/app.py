"""Assembles the ASGI application from the routes, the static files and the security middleware."""

import sqlite3
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles
from fastapi.telemetry import TelemetryConfig

from monitor.common.errors import UserError
from monitor.config.dashboard import generate_secret
from monitor.config.schema import HttpConfig
from monitor.config.secrets import Secret
from monitor.daemon.command_queue import QueueBusyError
from monitor.daemon.commands import CameraCommands
from monitor.daemon.errors import NotFoundError
from monitor.storage.alert_queries import AlertQueries
from monitor.storage.media_store import MediaStore
from monitor.web.dependencies import Services, attach_services
from monitor.web.responses import build_error_response, build_json_response, build_openapi_document
from monitor.web.routes import alerts, cameras, labels, live, model_summary, near_misses, system
from monitor.web.security import SecurityMiddleware

STATIC_DIRECTORY = Path(__file__).with_name("static")

_DISABLED_TELEMETRY = TelemetryConfig(
    tracing=False, metrics=False, logs=False, operation_spans=False, auto_configure=False
)
"""By default, environment variables can make FastAPI load an OpenTelemetry provider and export requests to it."""


def create_app(
    commands: CameraCommands,
    alert_queries: AlertQueries,
    media_store: MediaStore,
    http_config: HttpConfig,
    generated_secret: Secret | None = None,
) -> FastAPI:
    """Return the application for one daemon.

    Args:
        commands: The only interface through which the routes access the cameras.
        alert_queries: Read access to the stored alerts.
        media_store: The alerts' snapshots and clips.
        http_config: The credentials and host names to accept.
        generated_secret: The credential that requests need if `http_config` has neither a password nor a token.
            The default is a random value.
    """
    generated_secret = generated_secret or generate_secret()
    # Without `openapi_url`, FastAPI also omits its documentation pages, which load third-party scripts.
    app = FastAPI(
        title="slda-monitor", version=version("slda-monitor"), openapi_url=None, telemetry=_DISABLED_TELEMETRY
    )
    attach_services(app, Services(commands, alert_queries, media_store))
    app.add_middleware(SecurityMiddleware, http_config=http_config, generated_secret=generated_secret)
    for error_type in (RequestValidationError, UserError, QueueBusyError, sqlite3.Error):
        app.add_exception_handler(error_type, _handle_error)

    for router in (alerts.router, near_misses.router, cameras.router, model_summary.router, labels.router):
        app.include_router(router)
    app.include_router(live.create_router(commands))
    app.include_router(system.create_router(commands, None if http_config.access_secrets else generated_secret))
    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))

    @app.get("/", include_in_schema=False)
    def get_index_page() -> Response:
        return FileResponse(STATIC_DIRECTORY / "index.html")

    @app.get("/openapi.json", include_in_schema=False)
    async def get_openapi_document() -> Response:
        return build_json_response(build_openapi_document(app))

    return app


def _handle_error(_request: Request, error: Exception) -> Response:
    match error:
        case RequestValidationError():
            first_error = error.errors()[0]
            location = ".".join(str(part) for part in first_error["loc"])
            return build_error_response(HTTPStatus.UNPROCESSABLE_CONTENT, f"{location}: {first_error['msg']}.")
        case NotFoundError():
            return build_error_response(HTTPStatus.NOT_FOUND, str(error))
        case UserError():
            return build_error_response(HTTPStatus.CONFLICT, str(error))
        case QueueBusyError():
            detail = "The monitor is too busy, and nothing was changed. Try again."
            return build_error_response(HTTPStatus.SERVICE_UNAVAILABLE, detail)
        case _:
            detail = f"The database failed ({error}), and nothing was changed. Check the free disk space."
            return build_error_response(HTTPStatus.INSUFFICIENT_STORAGE, detail)
