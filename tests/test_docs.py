"""Check the manual's links, its references to the source, and its coverage of the public interfaces."""

import pkgutil
import re
from typing import get_args
from unittest.mock import Mock

import msgspec
import pytest
import typer.main
import yaml

from monitor.alerts.alert import Alert, AlertKind
from monitor.cli.main import app
from monitor.config import schema
from monitor.config.schema import HttpConfig
from monitor.daemon.status import CAMERA_STATES
from monitor.scoring.explanations import Cause
from monitor.transport.server import DROP_REASONS
from monitor.web.app import create_app
from monitor.web.metrics import build_metric_families
from testing.paths import REPOSITORY_DIRECTORY

DOCS_DIRECTORY = REPOSITORY_DIRECTORY / "docs"
PAGE_PATHS = sorted([*REPOSITORY_DIRECTORY.glob("*.md"), *DOCS_DIRECTORY.rglob("*.md")])
OPTION_PATTERN = re.compile(r"(?<![\w-])--[a-z][a-z-]*")

for_each_page = pytest.mark.parametrize(
    "page_path", PAGE_PATHS, ids=lambda path: str(path.relative_to(REPOSITORY_DIRECTORY))
)


def read_prose(page_path):
    """Return the text of a page without its fenced code blocks."""
    return re.sub(r"```.*?```", "", page_path.read_text(), flags=re.DOTALL)


def read_reference(filename):
    return read_prose(DOCS_DIRECTORY / "reference" / filename)


def list_anchors(page_path):
    """Return the anchors that GitHub generates for the headings of a page."""
    headings = re.findall(r"^#+ (.+)$", read_prose(page_path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def list_relative_links(page_path):
    """Return the target path and the anchor of each relative link. The anchor may be empty."""
    links = []
    for target in re.findall(r"\]\((?!https?://)([^)]+)\)", read_prose(page_path)):
        relative_path, _, anchor = target.partition("#")
        links.append(((page_path.parent / relative_path).resolve() if relative_path else page_path, anchor))
    return links


def list_command_options(group, prefix=""):
    """Return the set of options of each command in `group`, by its full name, such as "evaluate events"."""
    options_by_command = {}
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            options_by_command |= list_command_options(command, f"{prefix}{name} ")
        else:
            spellings = {spelling for parameter in command.params for spelling in parameter.opts}
            options_by_command[prefix + name] = {spelling for spelling in spellings if spelling.startswith("--")}
    return options_by_command


def find_undocumented_names(names, text):
    return [name for name in names if f"`{name}`" not in text]


OPTIONS_BY_COMMAND = list_command_options(typer.main.get_command(app))


@for_each_page
def test_relative_links_resolve(page_path):
    for target_path, anchor in list_relative_links(page_path):
        assert target_path.exists()
        if anchor:
            assert anchor in list_anchors(target_path), target_path


def test_readme_links_to_every_page():
    readme_path = REPOSITORY_DIRECTORY / "README.md"
    linked_paths = {target_path for target_path, _ in list_relative_links(readme_path)}
    assert set(PAGE_PATHS) - linked_paths - {readme_path} == set()


@for_each_page
def test_source_references_exist(page_path):
    text = page_path.read_text()
    paths = re.findall(r"`((?:config|detectors|monitor|testing|tests)/[\w./-]*)`", text)
    paths += [f"benchmarks/{name}.py" for name in re.findall(r"\bbenchmarks\.([a-z_]+)", text)]
    assert [path for path in paths if not (REPOSITORY_DIRECTORY / path).exists()] == []
    for dotted_name in re.findall(r"`(monitor(?:\.\w+)+)`", text):
        pkgutil.resolve_name(dotted_name)


@for_each_page
def test_example_commands_use_existing_options(page_path):
    for command, arguments in re.findall(
        r"(?:^ *|`|bin/)slda-monitor ((?:evaluate )?[a-z][a-z-]*)([^`#\n]*)", page_path.read_text(), re.MULTILINE
    ):
        is_prose = command not in OPTIONS_BY_COMMAND and not OPTION_PATTERN.search(arguments)
        if not is_prose:
            assert set(OPTION_PATTERN.findall(arguments)) <= OPTIONS_BY_COMMAND[command], command


@pytest.mark.parametrize("command", OPTIONS_BY_COMMAND)
def test_command_section_has_every_option(command):
    section = re.search(rf"^#+ {command}\n(.*?)^#", read_reference("commands.md"), re.DOTALL | re.MULTILINE)
    assert section, f"commands.md has no heading {command!r}"
    assert OPTIONS_BY_COMMAND[command] - set(OPTION_PATTERN.findall(section[1])) == set()


def test_settings_reference_has_every_key():
    sections = [
        value for value in vars(schema).values() if isinstance(value, type) and issubclass(value, schema.ConfigSection)
    ]
    keys = {key for section in sections for key in section.model_fields}
    text = read_reference("configuration.md")
    assert [key for key in keys if not re.search(rf"[`.]{key}[`.]", text)] == []


def test_alerts_reference_has_every_field_cause_and_state():
    field_names = [field.encode_name for field in msgspec.structs.fields(Alert)]
    names = [*field_names, *get_args(AlertKind), *get_args(Cause), *CAMERA_STATES]
    assert find_undocumented_names(names, read_reference("alerts.md")) == []


def test_metrics_reference_matches_exported_metrics():
    status = Mock(
        cameras=(),
        receivers=(),
        dropped_message_counts={},
        media_size_bytes=0,
        refused_media_count=0,
        unsaved_event_count=0,
        is_reload_ok=True,
    )
    exported_names = {
        f"{family.name}_total" if family.type == "counter" else family.name for family in build_metric_families(status)
    }
    text = read_reference("metrics.md")
    assert set(re.findall(r"^\| `(slda_\w+)`", text, re.MULTILINE)) == exported_names
    assert find_undocumented_names(DROP_REASONS, text) == []


def test_monitoring_guide_has_every_prometheus_rule():
    groups = yaml.safe_load((REPOSITORY_DIRECTORY / "config" / "prometheus-rules.yaml").read_text())["groups"]
    rule_names = [rule["alert"] for group in groups for rule in group["rules"]]
    assert find_undocumented_names(rule_names, read_prose(DOCS_DIRECTORY / "guides" / "monitoring.md")) == []


def test_api_reference_matches_routes():
    paths = create_app(Mock(), Mock(), Mock(), HttpConfig()).openapi()["paths"]
    routes = {
        f"{method.upper()} {path.format(alert_id='ID', ending=extension)}"
        for path, operations in paths.items()
        for method in operations
        for extension in ("jpg", "mp4")
    }
    assert set(re.findall(r"`((?:GET|POST|PUT|DELETE) /[^`]*)`", read_reference("api.md"))) == routes
