"""Load a config file, or build cameras from the sources on the command line.

Every error is a one-line `UserError` of the form `FILE:LINE: SETTING: MESSAGE`, which contains no secret.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, cast

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from monitor.common.errors import UserError
from monitor.config.field_types import DetectorName, ValidationContext
from monitor.config.schema import (
    CameraConfig,
    ReaderConfig,
    ScorerConfig,
    SettingConflictError,
    StandaloneConfig,
)
from monitor.config.urls import parse_source
from monitor.config.yaml_parser import MAX_NAME_LENGTH, YamlDocumentError, YamlValue, YamlValueError, parse_yaml

MAX_FILE_BYTES = 256 * 1024

type AnyConfig = StandaloneConfig | ScorerConfig | ReaderConfig

_WRONG_COMMAND_MESSAGES: dict[type[AnyConfig], str] = {
    StandaloneConfig: "the file has neither `readers` nor `scorer`, so it is a config for `slda-monitor run`",
    ScorerConfig: "the file has `readers`, so it is a config for `slda-monitor scorer`",
    ReaderConfig: "the file has `scorer`, so it is a config for `slda-monitor reader`",
}


class _LocatedError(NamedTuple):
    line_number: int
    message: str


def load_config[Config: AnyConfig](config_type: type[Config], path: Path) -> Config:
    """Load a config that must be of `config_type`."""
    return _load_file(path, [config_type])


def load_daemon_config(path: Path) -> StandaloneConfig | ScorerConfig:
    """Load the config of `run` or `scorer`, which have receivers and a state directory."""
    config_types: list[type[StandaloneConfig | ScorerConfig]] = [StandaloneConfig, ScorerConfig]
    return _load_file(path, config_types)


def load_any_config(path: Path) -> AnyConfig:
    """Load the config of `run`, `scorer` or `reader`. Its top-level keys determine the type."""
    return _load_file(path, list(_WRONG_COMMAND_MESSAGES))


def create_cameras_from_sources(
    sources: Sequence[str], model_path: Path | None, detector: DetectorName | None
) -> dict[str, CameraConfig]:
    """Return one camera for each of `sources`, with a unique name derived from its host or file name."""
    cameras: dict[str, CameraConfig] = {}
    for source_number, source in enumerate(sources, 1):
        try:
            url = parse_source(source, Path.cwd())
        except ValueError as error:
            raise UserError(f"Source {source_number}: {error}.") from None
        base_name = url.parts.hostname or Path(url.text).stem
        name = re.sub(r"[^\w. -]", "_", base_name)[:MAX_NAME_LENGTH] or "camera"
        while name in cameras:
            name = f"{name}-{source_number}"
        cameras[name] = CameraConfig(url=url, model=model_path, detector=detector)
    return cameras


def _load_file[Config: AnyConfig](path: Path, allowed_types: Sequence[type[Config]]) -> Config:
    """Load a config of one of `allowed_types`. Relative paths are resolved against the file's directory."""
    try:
        with path.open("rb") as config_file:
            data = config_file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise YamlDocumentError(f"a config file is at most {MAX_FILE_BYTES // 1024} KiB. Check the path")
        root = parse_yaml(data)
        if root is None:
            raise YamlDocumentError("the file has no settings. Add `cameras:`, with a name and a `url` for each")
        return _validate_document(root, _select_config_type(root, allowed_types), path.absolute().parent)
    except OSError as error:
        raise UserError(f"{path}: cannot read the config ({error.strerror}). Check the path.") from None
    except YamlDocumentError as error:
        location = str(path) if error.line_number is None else f"{path}:{error.line_number}"
        terminator = "" if str(error).endswith("?") else "."
        raise UserError(f"{location}: {error}{terminator}") from None
    except RecursionError:
        raise UserError(f"{path}: nested too deeply, or an alias contains itself. Reduce the nesting.") from None


def _select_config_type[Config: AnyConfig](root: YamlValue, allowed_types: Sequence[type[Config]]) -> type[Config]:
    keys = root.literal_keys
    if not keys:
        return allowed_types[0]
    detected_type: type[AnyConfig] = StandaloneConfig
    if "readers" in keys:
        detected_type = ScorerConfig
    elif "scorer" in keys:
        detected_type = ReaderConfig
    for allowed_type in allowed_types:
        if allowed_type is detected_type:
            return allowed_type
    raise YamlDocumentError(f"{_WRONG_COMMAND_MESSAGES[detected_type]}. Use it with that command")


def _validate_document[Config: AnyConfig](root: YamlValue, config_type: type[Config], base_directory: Path) -> Config:
    """Validate `root`, and report the error that comes first in the file."""
    try:
        config = config_type.model_validate(root, context=ValidationContext(base_directory))
    except ValidationError as error:
        located_errors = [_locate_error(details, root) for details in error.errors(include_url=False)]
        first_error = min(located_errors, key=lambda located_error: located_error.line_number)
        raise YamlDocumentError(first_error.message, first_error.line_number) from None
    if not isinstance(config, ReaderConfig) and "state_dir" not in root.literal_keys:
        # systemd sets STATE_DIRECTORY for a unit with `StateDirectory=`.
        state_directory = Path(os.environ.get("STATE_DIRECTORY", base_directory / config.state_dir))
        config = config.model_copy(update={"state_dir": state_directory})
    return cast(Config, config)


def _locate_error(details: ErrorDetails, root: YamlValue) -> _LocatedError:
    """Return the line number of a pydantic error, and its message prefixed with the path of the setting."""
    setting_path = details["loc"]
    cause = details.get("ctx", {}).get("error")
    message = str(cause or details["msg"])
    line_number = root.find_descendant(setting_path).line_number
    if details["type"] == "missing":
        message = f"`{setting_path[-1]}` is missing. Add it"
        setting_path = setting_path[:-1]
    elif isinstance(cause, YamlValueError):
        line_number = cause.line_number
    elif isinstance(cause, SettingConflictError):
        setting_path += cause.setting_path
        line_number = root.find_descendant(setting_path).key_line_number
    keys = [element for element in setting_path if isinstance(element, str)]
    return _LocatedError(line_number, f"{'.'.join(keys)}: {message}" if keys else message)
