"""Routes for sessions, health checks and metrics."""

import time
from http import HTTPStatus

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from monitor.config.secrets import Secret
from monitor.daemon.commands import CameraCommands
from monitor.web.metrics import create_registry
from monitor.web.responses import build_json_response, describe_response
from monitor.web.sessions import Session, create_session

MAX_STATUS_AGE_S = 10.0
"""If the published status is older than this, the main loop has stalled."""


def create_router(commands: CameraCommands, session_secret: Secret | None) -> APIRouter:
    """Return the routes. `session_secret` signs session tokens, and is None if a password or token is configured."""
    router = APIRouter()
    registry = create_registry(commands.get_status)

    @router.post("/api/session", openapi_extra=describe_response(Session))
    async def issue_session() -> Response:
        """Exchange the generated secret, or a session token, for new tokens. Scripts do not need a session."""
        session = create_session(session_secret, time.time()) if session_secret else Session()
        return build_json_response(session)

    @router.get("/healthz", response_class=PlainTextResponse)
    async def check_health() -> Response:
        """Report whether the daemon is making progress. A camera that is down does not make it unhealthy."""
        status = commands.get_status()
        is_stalled = time.monotonic() - status.monotonic_s > MAX_STATUS_AGE_S
        problem = "the scorer is stalled" if is_stalled else status.problem
        if problem:
            return PlainTextResponse(f"{problem}\n", HTTPStatus.SERVICE_UNAVAILABLE)
        return PlainTextResponse("ok\n")

    @router.get("/metrics", response_class=PlainTextResponse)
    def get_metrics() -> Response:
        """Return the metrics in the Prometheus text format."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return router
