"""Validate the arguments of the estimators. Each function raises a `ValueError` that names the argument."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

MAX_ARRAY_ELEMENTS = 100_000_000

type Documents = Any
"""scikit-learn's X: a list, array, series or iterator with one item for each document."""

type Labels = Any
"""scikit-learn's y: one label, or one sequence of labels, for each document."""

type RandomState = int | np.random.RandomState | None


def validate_documents(documents: Documents, argument_name: str = "X") -> list[Any]:
    """Return the items of a non-empty collection as a list. The items of a table are its rows."""
    if sparse.issparse(documents):
        raise ValueError(f"{argument_name} is a sparse matrix. Give a list with one item for each document.")
    if isinstance(documents, str | bytes | Mapping) or not np.iterable(documents):
        type_name = type(documents).__name__
        raise ValueError(f"{argument_name} must be a list with one item for each document, not {type_name}.")
    is_table = getattr(documents, "ndim", 1) == 2
    items = list(np.asarray(documents) if is_table else documents)
    if not items:
        raise ValueError(f"{argument_name} is empty.")
    return items


def validate_tokens(sequence: Any, argument_name: str) -> np.ndarray:
    """Return `sequence` as a non-empty array of int64 or of strings."""
    is_object_array = getattr(sequence, "dtype", None) == np.dtype(object)
    try:
        tokens = np.asarray(sequence.tolist() if is_object_array else sequence)
    except ValueError:
        raise ValueError(f"{argument_name} has rows of different lengths.") from None
    if tokens.ndim == 0:
        raise ValueError(
            f"{argument_name} is {sequence!r:.40}, not a sequence. Split a text; put a single document in a list."
        )
    if not tokens.size:
        raise ValueError(f"{argument_name} is empty.")
    if tokens.dtype.kind == "U":
        if not all(isinstance(token, str) for token in np.asarray(sequence, object).flat):
            raise ValueError(f"{argument_name} mixes strings with numbers or missing values.")
        return tokens
    if tokens.dtype.kind not in "biuf" or not (np.abs(tokens) < 2.0**63).all() or (tokens % 1).any():
        raise ValueError(f"{argument_name} must contain integers or strings, and no NaN or None.")
    return tokens.astype(np.int64)


def validate_word_sequences(documents: Documents) -> list[np.ndarray]:
    """Return each document as an array of shape (word_count, channel_count). All must have the same channels."""
    sequences = []
    for index, item in enumerate(validate_documents(documents)):
        tokens = validate_tokens(item, f"X[{index}]")
        if tokens.ndim > 2:
            raise ValueError(f"X[{index}] has {tokens.ndim} dimensions. Give [words] or [words, channels].")
        sequences.append(tokens.reshape(len(tokens), -1))
        channels = describe_channels(sequences[-1])
        expected_channels = describe_channels(sequences[0])
        if channels != expected_channels:
            raise ValueError(f"X[{index}] has {channels}, and X[0] has {expected_channels}.")
    return sequences


def describe_channels(words: np.ndarray) -> str:
    """Describe the channel count and token type of `words`, which has shape (word_count, channel_count)."""
    token_type = "strings" if words.dtype.kind == "U" else "numbers"
    return f"{words.shape[1]} channel(s) of {token_type}"


def validate_labels(labels: Labels, document_lengths: list[int]) -> tuple[np.ndarray, bool]:
    """Return `labels` as a flat array, and whether there is one for each word instead of each document."""
    items = validate_documents(labels, "y")
    if len(items) != len(document_lengths):
        raise ValueError(f"X has {len(document_lengths)} documents, and y has {len(items)}.")
    is_per_word = any(np.ndim(item) for item in items)
    if is_per_word:
        for index, (item, length) in enumerate(zip(items, document_lengths, strict=True)):
            if np.shape(item) != (length,):
                raise ValueError(f"y[{index}] must have a label for each of the {length} words of X[{index}].")
        items = [label for item in items for label in item]
    return validate_tokens(items, "y"), is_per_word


def validate_count_matrices(items: list[Any]) -> list[sparse.csr_array]:
    """Return a sparse copy of each of `items`, with shape (step_count, vocabulary_size)."""
    matrices = []
    for index, item in enumerate(items):
        try:
            counts = sparse.csr_array(item, dtype=float, copy=True)
        except TypeError, ValueError:
            counts = None
        if counts is None or counts.ndim != 2 or 0 in counts.shape:
            raise ValueError(f"X[{index}] must be counts [steps, words], with at least one of each.")
        if not (np.isfinite(counts.data) & (counts.data >= 0)).all():
            raise ValueError(f"X[{index}] has counts that are negative, infinite or NaN.")
        counts.sum_duplicates()
        matrices.append(counts)
        if counts.shape[1] != matrices[0].shape[1]:
            raise ValueError(f"X[{index}] counts {counts.shape[1]} words, and X[0] counts {matrices[0].shape[1]}.")
    return matrices


def validate_array_size(element_count: int, description: str) -> None:
    """Reject an array of more than MAX_ARRAY_ELEMENTS before it is allocated. `description` names its dimensions."""
    if element_count > MAX_ARRAY_ELEMENTS:
        raise ValueError(
            f"{description} is {element_count:,}, over the limit of {MAX_ARRAY_ELEMENTS:,}. "
            "Merge rare words, or use fewer."
        )


def validate_positive_integer(value: object, argument_name: str) -> int:
    """Return `value` as an int of at least 1."""
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{argument_name} must be an integer of at least 1, not {value!r}.")
    return int(value)


def validate_number(value: object, argument_name: str, minimum: float) -> float:
    """Return `value` as a finite float of at least `minimum`."""
    if not isinstance(value, Real) or not minimum <= float(value) < math.inf:
        raise ValueError(f"{argument_name} must be a finite number of at least {minimum:g}, not {value!r}.")
    return float(value)


def draw_seed(random_state: RandomState) -> int:
    """Draw an integer seed from scikit-learn's `random_state` parameter."""
    return int(check_random_state(random_state).randint(2**31 - 1))
