"""`slda-monitor scorer`."""

import signal

from monitor.cli.options import ConfigOption


def run_scorer(config_path: ConfigOption) -> None:
    """Score cameras whose readers are on other machines, and send alerts like `run`. It needs no detector weights.

    Example: slda-monitor scorer --config /etc/slda-monitor/scorer.yaml
    """
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # ServiceLoop installs the reload handler.

    from monitor.config.loader import load_config
    from monitor.config.schema import ScorerConfig

    def read_config() -> ScorerConfig:
        return load_config(ScorerConfig, config_path)

    config = read_config()

    from monitor.cli.serve import serve_daemon
    from monitor.daemon.camera_spec import build_camera_specs
    from monitor.web.server import create_listener

    serve_daemon(config, build_camera_specs(config), create_listener(*config.http.listen), read_config)
