"""Stores each camera's behaviour labels and their examples."""

from collections import defaultdict

from monitor.common.errors import UserError
from monitor.common.msgpack import encode_record
from monitor.model.labels import MAX_EXAMPLES, MAX_LABELS, AlertPolicy, BehaviourLabel, LabelExample
from monitor.storage.decoding import decode_evidence, decode_example, decode_or_skip, decode_policy
from monitor.storage.sqlite import Database


class LabelStore:
    """Labels in `alerts.db`, for use on the main loop. Writes raise `sqlite3.Error` on a full disk.

    A label's key is its case-folded name. An example is a copy of an alert's features, so it outlives the alert.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    def load_labels(self, camera: str) -> list[BehaviourLabel]:
        """Return the camera's labels in key order. Unreadable examples are omitted."""
        examples_by_key = defaultdict(list)
        example_rows = self._database.fetch_all(
            "SELECT id, key, body FROM examples WHERE camera = ? ORDER BY rowid", camera
        )
        for alert_id, key, body in example_rows:
            example = decode_or_skip(decode_example, body, f"example {alert_id}")
            if example:
                examples_by_key[key].append(example)

        labels = []
        label_rows = self._database.fetch_all(
            "SELECT key, label, policy FROM names WHERE camera = ? ORDER BY key", camera
        )
        for key, label_name, stored_policy in label_rows:
            policy = decode_or_skip(decode_policy, stored_policy, f'policy of name "{label_name}" of camera {camera}')
            labels.append(BehaviourLabel(str(label_name), policy or "usual", tuple(examples_by_key[key])))
        return labels

    def set_policy(self, camera: str, label_name: str, policy: AlertPolicy) -> None:
        """Set the label's alert policy, and create the label if necessary."""
        self._database.execute(
            "REPLACE INTO names (camera, key, label, policy) VALUES (?, ?, ?, ?)",
            camera,
            label_name.casefold(),
            label_name,
            policy,
        )

    def add_example(self, camera: str, alert_id: str, label_name: str, policy: AlertPolicy) -> None:
        """Make the alert an example of this label and of no other. Examples beyond the newest MAX_EXAMPLES are deleted.

        Raises:
            UserError: The alert has no stored features, or the camera would have more than MAX_LABELS labels.
        """
        example = self._load_alert_example(alert_id)
        if example is None:
            raise UserError("This alert's movements are not stored, so it cannot be an example. Name a newer alert.")
        key = label_name.casefold()
        with self._database.transaction():
            self.remove_example(alert_id)
            self.set_policy(camera, label_name, policy)
            if self._database.fetch_value("SELECT count(*) FROM names WHERE camera = ?", camera) > MAX_LABELS:
                raise UserError(f"A camera has at most {MAX_LABELS} names. Delete one first.")
            self._database.execute(
                "INSERT INTO examples (id, camera, key, body) VALUES (?, ?, ?, ?)",
                alert_id,
                camera,
                key,
                encode_record(example),
            )
            self._database.execute("UPDATE alerts SET name = ? WHERE id = ?", label_name, alert_id)
            self._database.execute(
                """
                DELETE FROM examples WHERE rowid IN (
                    SELECT rowid FROM examples WHERE camera = ? AND key = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)
                """,
                camera,
                key,
                MAX_EXAMPLES,
            )

    def update_example(self, alert_id: str, example: LabelExample) -> bool:
        """Replace the alert's example if it is one, and return whether it is."""
        return self._database.execute("UPDATE examples SET body = ? WHERE id = ?", encode_record(example), alert_id) > 0

    def remove_example(self, alert_id: str) -> None:
        """Undo `add_example`. The alert reverts to the label that it matched, if any.

        A label with the default policy is deleted with its last example.
        """
        with self._database.transaction():
            self._database.execute("UPDATE alerts SET name = json_extract(body, '$.name') WHERE id = ?", alert_id)
            rows = self._database.fetch_all("SELECT camera, key FROM examples WHERE id = ?", alert_id)
            if not rows:
                return
            camera, key = rows[0]
            self._database.execute("DELETE FROM examples WHERE id = ?", alert_id)
            if not self._list_example_ids(camera, key):
                self._database.execute(
                    "DELETE FROM names WHERE camera = ? AND key = ? AND policy = 'usual'", camera, key
                )

    def delete_label(self, camera: str, label_name: str) -> None:
        """Delete the label and its examples."""
        key = label_name.casefold()
        with self._database.transaction():
            for alert_id in self._list_example_ids(camera, key):
                self.remove_example(alert_id)
            self._database.execute("DELETE FROM names WHERE camera = ? AND key = ?", camera, key)

    def _list_example_ids(self, camera: str, key: str) -> list[str]:
        rows = self._database.fetch_all("SELECT id FROM examples WHERE camera = ? AND key = ?", camera, key)
        return [alert_id for (alert_id,) in rows]

    def _load_alert_example(self, alert_id: str) -> LabelExample | None:
        rows = self._database.fetch_all("SELECT body FROM evidence WHERE id = ?", alert_id)
        if not rows:
            return None
        evidence = decode_or_skip(decode_evidence, rows[0][0], f"evidence {alert_id}")
        return evidence.example if evidence else None
