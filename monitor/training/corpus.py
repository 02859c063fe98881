"""The training set of a behaviour model: words, and the probability of each one's topic."""

from dataclasses import dataclass, replace

import numpy as np

from monitor.features.quantization import WordBatch


@dataclass(frozen=True)
class Corpus:
    """Quantized rows and their topics.

    Attributes:
        rows: Measurements. Shape (row_count,).
        word_batch: The words of `rows`.
        phi: Each row's distribution over `topic_names`: one-hot where the topic is observed, the variational posterior
            where it is latent, and zero where the row has no topic. Shape (row_count, topic_count).
        topic_names: The user's classes, or the motion topics.
        mirrored_words: The motion word of each row's mirror image. None if the topics are motion topics.
        neighbour_indices: The most similar codewords to each codeword. Shape (codebook_size, neighbour_count).
        speed_slack: The log relative speed, beyond what the rows show, that still counts as usual.
    """

    rows: np.ndarray
    word_batch: WordBatch
    phi: np.ndarray
    topic_names: tuple[str, ...]
    mirrored_words: np.ndarray | None
    neighbour_indices: np.ndarray
    speed_slack: float

    @property
    def is_labelled(self) -> bool:
        """Whether the topics are the user's classes."""
        return self.mirrored_words is not None

    def select_rows(self, mask: np.ndarray) -> Corpus:
        """Return the corpus of the rows where `mask` is true."""
        return replace(
            self,
            rows=self.rows[mask],
            word_batch=self.word_batch.select_rows(mask),
            phi=self.phi[mask],
            mirrored_words=None if self.mirrored_words is None else self.mirrored_words[mask],
        )
