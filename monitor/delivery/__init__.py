"""Delivery of alert events to receivers: webhooks, Prometheus Alertmanager and MQTT."""
