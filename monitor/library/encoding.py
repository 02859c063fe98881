"""Convert a caller's words to vocabulary indices, and group documents into padded batches.

A sequence is an array of shape (word_count, channel_count). An empty string or a negative number is an absent word.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from monitor.library.validation import describe_channels
from monitor.measurements.schema import ABSENT_WORD

WORDS_PER_BATCH = 16_384


class DocumentBatch(NamedTuple):
    """Documents of similar length, padded with ABSENT_WORD.

    Attributes:
        document_indices: The position of each document in the input.
        words: Vocabulary indices. Shape (document_count, max_word_count, channel_count).
        counts: 0 where all channels are absent, and 1 elsewhere. Shape (document_count, max_word_count).
    """

    document_indices: list[int]
    words: np.ndarray
    counts: np.ndarray


def build_vocabularies(sequences: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return the sorted distinct words of each channel."""
    vocabularies = [np.unique(channel[_mask_present_words(channel)]) for channel in np.concatenate(sequences).T]
    if not all(len(vocabulary) for vocabulary in vocabularies):
        raise ValueError("A channel of X has no words: all are absent.")
    return vocabularies


def encode_sequences(sequences: Sequence[np.ndarray], vocabularies: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Replace each word with its vocabulary index. All unknown words share the index `len(vocabulary)`."""
    channels = describe_channels(sequences[0])
    fitted_channels = describe_channels(np.array([[vocabulary[0] for vocabulary in vocabularies]]))
    if channels != fitted_channels:
        raise ValueError(f"X has {channels}, and the model was fitted to {fitted_channels}.")
    encoded_channels = []
    for words, vocabulary in zip(np.concatenate(sequences).T, vocabularies, strict=True):
        indices = np.searchsorted(vocabulary, words).clip(max=len(vocabulary) - 1)
        fallback_indices = np.where(_mask_present_words(words), len(vocabulary), ABSENT_WORD)
        encoded_channels.append(np.where(vocabulary[indices] == words, indices, fallback_indices))
    split_indices = np.cumsum([len(sequence) for sequence in sequences[:-1]], dtype=int)
    return np.split(np.column_stack(encoded_channels), split_indices)


def iterate_batches(sequences: Sequence[np.ndarray]) -> Iterator[DocumentBatch]:
    """Yield encoded `sequences` in batches of about WORDS_PER_BATCH words, longest first, to limit the padding."""
    pending_indices = sorted(range(len(sequences)), key=lambda index: len(sequences[index]))
    while pending_indices:
        max_word_count, channel_count = sequences[pending_indices[-1]].shape
        batch_size = min(len(pending_indices), 1 + WORDS_PER_BATCH // max_word_count)
        document_indices = [pending_indices.pop() for _ in range(batch_size)]
        words = np.full((batch_size, max_word_count, channel_count), ABSENT_WORD)
        for padded_words, index in zip(words, document_indices, strict=True):
            padded_words[: len(sequences[index])] = sequences[index]
        yield DocumentBatch(document_indices, words, (words != ABSENT_WORD).any(axis=2).astype(float))


def _mask_present_words(words: np.ndarray) -> np.ndarray:
    is_present: np.ndarray = words != "" if words.dtype.kind == "U" else words >= 0
    return is_present
