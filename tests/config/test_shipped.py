"""The files in config/ and systemd/, checked with the programs that read them, and the documented settings."""

import json
import re
import subprocess
import sys
from functools import partial

import pytest
import yaml

from monitor.config import schema
from testing.daemon_process import DaemonProcess
from testing.documentation import read_pages
from testing.marks import requires_programs
from testing.paths import REPOSITORY_DIRECTORY
from testing.polling import wait_until
from testing.servers import BackgroundProcess, WebhookServer, find_free_port, http_client

CONFIG_DIRECTORY = REPOSITORY_DIRECTORY / "config"
SYSTEMD_DIRECTORY = REPOSITORY_DIRECTORY / "systemd"


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def query_prometheus(port, query):
    response = http_client.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": query})
    assert response.status_code != 400, response.text
    return response.status_code == 200 and response.json()["data"]["result"]


@pytest.mark.parametrize(
    "section",
    [
        schema.StandaloneConfig,
        schema.CameraConfig,
        schema.ZoneConfig,
        schema.ReceiverConfig,
        schema.HttpConfig,
        schema.RetentionConfig,
        schema.ScorerConfig,
        schema.ReaderConfig,
        schema.RemoteCameraConfig,
        schema.AuthorizedReaderConfig,
    ],
)
def test_every_setting_is_documented(section):
    manual = read_pages()
    assert [key for key in section.model_fields if not re.search(rf"[`.]{key}[`.]", manual)] == []


@requires_programs("promtool")
def test_prometheus_rules_pass_their_unit_tests():
    assert "SUCCESS" in run_command("promtool", "test", "rules", CONFIG_DIRECTORY / "prometheus-rules.test.yaml").stdout


@requires_programs("systemd-analyze")
@pytest.mark.parametrize("unit_name", sorted(path.name for path in SYSTEMD_DIRECTORY.iterdir()))
def test_systemd_unit_is_valid_and_hardened(tmp_path, unit_name):
    unit_path = tmp_path / unit_name
    text = (SYSTEMD_DIRECTORY / unit_name).read_text()
    unit_path.write_text(text.replace("/opt/slda-monitor/bin/slda-monitor", sys.executable))
    assert unit_name not in run_command("systemd-analyze", "verify", unit_path).stderr
    security_report = run_command("systemd-analyze", "security", "--offline=true", unit_path).stdout
    exposure_level = float(re.search(r"level for \S+: (\S+)", security_report)[1])
    assert exposure_level <= 2.5


@requires_programs("prometheus", "promtool")
@pytest.mark.slow
def test_grafana_queries_and_rule_metrics_return_data(tmp_path, synthetic_model, runner_video):
    panels = json.loads((CONFIG_DIRECTORY / "grafana-dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$camera", ".*") for panel in panels for target in panel["targets"]]
    queries += re.findall(r"slda_\w+", (CONFIG_DIRECTORY / "prometheus-rules.yaml").read_text())
    prometheus_port = find_free_port()
    daemon_address = f"127.0.0.1:{find_free_port()}"
    scrape_job = {
        "job_name": "slda-monitor",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [daemon_address]}],
    }
    prometheus_config_path = tmp_path / "prometheus.yaml"
    prometheus_config_path.write_text(yaml.safe_dump({"scrape_configs": [scrape_job]}))
    prometheus_flags = [
        f"--config.file={prometheus_config_path}",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address=127.0.0.1:{prometheus_port}",
    ]
    with BackgroundProcess("prometheus", *prometheus_flags, port=prometheus_port), WebhookServer() as webhook:
        settings = {
            "cameras": {'the "gate"\\': {"url": runner_video, "model": synthetic_model}},
            "http": {"listen": daemon_address},
            "receivers": {"a": {"type": "webhook", "url": webhook.url}},
        }
        with DaemonProcess(tmp_path, **settings) as daemon:
            run_command("promtool", "check", "metrics", input=daemon.http_get("/metrics").text)
            for query in queries:
                wait_until(partial(query_prometheus, prometheus_port, query), interval_s=0.3)
