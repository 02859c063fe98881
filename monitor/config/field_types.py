"""The pydantic types of settings.

Each type has a validator that converts a `YamlValue` to a Python value. A value passed from Python code skips the
conversion and must already have the right type.
"""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo, model_validator

from monitor.config import urls
from monitor.config.curve_keys import PublicKey, SecretKey, parse_public_key, read_secret_key
from monitor.config.paths import resolve_path, resolve_readable_file
from monitor.config.schedule import WeeklyInterval, parse_weekly_interval
from monitor.config.secrets import Secret, read_secret
from monitor.config.urls import Address
from monitor.config.yaml_parser import MAX_NAME_LENGTH, YamlValue, YamlValueError, is_valid_name

DetectorName = Literal["yolox", "motion"]
RotationDegrees = Literal[0, 90, 180, 270]
ZoneAction = Literal["ignore", "alert"]
ReceiverType = Literal["webhook", "alertmanager", "mqtt"]

_DECIMAL_PATTERN = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*")
_SETTING_KEY_PATTERN = re.compile(r"[\w -]{1,40}")
_MIN_SUGGESTION_SIMILARITY = 0.55
_BOOLEANS_BY_TEXT = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class ValidationContext:
    """The pydantic context for validating a file. Relative paths are resolved against `base_directory`."""

    base_directory: Path


class ConfigSection(BaseModel):
    """The base class of all config mappings: immutable, strictly typed, and closed to unknown keys."""

    model_config = ConfigDict(
        strict=True,
        frozen=True,
        extra="forbid",
        hide_input_in_errors=True,
        defer_build=True,  # A command uses only some of the models.
    )

    @model_validator(mode="before")
    @classmethod
    def _read_yaml_mapping(cls, value: object) -> object:
        if not isinstance(value, YamlValue):
            return value
        known_keys = list(cls.model_fields)
        entries = value.read_mapping(f"{known_keys[0]}: ...")
        for key, entry in entries.items():
            if key not in known_keys:
                # In `{password: a,b}` the rest of the password becomes a key, which must not be printed.
                may_be_secret = not _SETTING_KEY_PATTERN.fullmatch(key) or (entry.is_null and value.is_flow_mapping)
                subject = "unknown key" if may_be_secret else f"unknown key `{key}`"
                raise YamlValueError(f"{subject}. {_suggest_key(key, known_keys)}", entry.key_line_number)
        return entries


def _suggest_key(unknown_key: str, known_keys: list[str]) -> str:
    normalized_key = unknown_key.lower()[:MAX_NAME_LENGTH]
    similar_keys = difflib.get_close_matches(normalized_key, known_keys, n=1, cutoff=_MIN_SUGGESTION_SIMILARITY)
    if similar_keys:
        return f"Did you mean `{similar_keys[0]}`?"
    return f"Check its indentation. Valid keys here: {', '.join(known_keys)}"


def _create_text_validator(parse_text: Callable[[str], object]) -> BeforeValidator:
    def convert_value(value: object) -> object:
        return parse_text(value.read_text()) if isinstance(value, YamlValue) else value

    return BeforeValidator(convert_value)


def _create_path_validator(parse_path: Callable[[str, Path], object]) -> BeforeValidator:
    """Return a validator that calls `parse_path(text, base_directory)`."""

    def convert_value(value: object, info: ValidationInfo[ValidationContext]) -> object:
        return parse_path(value.read_text(), info.context.base_directory) if isinstance(value, YamlValue) else value

    return BeforeValidator(convert_value)


def _create_choice_validator(literal_type: object) -> BeforeValidator:
    """Return a validator that accepts the members of `literal_type`, ignoring case."""
    choices = {str(choice): choice for choice in get_args(literal_type)}

    def parse_choice(text: str) -> object:
        normalized_text = text.strip().lower()
        if normalized_text not in choices:
            raise ValueError(f"choose from {', '.join(choices)}")
        return choices[normalized_text]

    return _create_text_validator(parse_choice)


