"""Decoders for the values in `alerts.db`. Each raises one of DECODE_ERRORS for an unreadable value."""

import logging
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import cv2
import msgspec

from monitor.alerts.alert import Alert
from monitor.alerts.evidence import Evidence
from monitor.alerts.feedback import DrawnZone, StoredSuppression
from monitor.alerts.near_miss import NearMiss
from monitor.common.msgpack import decode_record
from monitor.config.schedule import migrate_weekly_interval
from monitor.model.labels import AlertPolicy, LabelExample
from monitor.scoring.labelling.motion_features import MotionFeature
from monitor.scoring.suppression import SuppressionRuleSet

DECODE_ERRORS = (msgspec.DecodeError, ValueError, TypeError, IndexError, cv2.error)

_ALERT_DECODER = msgspec.json.Decoder(Alert)
_NEAR_MISS_DECODER = msgspec.json.Decoder(NearMiss)

logger = logging.getLogger(__name__)


def decode_alert(body: str) -> Alert:
    """Decode the `body` column of `alerts` or `events`."""
    return _ALERT_DECODER.decode(body)


def decode_near_miss(body: str) -> NearMiss:
    """Decode the `body` column of `near_misses`."""
    return _NEAR_MISS_DECODER.decode(body)


def decode_evidence(body: bytes) -> Evidence:
    """Decode the `body` column of `evidence`."""
    return decode_record(body, Evidence)


def decode_zone(body: bytes) -> DrawnZone:
    """Decode and validate the `body` column of `zones`, and migrate hours that release 0.1.0 stored."""
    stored_zone = decode_record(body, DrawnZone)
    zone = msgspec.structs.replace(stored_zone, hours=[migrate_weekly_interval(text) for text in stored_zone.hours])
    zone.to_zone()
    return zone


def decode_suppression(body: bytes) -> StoredSuppression:
    """Decode the `body` column of `lessons`, and validate it by building the scorer's arrays."""
    suppression = decode_record(body, StoredSuppression)
    if suppression.rule:
        SuppressionRuleSet([suppression.rule], suppression.rule.view)
    return suppression


def decode_example(body: bytes) -> LabelExample:
    """Decode the `body` column of `examples`, and validate its array shapes."""
    example = decode_record(body, LabelExample)
    row_count = len(example.times_s)
    feature_shape = example.motion_features.shape
    word_shape = example.motion_words.shape
    if row_count == 0 or feature_shape != (row_count, len(MotionFeature)) or word_shape != (row_count,):
        raise ValueError(f"invalid array shapes: {row_count=}, {feature_shape=}, {word_shape=}")
    return example


def decode_policy(value: object) -> AlertPolicy:
    """Validate the `policy` column of `names`."""
    policy: AlertPolicy = msgspec.convert(value, AlertPolicy)
    return policy


def decode_cursor(value: object) -> int:
    """Validate the `delivered` column of `receivers`."""
    return msgspec.convert(value, int)


def decode_or_skip[T](decode: Callable[[Any], T], value: object, description: str) -> T | None:
    """Return `decode(value)`, or log `description` and return None, so that an unreadable row affects no other."""
    try:
        return decode(value)
    except DECODE_ERRORS:
        _log_unreadable_value(description)
        return None


@lru_cache(maxsize=1024)  # The dashboard reads the same rows repeatedly, and each is logged once.
def _log_unreadable_value(description: str) -> None:
    logger.warning(f"alerts.db: the stored {description} is unreadable and is ignored. Run `slda-monitor check`.")
