"""Opens the daemon's databases and stores."""

from dataclasses import dataclass
from pathlib import Path

from monitor.storage.alert_database import open_alerts_database
from monitor.storage.alert_queries import AlertQueries
from monitor.storage.alert_store import AlertStore
from monitor.storage.arming_store import ArmingStore
from monitor.storage.feedback_store import FeedbackStore
from monitor.storage.label_store import LabelStore
from monitor.storage.media_store import MediaStore
from monitor.storage.mqtt_records import MqttRecordStore
from monitor.storage.near_miss_store import NearMissStore
from monitor.storage.outbox import Outbox
from monitor.storage.sqlite import Database
from monitor.storage.training_database import open_training_database


@dataclass(frozen=True)
class DaemonStores:
    """All stores of one state directory."""

    alert_store: AlertStore
    outbox: Outbox
    arming_store: ArmingStore
    mqtt_record_store: MqttRecordStore
    feedback_store: FeedbackStore
    label_store: LabelStore
    near_miss_store: NearMissStore
    alert_queries: AlertQueries
    media_store: MediaStore
    training_database: Database


def open_stores(state_directory: Path) -> DaemonStores:
    """Open the stores, and create or migrate their files if necessary.

    `alerts.db` gets three connections, so that delivery threads, the main loop's feedback writes and HTTP queries do
    not wait for each other's locks.
    """
    event_database = open_alerts_database(state_directory)
    feedback_database = open_alerts_database(state_directory)
    query_database = open_alerts_database(state_directory)
    alert_store = AlertStore(event_database)
    return DaemonStores(
        alert_store=alert_store,
        outbox=Outbox(event_database, alert_store),
        arming_store=ArmingStore(event_database),
        mqtt_record_store=MqttRecordStore(event_database),
        feedback_store=FeedbackStore(feedback_database),
        label_store=LabelStore(feedback_database),
        near_miss_store=NearMissStore(feedback_database),
        alert_queries=AlertQueries(query_database),
        media_store=MediaStore(state_directory),
        training_database=open_training_database(state_directory),
    )
