"""State transitions and identity of a single track."""

import numpy as np

from detectors.boxes import Box
from monitor.vision.tracking.appearance import AppearanceMetric
from monitor.vision.tracking.reidentification import has_appearance_mismatch
from monitor.vision.tracking.track import Track
from monitor.vision.tracking.track_state import TrackEvent, TrackState

BOX = Box(10, 10, 30, 70)
HISTOGRAM = np.zeros((6, 24), np.float32)


def create_tentative_track():
    track = Track(BOX, HISTOGRAM, confidence=0.9, time_s=0.0)
    track.apply_event(TrackEvent.MOVED)
    return track


def test_track_keeps_id_when_lost_and_detected_again():
    track = create_tentative_track()
    track.assign_id(7)
    track.apply_event(TrackEvent.DISAPPEARED)
    assert (track.state, track.id, track.is_active) == (TrackState.LOST, 7, False)
    track.apply_detection(BOX, 0.9, time_s=1.0, is_truncated=False)
    assert (track.state, track.id, track.is_active) == (TrackState.CONFIRMED, 7, True)


def test_track_lost_before_confirmation_stays_rejected():
    track = create_tentative_track()
    track.apply_event(TrackEvent.DISAPPEARED)
    for event in TrackEvent:
        track.apply_event(event)
        assert track.state is TrackState.REJECTED


def test_inherit_identity_transfers_id_and_rejects_previous_track():
    previous_track = create_tentative_track()
    previous_track.assign_id(7)
    track = create_tentative_track()
    track.inherit_identity(previous_track)
    assert (track.state, track.id) == (TrackState.CONFIRMED, 7)
    assert (previous_track.state, previous_track.id) == (TrackState.REJECTED, None)


def test_has_appearance_mismatch_does_not_modify_track():
    track = create_tentative_track()
    for _ in range(20):
        track.appearance.add_sample(HISTOGRAM)
    track.appearance.add_sample(HISTOGRAM + 1)
    assert has_appearance_mismatch(track, AppearanceMetric())
    assert track.appearance.mismatch_count == 0
