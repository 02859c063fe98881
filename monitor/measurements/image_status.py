"""The quality of a camera's image, as it affects tracking and scoring."""

from enum import StrEnum


class ImageStatus(StrEnum):
    """The result of the image quality checks. The values appear in the API, metrics, MQTT and wire protocol."""

    OK = "ok"
    LIGHTING = "lighting"
    FROZEN = "frozen"
    BLIND = "blind"
    MOVED = "moved"
    AWAY = "away"
    NOISY = "noisy"
    SLOW = "slow"

    @property
    def message(self) -> str:
        """A description for the user."""
        return _MESSAGES[self]

    @property
    def allows_tracking(self) -> bool:
        """Whether people are tracked in frames with this status."""
        return self in (ImageStatus.OK, ImageStatus.NOISY, ImageStatus.SLOW)

    @property
    def is_fault(self) -> bool:
        """Whether the camera needs maintenance. A fault raises one alert, when it starts."""
        return self in (ImageStatus.FROZEN, ImageStatus.BLIND, ImageStatus.MOVED)


_MESSAGES = {
    ImageStatus.OK: "The image quality is good.",
    ImageStatus.LIGHTING: "The lighting changed. Scoring is paused until the image is stable.",
    ImageStatus.FROZEN: "The image is frozen: the camera repeats the same frame.",
    ImageStatus.BLIND: "The image is blank: the lens is covered, or the scene is too dark.",
    ImageStatus.MOVED: "The camera was moved and no longer shows its usual view.",
    ImageStatus.AWAY: "The camera points away from its usual view. Scoring is paused until it returns.",
    ImageStatus.NOISY: "The image has heavy rain or noise. Only people who clearly move through it are tracked.",
    ImageStatus.SLOW: "The camera sends fewer than 5 frames per second. Running and falls may be missed.",
}
