"""Run the `reader` and `scorer` commands as if on separate hosts, in an isolated network."""

import json
import os
import subprocess
from contextlib import AbstractContextManager, ExitStack

import pytest

from monitor.config.curve_keys import generate_secret_key, write_secret_key
from testing.cli import COMMAND

_STOP_TIMEOUT_S = 30


class RemoteHost(AbstractContextManager):
    """A directory with a key and a config file, in which one command runs.

    Args:
        directory: The directory to create.
        command_name: "reader" or "scorer".
        command_prefix: A program that wraps the command, with its arguments.

    Attributes:
        public_key: The host's public key, as it is written in a config file.
        secret_key_hex: The host's secret key, to search for in output.
    """

    def __init__(self, directory, command_name, command_prefix=()):
        directory.mkdir()
        self.directory = directory
        self.config_path = directory / "config.yaml"
        self.process = None
        self._command = [*command_prefix, *COMMAND, command_name, "--config", self.config_path]
        self._stdout_path = directory / "stdout"
        self._stderr_path = directory / "stderr"
        secret_key = generate_secret_key()
        write_secret_key(secret_key, directory / "key")
        self.public_key = repr(secret_key.public_key)
        self.secret_key_hex = secret_key.data.hex()

    def write_config(self, **settings):
        """Replace the config file with `settings` and the host's `key_file`."""
        self.config_path.write_text(json.dumps({"key_file": "key"} | settings, default=str))

    def start(self):
        """Start the command, without waiting for it."""
        with self._stdout_path.open("a") as stdout_file, self._stderr_path.open("a") as stderr_file:
            self.process = subprocess.Popen(self._command, stdout=stdout_file, stderr=stderr_file)

    def read_log(self):
        """Return the command's standard error."""
        return self._stderr_path.read_text()

    def read_printed_alerts(self):
        """Return the JSON object on each complete line of the command's standard output."""
        complete_lines = self._stdout_path.read_text().split("\n")[:-1]
        return [json.loads(line) for line in complete_lines]

    def __exit__(self, exception_type, *_):
        if self.process is None:
            return
        self.process.terminate()
        self.process.wait(_STOP_TIMEOUT_S)
        if exception_type:
            print(self.directory.name, self.read_log(), self.read_printed_alerts(), sep="\n")


class IsolatedNetwork(ExitStack):
    """One network namespace for each host. They can reach only each other.

    Entering the context skips the test if namespaces cannot be created.

    Args:
        bridge_host: The host that has the bridge. Its address is `BRIDGE_ADDRESS`.
        *other_hosts: The names of the other hosts.
    """

    BRIDGE_ADDRESS = "192.0.2.1"

    def __init__(self, bridge_host, *other_hosts):
        super().__init__()
        self._bridge_host = bridge_host
        self._namespace_by_host = {host: f"slda-{os.getpid()}-{host}" for host in (bridge_host, *other_hosts)}

    def __enter__(self):
        with ExitStack() as cleanup:
            for host_number, (host, namespace) in enumerate(self._namespace_by_host.items(), 1):
                if subprocess.run(["ip", "netns", "add", namespace], capture_output=True).returncode != 0:
                    pytest.skip("network namespaces cannot be created on this machine")
                cleanup.callback(subprocess.run, ["ip", "netns", "delete", namespace])
                if host == self._bridge_host:
                    self._run_ip(host, "link add net type bridge")
                else:
                    self._run_ip(self._bridge_host, f"link add {host} up type veth peer name net netns {namespace}")
                    self.connect_host(host)
                self._run_ip(host, f"address add 192.0.2.{host_number}/24 dev net")
                self._run_ip(host, "link set net up")
                self._run_ip(host, "link set lo up")
            self.push(cleanup.pop_all())
        return self

    def get_command_prefix(self, host):
        """Return the arguments that run a command in the namespace of `host`."""
        return "ip", "netns", "exec", self._namespace_by_host[host]

    def connect_host(self, host):
        """Attach `host` to the bridge."""
        self._run_ip(self._bridge_host, f"link set {host} master net")

    def disconnect_host(self, host):
        """Detach `host` from the bridge. Its packets are dropped, and neither side gets an error."""
        self._run_ip(self._bridge_host, f"link set {host} nomaster")

    def _run_ip(self, host, arguments):
        subprocess.run(["ip", "-n", self._namespace_by_host[host], *arguments.split()], check=True)
