"""`slda-monitor demo`: the daemon with one synthetic camera, and a model trained on rendered video."""

import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.output import ConsoleProgress, print_error, show_progress
from monitor.common.errors import UserError

if TYPE_CHECKING:
    from monitor.config.schema import StandaloneConfig
    from monitor.daemon.camera_spec import CameraSpec
    from monitor.daemon.status import DaemonStatus
    from monitor.synthetic.scenario import EventKind

CAMERA_NAME = "square"
DETECTOR_NAME = "motion"

TRAINING_SEED = 1
TRAINING_DURATION_S = 60
TRAINING_PEOPLE_PER_MINUTE = 24

LIVE_SEED = 2
LIVE_PEOPLE_PER_MINUTE = 10
LIVE_EVENTS: tuple[tuple[float, EventKind], ...] = ((0.5, "running"), (2, "pacing"))
LIVE_MARGIN_S = 2
MAX_LIVE_DURATION_S = 90  # A longer demo loops the video, which bounds the rendering time.
LAST_ARRIVAL_S = 75  # The scene has time to empty before the video loops.


class _DemoTimer:
    """Ends the demo `duration_s` after its camera has connected."""

    def __init__(self, duration_s: float) -> None:
        self._duration_s = duration_s
        self._deadline_s: float | None = None

    def poll_expiry(self, status: DaemonStatus) -> bool:
        """Start the timer if the camera has connected, and return whether it has expired."""
        if self._deadline_s is None and status.cameras[0].state != "connecting":
            self._deadline_s = time.monotonic() + self._duration_s
        return self._deadline_s is not None and time.monotonic() > self._deadline_s


def run_demo(
    duration_s: Annotated[int, typer.Option("--seconds", min=1, metavar="N", help="The monitoring time.")] = 60,
) -> None:
    """Render a synthetic square with people, train a model on it, and monitor it. Needs no camera, weights or network.

    Example: slda-monitor demo --seconds 90
    """
    from monitor.cli.serve import serve_daemon
    from monitor.web.server import create_listener

    with TemporaryDirectory(prefix="slda-monitor-") as directory:
        print_error("Rendering a synthetic square with people, and learning how they move.")
        with show_progress("Training") as progress:
            config = _prepare_demo(Path(directory), duration_s, progress)
            camera_specs = _build_looping_camera_specs(config)
        host, port = config.http.listen
        try:
            listener = create_listener(host, port)
        except UserError:
            listener = create_listener(host, 0)
        print_error(f"Monitoring it for {duration_s} s. Most people walk. One runs, and one paces back and forth.")
        serve_daemon(config, camera_specs, listener, lambda: config, _DemoTimer(duration_s).poll_expiry)


def _prepare_demo(directory: Path, duration_s: float, progress: ConsoleProgress) -> StandaloneConfig:
    """Write the camera's video and model to `directory`, and return a config that uses them."""
    from concurrent.futures import ThreadPoolExecutor

    from monitor.batch.codebook_training import train_codebook
    from monitor.batch.extraction import extract_with_descriptors
    from monitor.config.schema import CameraConfig, StandaloneConfig
    from monitor.config.urls import Address
    from monitor.model.serialization import save_model
    from monitor.synthetic.renderer import render_video
    from monitor.synthetic.scenario import generate_scenario
    from monitor.training.trainer import train_model

    live_path = directory / "square.mp4"
    model_path = directory / "square.model"
    live_actors = generate_scenario(LIVE_SEED, LAST_ARRIVAL_S, LIVE_EVENTS, LIVE_PEOPLE_PER_MINUTE)
    live_duration_s = min(duration_s + LIVE_MARGIN_S, MAX_LIVE_DURATION_S)
    with ThreadPoolExecutor(1) as executor:
        live_rendering = executor.submit(render_video, live_path, live_actors, live_duration_s)
        actors = generate_scenario(TRAINING_SEED, TRAINING_DURATION_S, people_per_minute=TRAINING_PEOPLE_PER_MINUTE)
        training_path = render_video(directory / "training.mp4", actors, TRAINING_DURATION_S)
        with extract_with_descriptors([training_path], DETECTOR_NAME, progress) as extracted_recordings:
            codebook, recordings = train_codebook(extracted_recordings)
        save_model(train_model(recordings, codebook, DETECTOR_NAME), model_path)
        live_rendering.result()
    camera = CameraConfig(url=Address(str(live_path)), model=model_path)
    return StandaloneConfig(cameras={CAMERA_NAME: camera}, state_dir=directory / "state")


def _build_looping_camera_specs(config: StandaloneConfig) -> dict[str, CameraSpec]:
    from monitor.daemon.camera_spec import build_camera_specs

    camera_spec = build_camera_specs(config)[CAMERA_NAME]
    reader_spec = camera_spec.reader_spec
    looping_reader_spec = replace(reader_spec, source=replace(reader_spec.source, loop=True))
    return {CAMERA_NAME: replace(camera_spec, reader_spec=looping_reader_spec)}
