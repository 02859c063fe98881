"""Identifies renamed receivers, so that each keeps its cursor in the outbox."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from monitor.config.schema import ReceiverConfig


class Destination(NamedTuple):
    """Where a receiver delivers. The URL is stored as a digest because its path can contain a secret."""

    receiver_type: str
    digest: str


def compute_destination(receiver: ReceiverConfig) -> Destination:
    """Return the destination of `receiver`, which does not depend on its credentials."""
    url = receiver.url
    address = (url.host, url.parts.path, url.parts.query, receiver.topic)
    return Destination(receiver.type, hashlib.sha256(repr(address).encode()).hexdigest())


def match_predecessors(
    added_names: Sequence[str],
    dropped_names: Sequence[str],
    previously_removed_names: Sequence[str],
    new_destinations: Mapping[str, Destination],
    old_destinations: Mapping[str, Destination],
) -> dict[str, str]:
    """Match added receivers to former ones: by name, then by destination, then as the only replacement of a type.

    Args:
        added_names: The receivers that this config change adds.
        dropped_names: The receivers that this config change removes.
        previously_removed_names: The receivers that earlier changes removed, and that have undelivered events.
        new_destinations: The destinations after the change, by name.
        old_destinations: The destinations before the change. Releases up to 0.2.0 stored none.

    Returns:
        The predecessor's name for each added name that has one. No predecessor is used twice.
    """
    predecessors = {name: name for name in added_names if name in previously_removed_names}

    def are_unmatched(new_name: str, old_name: str) -> bool:
        return new_name not in predecessors and old_name not in predecessors.values()

    for new_name in added_names:
        destination = new_destinations.get(new_name)
        for old_name in (*dropped_names, *previously_removed_names):
            if destination and destination == old_destinations.get(old_name) and are_unmatched(new_name, old_name):
                predecessors[new_name] = old_name

    candidate_pairs = [
        (new_name, old_name)
        for new_name in added_names
        for old_name in dropped_names
        if are_unmatched(new_name, old_name)
        and _may_have_same_type(new_destinations.get(new_name), old_destinations.get(old_name))
    ]
    for new_name, old_name in candidate_pairs:
        overlap_count = sum(new_name == other_new or old_name == other_old for other_new, other_old in candidate_pairs)
        if overlap_count == 1:
            predecessors[new_name] = old_name
    return predecessors


def _may_have_same_type(first: Destination | None, second: Destination | None) -> bool:
    return first is None or second is None or first.receiver_type == second.receiver_type
