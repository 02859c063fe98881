"""Receiver settings, and an MQTT broker and subscriber, for tests of delivery."""

from contextlib import contextmanager

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from monitor.config.schema import ReceiverConfig
from monitor.config.urls import Address
from testing.servers import BackgroundProcess


def make_receiver(receiver_type, url, **settings):
    """Return the settings of a receiver at `url`."""
    return ReceiverConfig(type=receiver_type, url=Address(url), **settings)


def make_mqtt_receiver(port):
    """Return the settings of an MQTT receiver on the loopback interface."""
    return make_receiver("mqtt", f"mqtt://127.0.0.1:{port}")


def start_mqtt_broker(directory, port):
    """Start Mosquitto on the loopback interface without authentication, and return its `BackgroundProcess`."""
    config_path = directory / "mosquitto.conf"
    config_path.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true")
    return BackgroundProcess("mosquitto", "-c", config_path, port=port)


@contextmanager
def subscribe_to_all_topics(port):
    """Yield a connected client, and a dictionary that receives the last payload of each topic."""
    payloads = {}
    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _client, _user_data, message: payloads.update({message.topic: message.payload})
    client.connect("127.0.0.1", port)
    client.subscribe("#")
    client.loop_start()
    try:
        yield client, payloads
    finally:
        client.disconnect()
        client.loop_stop()
