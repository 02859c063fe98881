"""The running camera pipelines, and the isolation of their failures."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from monitor.common.errors import format_unexpected_error
from monitor.daemon.camera_pipeline import CameraPipeline
from monitor.daemon.errors import NotFoundError

logger = logging.getLogger(__name__)


class CameraRegistry(Mapping[str, CameraPipeline]):
    """The pipelines by camera name, in config order. Only the main loop may use it.

    Args:
        count_failure: Called once for each unexpected exception in a pipeline.
    """

    def __init__(self, count_failure: Callable[[], None]) -> None:
        self._count_failure = count_failure
        self._pipelines: dict[str, CameraPipeline] = {}
        self._last_error_messages: dict[str, str] = {}

    def __getitem__(self, camera_name: str) -> CameraPipeline:
        return self._pipelines[camera_name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._pipelines)

    def __len__(self) -> int:
        return len(self._pipelines)

    def require_pipeline(self, camera_name: str) -> CameraPipeline:
        """Return the camera's pipeline, or raise `NotFoundError`."""
        if camera_name not in self._pipelines:
            raise NotFoundError("There is no such camera.")
        return self._pipelines[camera_name]

    def set_pipelines(self, pipelines: Mapping[str, CameraPipeline]) -> None:
        """Replace all pipelines. The caller closes those that it removes."""
        self._last_error_messages = {
            camera_name: message
            for camera_name, message in self._last_error_messages.items()
            if camera_name in pipelines and pipelines[camera_name] is self._pipelines.get(camera_name)
        }
        self._pipelines = dict(pipelines)

    @contextmanager
    def isolate_failure(self, pipeline: CameraPipeline) -> Iterator[None]:
        """Report and suppress any exception in the body, so that the other cameras continue."""
        try:
            yield
        except Exception as error:
            self.report_failure(pipeline, error)

    def report_failure(self, pipeline: CameraPipeline, error: Exception) -> None:
        """Count `error`, and log it unless it repeats the camera's previous error."""
        self._count_failure()
        message = format_unexpected_error(error)
        if message != self._last_error_messages.get(pipeline.name):
            logger.error(f"{pipeline.name}: {message}")
        self._last_error_messages[pipeline.name] = message
