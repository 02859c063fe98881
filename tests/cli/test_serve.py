"""Reloading the config of a running daemon."""

import sqlite3
from unittest.mock import DEFAULT, patch

import pytest

from monitor.cli.serve import serve_daemon
from monitor.common.errors import UserError
from monitor.config.curve_keys import generate_secret_key
from monitor.config.schema import ScorerConfig
from monitor.web.server import create_listener

MOCKED_NAMES = (
    "ServiceLoop",
    "create_daemon",
    "_create_transport_server",
    "create_app",
    "run_server",
    "build_camera_specs",
    "build_reader_permissions",
)


@pytest.mark.parametrize("error", [sqlite3.OperationalError("locked"), OSError(24, "EMFILE"), KeyError("c4nary")])
@pytest.mark.parametrize("failing_step", ["build_camera_specs", "build_reader_permissions", "apply_config"])
def test_reload_failure_changes_neither_the_daemon_nor_the_permissions(tmp_path, failing_step, error):
    config = ScorerConfig(listen=("127.0.0.1", 0), key_file=generate_secret_key(), readers={}, state_dir=tmp_path)
    with (
        patch.multiple("monitor.cli.serve", **dict.fromkeys(MOCKED_NAMES, DEFAULT)) as mocks,
        create_listener("127.0.0.1", 0) as listener,
    ):
        serve_daemon(config, {}, listener, lambda: config)
        reload_config = mocks["ServiceLoop"].return_value.run_until_stopped.call_args.args[1]
        daemon = mocks["create_daemon"].return_value
        transport_server = mocks["_create_transport_server"].return_value
        (mocks | {"apply_config": daemon.apply_config})[failing_step].side_effect = error
        with pytest.raises(UserError, match="Cannot reload") as raised:
            reload_config()
    assert "c4nary" not in str(raised.value)
    daemon.set_reload_result.assert_called_once_with(False)
    assert daemon.apply_config.call_count == (2 if failing_step == "apply_config" else 1)
    assert transport_server.set_permissions.call_count == 1
