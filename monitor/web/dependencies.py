"""The values that FastAPI injects into route handlers."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, FastAPI, Request

from monitor.daemon.commands import CameraCommands
from monitor.daemon.errors import NotFoundError
from monitor.storage.alert_queries import AlertQueries, StoredAlert
from monitor.storage.media_store import MediaStore


@dataclass(frozen=True)
class Services:
    """The parts of the daemon that HTTP threads may use. All of them are thread-safe."""

    commands: CameraCommands
    alert_queries: AlertQueries
    media_store: MediaStore


def attach_services(app: FastAPI, services: Services) -> None:
    """Make `services` available to the handlers of `app`."""
    app.state.services = services


# FastAPI calls asynchronous dependencies inline, which saves a round trip to its thread pool.
async def _get_services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


async def _get_commands(services: Annotated[Services, Depends(_get_services)]) -> CameraCommands:
    return services.commands


async def _get_alert_queries(services: Annotated[Services, Depends(_get_services)]) -> AlertQueries:
    return services.alert_queries


async def _get_media_store(services: Annotated[Services, Depends(_get_services)]) -> MediaStore:
    return services.media_store


CommandsDependency = Annotated[CameraCommands, Depends(_get_commands)]
AlertQueriesDependency = Annotated[AlertQueries, Depends(_get_alert_queries)]
MediaStoreDependency = Annotated[MediaStore, Depends(_get_media_store)]


def load_alert(alert_queries: AlertQueries, alert_id: str) -> StoredAlert:
    """Return the alert with `alert_id`.

    Raises:
        NotFoundError: It is not stored.
    """
    stored_alert = alert_queries.find_alert(alert_id)
    if stored_alert is None:
        raise NotFoundError("There is no such alert. It may be older than `retention.days`.")
    return stored_alert
