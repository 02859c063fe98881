"""Fixtures for the transport tests."""

import pytest

from monitor.transport import client
from testing.transport import TransportHarness


@pytest.fixture
def harness(monkeypatch):
    """Yield a `TransportHarness` whose clients retry quickly."""
    monkeypatch.setattr(client, "CONNECTION_CHECK_INTERVAL_S", 0.01)
    monkeypatch.setattr(client, "REFUSED_RETRY_DELAY_S", 0.05)
    monkeypatch.setattr(client, "INITIAL_RETRY_DELAY_S", 0.05)
    monkeypatch.setattr(client, "MAX_RETRY_DELAY_S", 0.5)
    with TransportHarness() as transport_harness:
        yield transport_harness
