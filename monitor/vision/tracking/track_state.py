"""The state machine of a track."""

from enum import Enum, auto


class TrackState(Enum):
    """The lifecycle stage of a track. Only `CONFIRMED` and `LOST` tracks have an id.

    Attributes:
        NEW: Detected, but not yet seen to move. It may be a static object that resembles a person.
        TENTATIVE: Seen to move, and waiting for enough detections.
        CONFIRMED: A visible person. Only these tracks produce measurements.
        LOST: A person who is no longer visible. The track is retained for re-identification.
        REJECTED: Lost before confirmation, or replaced by another track. It is removed in the same frame.
    """

    NEW = auto()
    TENTATIVE = auto()
    CONFIRMED = auto()
    LOST = auto()
    REJECTED = auto()


class TrackEvent(Enum):
    """An input of the state machine.

    Attributes:
        MOVED: The track has moved as a person does.
        ID_ASSIGNED: The track has received a new id, or the id of a track that it replaces.
        ID_TRANSFERRED: The track has passed its id to a track that replaces it.
        DISAPPEARED: The track is not in the image, or it duplicates another track.
        REAPPEARED: The track has been matched to a detection or to a foreground blob.
    """

    MOVED = auto()
    ID_ASSIGNED = auto()
    ID_TRANSFERRED = auto()
    DISAPPEARED = auto()
    REAPPEARED = auto()


_TRANSITIONS = {
    (TrackState.NEW, TrackEvent.MOVED): TrackState.TENTATIVE,
    (TrackState.NEW, TrackEvent.DISAPPEARED): TrackState.REJECTED,
    (TrackState.TENTATIVE, TrackEvent.ID_ASSIGNED): TrackState.CONFIRMED,
    (TrackState.TENTATIVE, TrackEvent.DISAPPEARED): TrackState.REJECTED,
    (TrackState.CONFIRMED, TrackEvent.DISAPPEARED): TrackState.LOST,
    (TrackState.CONFIRMED, TrackEvent.ID_TRANSFERRED): TrackState.REJECTED,
    (TrackState.LOST, TrackEvent.REAPPEARED): TrackState.CONFIRMED,
    (TrackState.LOST, TrackEvent.ID_TRANSFERRED): TrackState.REJECTED,
}


def get_next_state(state: TrackState, event: TrackEvent) -> TrackState:
    """Return the state after `event`. An event without a transition from `state` leaves it unchanged."""
    return _TRANSITIONS.get((state, event), state)
