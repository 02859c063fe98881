"""The MQTT topics of a camera, and the discovery messages that announce them to Home Assistant."""

from functools import lru_cache

import msgspec

from monitor.common.text import make_slug

DISCOVERY_PREFIX = "homeassistant"
HOME_ASSISTANT_STATUS_TOPIC = f"{DISCOVERY_PREFIX}/status"


def format_camera_topic(topic_prefix: str, camera: str) -> str:
    """Return the parent of all of the camera's topics."""
    return f"{topic_prefix}/{make_slug(camera)}"


@lru_cache(maxsize=4096)  # The messages are compared with the published ones every second.
def build_discovery_messages(topic_prefix: str, camera: str) -> dict[str, bytes]:
    """Return the payload for each of the camera's discovery topics. The result is cached, and must not be modified."""
    camera_topic = format_camera_topic(topic_prefix, camera)
    device_id = f"{make_slug(topic_prefix)}_{make_slug(camera)}"
    entity_settings = {
        ("binary_sensor", "alert"): {
            "state_topic": f"{camera_topic}/active",
            "json_attributes_topic": f"{camera_topic}/alert",
        },
        ("sensor", "state"): {"state_topic": f"{camera_topic}/state"},
        ("image", "snapshot"): {"image_topic": f"{camera_topic}/snapshot", "content_type": "image/jpeg"},
        ("switch", "armed"): {"state_topic": f"{camera_topic}/armed", "command_topic": f"{camera_topic}/armed/set"},
    }
    messages = {}
    for (component, entity_name), settings in entity_settings.items():
        payload = {
            **settings,
            "availability_topic": f"{topic_prefix}/status",
            "device": {"identifiers": [device_id], "name": camera, "manufacturer": "slda-monitor"},
            "name": entity_name.title(),
            "unique_id": f"{device_id}_{entity_name}",
        }
        messages[f"{DISCOVERY_PREFIX}/{component}/{device_id}/{entity_name}/config"] = msgspec.json.encode(payload)
    return messages