def _create_number_validator(minimum: float, maximum: float) -> BeforeValidator:
    """Return a validator that accepts a decimal number from `minimum` to `maximum`, inclusive."""

    def parse_number(text: str) -> float:
        if not _DECIMAL_PATTERN.fullmatch(text) or not minimum <= float(text) <= maximum:
            raise ValueError(
                f"give a number from {minimum:g} to {maximum:g}, with no unit and with a point for decimals"
            )
        return float(text)

    return _create_text_validator(parse_number)


def _read_sequence(value: object) -> object:
    return value.read_sequence() if isinstance(value, YamlValue) else value


def _read_named_sections(value: object) -> object:
    if not isinstance(value, YamlValue):
        return value
    entries = value.read_mapping("a-name:")
    for name, entry in entries.items():
        if not is_valid_name(name):
            message = f"a name is 1 to {MAX_NAME_LENGTH} printable characters, and is not a URL"
            raise YamlValueError(message, entry.key_line_number)
    return entries


def _parse_receiver_url(text: str) -> Address:
    return urls.parse_url(text, urls.RECEIVER_SCHEMES)


def _parse_time_zone(text: str) -> ZoneInfo:
    try:
        return ZoneInfo(text.strip())
    except KeyError, ValueError, OSError:
        raise ValueError("give the name of a time zone, such as Europe/Berlin") from None


def _parse_boolean(text: str) -> bool:
    try:
        return _BOOLEANS_BY_TEXT[text.strip().lower()]
    except KeyError:
        raise ValueError("give true or false") from None


def _parse_mqtt_topic(text: str) -> str:
    if not re.fullmatch(r"[\w-]+(/[\w-]+)*", text):
        raise ValueError("use letters, digits, `-`, `_` and `/`")
    return text


type SequenceField[Item] = Annotated[tuple[Item, ...], BeforeValidator(_read_sequence)]
type NamedSectionsField[Section] = Annotated[dict[str, Section], BeforeValidator(_read_named_sections)]

TextField = Annotated[str, _create_text_validator(str)]
BooleanField = Annotated[bool, _create_text_validator(_parse_boolean)]
MqttTopicField = Annotated[str, _create_text_validator(_parse_mqtt_topic)]
TimeZoneField = Annotated[ZoneInfo, _create_text_validator(_parse_time_zone)]
ScheduleField = SequenceField[Annotated[WeeklyInterval, _create_text_validator(parse_weekly_interval)]]

DetectorField = Annotated[DetectorName, _create_choice_validator(DetectorName)]
RotationField = Annotated[RotationDegrees, _create_choice_validator(RotationDegrees)]
ZoneActionField = Annotated[ZoneAction, _create_choice_validator(ZoneAction)]
ReceiverTypeField = Annotated[ReceiverType, _create_choice_validator(ReceiverType)]

FractionField = Annotated[float, _create_number_validator(0, 1)]
FalseAlertRateField = Annotated[float, _create_number_validator(0.001, 100_000)]
FiringDurationField = Annotated[float, _create_number_validator(0, 86_400)]
RetentionDaysField = Annotated[float, _create_number_validator(0.01, 3650)]
MegabytesField = Annotated[float, _create_number_validator(0, 10_000_000)]

PathField = Annotated[Path, _create_path_validator(resolve_path)]
ReadableFileField = Annotated[Path, _create_path_validator(resolve_readable_file)]

SourceField = Annotated[Address, _create_path_validator(urls.parse_source)]
ReceiverUrlField = Annotated[Address, _create_text_validator(_parse_receiver_url)]
ExternalUrlField = Annotated[str, _create_text_validator(urls.parse_external_url)]
ListenAddressField = Annotated[tuple[str, int], _create_text_validator(urls.parse_listen_address)]
ScorerAddressField = Annotated[tuple[str, int], _create_text_validator(urls.parse_scorer_address)]

SecretField = Annotated[Secret, _create_text_validator(Secret)]
SecretFileField = Annotated[Secret, _create_path_validator(read_secret)]
PublicKeyField = Annotated[PublicKey, _create_text_validator(parse_public_key)]
SecretKeyFileField = Annotated[SecretKey, _create_path_validator(read_secret_key)]
