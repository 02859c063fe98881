"""The output of the online and offline scorers."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct

from monitor.model.calibration import Term


class Scores(Struct, frozen=True, gc=False):
    """The calibrated scores of a batch of rows. Each array has shape (row_count,).

    Attributes:
        short: Score of the short window that ends at each row.
        long: Score of the long window that ends at each row.
        topic: Index of each row's most likely topic.
        peak: An upper bound of all the scores, which lets callers skip a regular frame without reading the arrays.
        fall: The score of the posture alone, which `short` includes.
    """

    short: np.ndarray
    long: np.ndarray
    topic: np.ndarray
    fall: np.ndarray
    peak: float = math.inf

    @classmethod
    def from_term_scores(cls, term_scores: np.ndarray, topic: np.ndarray) -> Self:
        """Combine the result of `compute_term_scores` into those of the two windows."""
        short = term_scores[:, : Term.STAY].max(axis=1)
        return cls(short, term_scores[:, Term.STAY :].max(axis=1), topic, term_scores[:, Term.FALL])

    @property
    def combined(self) -> np.ndarray:
        """The higher of each row's two scores."""
        combined_scores: np.ndarray = np.maximum(self.short, self.long)
        return combined_scores

    def split_frames(self, start_indices: Sequence[int]) -> list[Scores]:
        """Split at the first row of each frame. The parts are copies, so keeping one does not retain the others."""
        if not start_indices:
            return []
        peaks = np.maximum.reduceat(self.combined, start_indices).tolist()
        end_indices = [*start_indices[1:], len(self.short)]
        frames = map(slice, start_indices, end_indices, strict=True)
        return [
            Scores(
                self.short[frame].copy(),
                self.long[frame].copy(),
                self.topic[frame].copy(),
                self.fall[frame].copy(),
                peak,
            )
            for frame, peak in zip(frames, peaks, strict=True)
        ]


EMPTY_SCORES = Scores(np.empty(0), np.empty(0), np.empty(0, int), np.empty(0), -math.inf)
"""The scores of a frame with no rows."""
