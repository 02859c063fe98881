"""Where the sign-in link is shown."""

import os
import pty
import shlex
import subprocess

from monitor.cli import dashboard
from monitor.config.dashboard import LINK_FILENAME, SECRET_FILENAME
from testing.cli import COMMAND, assert_refused, run_cli
from testing.daemon_process import DaemonProcess
from testing.processes import read_proc_file


def test_dashboard_prints_the_link_that_a_redirected_log_omits(tmp_path):
    with DaemonProcess(tmp_path, detector="motion") as daemon:
        expected_output = f"{daemon.url}/#secret={daemon.secret}\n"
        logged_command = shlex.split(daemon.read_log().partition(" run: ")[2].splitlines()[0])
        assert subprocess.check_output(logged_command, text=True) == expected_output
        assert run_cli("dashboard", "--config", daemon.config_path).stdout == expected_output
        assert daemon.http_get("/api/alerts").status_code == 200
        assert (tmp_path / "state" / LINK_FILENAME).stat().st_mode & 0o777 == 0o600
        process_text = [read_proc_file(pid, name) for pid in daemon.list_all_pids() for name in ("cmdline", "environ")]
        assert daemon.secret not in f"{daemon.read_log()}{daemon.read_printed_alerts()}{process_text}"
    assert_refused(run_cli("dashboard", "--state-dir", tmp_path / "state"), "No running monitor", tmp_path)


def test_run_prints_the_link_on_a_terminal(tmp_path):
    controller_fd, terminal_fd = pty.openpty()
    arguments = ["run", tmp_path / "absent.mp4", "--detector", "motion", "--listen", "127.0.0.1:0"]
    command = [*COMMAND, *arguments, "--state-dir", tmp_path / "state"]
    with subprocess.Popen(command, stderr=terminal_fd) as process, os.fdopen(controller_fd) as terminal:
        os.close(terminal_fd)
        try:
            line = next(line for line in terminal if "Listening on" in line)
        finally:
            process.terminate()
            process.wait()
    assert line.endswith(f"/#secret={(tmp_path / 'state' / SECRET_FILENAME).read_text()}")


def test_dashboard_finds_the_state_directory_of_the_systemd_unit(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(dashboard, "SYSTEMD_CONFIG_DIRECTORY", tmp_path)
    monkeypatch.setattr(dashboard, "SYSTEMD_STATE_DIRECTORY", tmp_path / "lib")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.yaml").write_text("detector: motion")
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / LINK_FILENAME).write_text("link\n")
    dashboard.print_dashboard_link(config_path=tmp_path / "config.yaml")
    dashboard.print_dashboard_link()
    assert capsys.readouterr().out == "link\nlink\n"
