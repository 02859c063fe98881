"""`slda-monitor reader`."""

import signal
import time
from contextlib import closing

from monitor.cli.options import ConfigOption
from monitor.cli.output import print_error

POLL_INTERVAL_S = 0.25


def run_reader(config_path: ConfigOption) -> None:
    """Analyse cameras until stopped, and send the measurements to a scorer on another machine.

    Example: slda-monitor reader --config /etc/slda-monitor/reader.yaml
    """
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # ServiceLoop installs the reload handler.

    from monitor.config.loader import load_config
    from monitor.config.schema import ReaderConfig

    config = load_config(ReaderConfig, config_path)

    from monitor.cli.service import ServiceLoop
    from monitor.common.systemd import notify_systemd
    from monitor.reader.spec import build_reader_assignment
    from monitor.reader.supervisor_client import SupervisorClient

    scorer_address, reader_specs = build_reader_assignment(config)
    service_loop = ServiceLoop()
    with closing(SupervisorClient(scorer_address)) as supervisor:

        def poll_supervisor() -> None:
            time.sleep(POLL_INTERVAL_S)
            supervisor.restart_if_exited()
            notify_systemd("WATCHDOG=1")

        def reload_config() -> str:
            assignment = build_reader_assignment(load_config(ReaderConfig, config_path))
            supervisor.set_readers(assignment.reader_specs, assignment.scorer_address)
            return ""

        supervisor.set_readers(reader_specs)
        public_key = config.key_file.public_key
        print_error(f"Reading for {scorer_address.endpoint} as {public_key}. Cameras: {len(reader_specs)}.")
        service_loop.run_until_stopped(poll_supervisor, reload_config)
