"""Conversion of user-supplied names to identifiers."""

import hashlib
import re


def make_slug(name: str) -> str:
    """Return a form of `name` that is safe in a file name and in an MQTT topic.

    A name that has to be changed gets a hash suffix, so distinct names have distinct slugs, even on a
    case-insensitive file system. Slugs appear in stored paths and published topics, so the output must not change.
    """
    sanitized_name = re.sub(r"[^a-z0-9_-]", "_", name.lower())
    if sanitized_name == name:
        return name
    name_hash = hashlib.sha256(name.encode()).hexdigest()[:8]
    return f"{sanitized_name}-{name_hash}"
