"""Run the daemon in a subprocess, and inspect its output, HTTP API and child processes."""

import json
import os
import re
import shlex
import signal
import subprocess
from contextlib import AbstractContextManager
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from monitor.config.dashboard import SECRET_FILENAME
from testing.cli import COMMAND
from testing.polling import wait_until
from testing.processes import is_process_alive, list_child_pids, read_proc_file
from testing.servers import create_http_client

_LISTENING_MARKER = "Listening on"
_STOP_TIMEOUT_S = 30


class DaemonProcess(AbstractContextManager):
    """A daemon that starts on construction, and can be stopped and restarted.

    Args:
        directory: Where the config file, standard output and standard error are written.
        arguments: The command line. By default it is `run`, with a config file made of `settings`.
        env: Additional environment variables.
        **settings: Top-level config keys. Ignored if `arguments` is given.
    """

    def __init__(self, directory, arguments=(), env=None, **settings):
        self.directory = directory
        self.config_path = directory / "config.yaml"
        self.http_client = None
        self._stdout_path = directory / "stdout"
        self._stderr_path = directory / "stderr"
        self._environment = os.environ | (env or {})
        self._arguments = arguments or ("run", "--config", self.config_path)
        if not arguments:
            self.write_config(**settings)
        self.start()

    def write_config(self, **settings):
        """Replace the config file. Unless `settings` has `http`, the daemon listens on any free loopback port."""
        config = {"http": {"listen": "127.0.0.1:0"}} | settings
        self.config_path.write_text(json.dumps(config, default=str, indent=1))

    def start(self, wait=True):
        """Start the process, appending to the output of earlier runs. If `wait`, block until it serves HTTP."""
        with self._stdout_path.open("a") as stdout_file, self._stderr_path.open("a") as stderr_file:
            self._previous_start_count = self.read_log().count(_LISTENING_MARKER)
            command = [*COMMAND, *map(str, self._arguments)]
            self.process = subprocess.Popen(command, stdout=stdout_file, stderr=stderr_file, env=self._environment)
        if wait:
            self.wait_until_listening()

    def wait_until_listening(self):
        """Block until the daemon logs its address, then set `url`, `secret` and `http_client`."""

        def has_started_or_exited():
            start_count = self.read_log().count(_LISTENING_MARKER)
            return start_count > self._previous_start_count or self.process.poll() is not None

        wait_until(has_started_or_exited)
        assert self.process.poll() is None, self.read_log()
        wait_until(lambda: "\n" in self.read_log().rpartition(_LISTENING_MARKER)[2])
        address_line = self.read_log().rpartition(_LISTENING_MARKER)[2].splitlines()[0]
        self.url = re.search(r"\S+", address_line)[0].rstrip(".").replace("0.0.0.0", "127.0.0.1")
        self.secret = None
        dashboard_command = address_line.partition(" run: ")[2]
        if dashboard_command:
            state_directory = Path(shlex.split(dashboard_command)[-1])
            self.secret = (state_directory / SECRET_FILENAME).read_text().strip()
        if self.http_client:
            self.http_client.close()
        self.http_client = create_http_client(self.url, self.secret)

    def read_log(self):
        """Return the standard error of all runs so far."""
        return self._stderr_path.read_text()

    def read_printed_alerts(self):
        """Return the JSON object on each complete line of the standard output of all runs so far."""
        complete_lines = self._stdout_path.read_text().split("\n")[:-1]
        return [json.loads(line) for line in complete_lines]

    def http_get(self, path, **options):
        """Send an authenticated GET request, and return the response."""
        return self.http_client.get(path, **options)

    def get_camera_status(self, camera_name):
        """Return the entry of /api/cameras for `camera_name`."""
        return next(camera for camera in self.http_get("/api/cameras").json() if camera["name"] == camera_name)

    def get_metrics(self):
        """Return metric values by name and label values, such as `("slda_camera_up", "gate")`."""
        families = text_string_to_metric_families(self.http_get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return {(sample.name, *sample.labels.values()): sample.value for sample in samples}

    def list_supervisor_pids(self):
        """Return the process ids of the daemon's reader supervisors."""
        return [pid for pid in list_child_pids(self.process.pid) if "supervisor" in read_proc_file(pid, "cmdline")]

    def list_reader_pids(self):
        """Return the process ids of the running readers."""
        pids = [pid for supervisor_pid in self.list_supervisor_pids() for pid in list_child_pids(supervisor_pid)]
        return [pid for pid in pids if is_process_alive(pid)]

    def list_all_pids(self):
        """Return the process ids of the daemon, its children and the readers, in that order."""
        return [self.process.pid, *list_child_pids(self.process.pid), *self.list_reader_pids()]

    def stop(self, signal_number=signal.SIGTERM):
        """Send `signal_number` to the daemon, and return its exit status."""
        self.process.send_signal(signal_number)
        return self.process.wait(_STOP_TIMEOUT_S)

    def __exit__(self, exception_type, *_):
        self.stop()
        self.http_client.close()
        if exception_type:
            print(self.read_log())
