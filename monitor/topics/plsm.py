"""Probabilistic latent sequential motifs (PLSM): the model, its EM updates, and inference.

A temporal document is a sum of motifs, each of which starts at a few time steps:

    counts  (step_count, word_count)                      The count of each word at each step. Dense or sparse.
    motifs  (motif_count, motif_length, word_count)       p(word, relative time | z).
    starts  (motif_length - 1 + step_count, motif_count)  p(z, start time), times the total word count. The first rows
                                                          are starts before the document, of which only the end is seen.

The expected counts are the convolution of `starts` and `motifs`, plus a constant background. Both M steps are
correlations with counts / expected counts. The objective is the Poisson log-likelihood minus
`sparsity * sum(log(1 + starts / SPARSITY_SCALE))`, which prefers one strong start to several weak ones.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

DEFAULT_SPARSITY = 1.0

SPARSITY_SCALE = 0.1
"""In words. The penalty on a start is linear below this value and logarithmic above it."""

MIN_PARAMETER_VALUE = 1e-12
"""The lower limit of all parameters. EM updates are multiplicative, so a zero could never change."""

_MIN_EXPECTED_COUNT = 1e-4  # Added to every expected count, so that an unseen word has a finite log-likelihood.
_CHUNK_ELEMENT_COUNT = 1 << 15  # The size of the E step's temporary arrays.
_OCCURRENCE_THRESHOLD_DIVISOR = 3

type CountMatrix = np.ndarray | sparse.sparray


class PlsmModel(msgspec.Struct, frozen=True, dict=True):
    """The parameters of PLSM.

    Attributes:
        motifs: Each motif sums to 1. Shape (motif_count, motif_length, word_count).
        background: The expected count of each word per step that belongs to no motif. Shape (word_count,).
        sparsity: The weight of the penalty on starts.
    """

    motifs: np.ndarray
    background: np.ndarray
    sparsity: float = DEFAULT_SPARSITY

    @property
    def motif_count(self) -> int:
        """The number of motifs."""
        return len(self.motifs)

    @property
    def motif_length(self) -> int:
        """The number of steps in each motif."""
        return int(self.motifs.shape[1])

    @cached_property
    def convolution_kernel(self) -> np.ndarray:
        """The time-reversed motifs, to multiply a window of starts. Shape (word_count, motif_length * motif_count)."""
        return self.motifs[:, ::-1].transpose(2, 1, 0).reshape(len(self.background), -1).copy()


@dataclass(frozen=True)
class DocumentTimeline:
    """Concatenated documents, separated by unobserved gaps so that no motif spans two documents.

    Attributes:
        counts: Shape (step_count, word_count).
        gap_mask: 1.0 at the steps between documents, and 0.0 elsewhere. Shape (step_count,).
        hidden_mask: For each start and relative time, 1.0 if that step is unobserved. EM treats those steps as missing
            data. Shape (motif_length - 1 + step_count, motif_length).
    """

    counts: sparse.csr_array
    gap_mask: np.ndarray
    hidden_mask: np.ndarray

    @classmethod
    def from_documents(cls, documents: Sequence[CountMatrix], motif_length: int) -> Self:
        """Concatenate one or more `documents`, with gaps of `motif_length` - 1 steps."""
        gap = sparse.csr_array((motif_length - 1, documents[0].shape[1]))
        blocks = [sparse.csr_array(documents[0], dtype=float)]
        for document in documents[1:]:
            blocks += [gap, sparse.csr_array(document, dtype=float)]
        gap_mask = np.concatenate([np.full(block.shape[0], float(block is gap)) for block in blocks])
        padded_gap_mask = np.pad(gap_mask, motif_length - 1, constant_values=1)
        hidden_mask = sliding_window_view(padded_gap_mask, motif_length).copy()
        return cls(sparse.vstack(blocks, format="csr"), gap_mask, hidden_mask)

    @cached_property
    def step_indices(self) -> np.ndarray:
        """The step of each stored element of `counts`."""
        return np.repeat(np.arange(len(self.gap_mask)), np.diff(self.counts.indptr))

    @cached_property
    def observed_mask(self) -> np.ndarray:
        """1.0 at the steps within documents, and 0.0 in the gaps. Shape (step_count,)."""
        return 1 - self.gap_mask

    def replace_counts(self, values: np.ndarray) -> sparse.csr_array:
        """Return a matrix with the sparsity pattern of `counts`, and `values` as its stored elements."""
        return sparse.csr_array((values, self.counts.indices, self.counts.indptr), self.counts.shape)


class EmState:
    """A model and its starts on a timeline. The constructor performs the E step.

    Args:
        model: The current parameters.
        timeline: The observed counts.
        starts: Shape (motif_length - 1 + step_count, motif_count). The default is uniform.

    Attributes:
        expected_counts: The expected value of each stored element of `timeline.counts`.
    """

    def __init__(self, model: PlsmModel, timeline: DocumentTimeline, starts: np.ndarray | None = None) -> None:
        step_count = len(timeline.gap_mask)
        if starts is None:
            uniform_value = 1 / max(model.motif_count, 1) * timeline.counts.sum() / step_count
            starts = np.full((model.motif_length - 1 + step_count, model.motif_count), uniform_value)
        self.model = model
        self.timeline = timeline
        self.starts = starts
        # Row t holds the starts that can reach step t. Shape (step_count, motif_length * motif_count).
        start_windows = sliding_window_view(starts, model.motif_length, axis=0)
        self._start_windows = start_windows.transpose(0, 2, 1).reshape(step_count, -1)
        self.expected_counts = self._compute_expected_counts()
        self._count_ratios = timeline.replace_counts(timeline.counts.data / self.expected_counts)

    @cached_property
    def expected_step_totals(self) -> np.ndarray:
        """The expected number of words at each step. Shape (step_count,)."""
        totals: np.ndarray = (
            self._start_windows @ self.model.convolution_kernel.sum(axis=0) + self.model.background.sum()
        )
        return totals

    @cached_property
    def objective(self) -> float:
        """The penalized Poisson log-likelihood in nats, up to a constant."""
        expected_total = self.expected_step_totals @ self.timeline.observed_mask
        log_likelihood = self.timeline.counts.data @ np.log(self.expected_counts) - expected_total
        penalty = self.model.sparsity * np.log1p(self.starts / SPARSITY_SCALE).sum()
        return float(log_likelihood - penalty)

    def compute_motif_counts(self) -> np.ndarray:
        """Return the expected number of observed and hidden words from each element of `model.motifs`."""
        motifs = self.model.motifs
        correlation = self._count_ratios.T @ self._start_windows
        observed_weights = correlation.reshape(motifs.shape[::-1]).transpose(2, 1, 0)[:, ::-1]
        hidden_weights = self.starts.T @ self.timeline.hidden_mask
        motif_counts: np.ndarray = motifs * (observed_weights + hidden_weights[..., None])
        return motif_counts

    def estimate_starts(self) -> np.ndarray:
        """Perform the M step for the starts. With the penalty, each is the positive root of a quadratic."""
        model = self.model
        step_count = len(self._start_windows)
        correlation = (self._count_ratios @ model.convolution_kernel).reshape(step_count, model.motif_length, -1)
        word_counts = self.timeline.hidden_mask @ model.motifs.sum(axis=2).T
        for lag in range(model.motif_length):
            word_counts[lag : lag + step_count] += correlation[:, lag]
        word_counts *= self.starts
        half_coefficient = (word_counts - SPARSITY_SCALE - model.sparsity) / 2
        roots = half_coefficient + np.sqrt(half_coefficient**2 + SPARSITY_SCALE * word_counts)
        starts: np.ndarray = np.maximum(roots, MIN_PARAMETER_VALUE)
        return starts

    def estimate_model(self) -> PlsmModel:
        """Perform the M step for the motifs and the background."""
        motifs = normalize_motifs(np.maximum(self.compute_motif_counts(), MIN_PARAMETER_VALUE))
        background = self.model.background * self._count_ratios.sum(axis=0) / self.timeline.observed_mask.sum()
        return PlsmModel(motifs, np.maximum(background, MIN_PARAMETER_VALUE), self.model.sparsity)

    def _compute_expected_counts(self) -> np.ndarray:
        model = self.model
        words = self.timeline.counts.indices
        step_indices = self.timeline.step_indices
        expected_counts: np.ndarray = model.background[words] + _MIN_EXPECTED_COUNT
        chunk_size = 1 + _CHUNK_ELEMENT_COUNT // max(model.motif_count * model.motif_length, 1)
        for chunk_start in range(0, len(words), chunk_size):
            chunk = slice(chunk_start, chunk_start + chunk_size)
            start_windows = self._start_windows[step_indices[chunk]]
            expected_counts[chunk] += np.vecdot(start_windows, model.convolution_kernel[words[chunk]])
        return expected_counts


def iterate_em(state: EmState, freeze_model: bool = False) -> Iterator[EmState]:
    """Yield the state after each EM iteration, indefinitely. The objective never decreases.

    With `freeze_model`, only the starts are updated.
    """
    while True:
        model = state.model if freeze_model else state.estimate_model()
        state = EmState(model, state.timeline, state.estimate_starts())
        yield state


def run_em(state: EmState, iteration_count: int, freeze_model: bool = False) -> EmState:
    """Return the state after `iteration_count` EM iterations, which must be at least 1."""
    return next(islice(iterate_em(state, freeze_model), iteration_count - 1, None))


def infer_starts(model: PlsmModel, counts: CountMatrix, iteration_count: int = 60) -> EmState:
    """Estimate when the motifs of `model` start in one document, which must have at least one step."""
    timeline = DocumentTimeline.from_documents([counts], model.motif_length)
    return run_em(EmState(model, timeline), iteration_count, freeze_model=True)


def compute_motif_fisher_score(model: PlsmModel, counts: CountMatrix, iteration_count: int = 30) -> np.ndarray:
    """Return the gradient of a document's objective, at its optimal starts, in the logits of `model.motifs`."""
    motif_counts = infer_starts(model, counts, iteration_count).compute_motif_counts()
    score: np.ndarray = motif_counts - model.motifs * motif_counts.sum(axis=(1, 2), keepdims=True)
    return score


def find_occurrences(
    starts: np.ndarray, motif_length: int, radius_steps: int = 1
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the peaks of `starts`.

    A peak is a local maximum within `radius_steps`. Its neighbourhood must hold more than one word, and more than a
    third of the words of that motif's weighted median peak.

    Returns:
        The step, motif index and word count of each occurrence, in time order. The step is negative for an occurrence
        that starts before the document.
    """
    padded_starts = np.pad(starts, ((radius_steps, radius_steps), (0, 0)))
    neighbourhoods = sliding_window_view(padded_starts, 2 * radius_steps + 1, axis=0)
    is_local_maximum = neighbourhoods.argmax(axis=2) == radius_steps
    word_counts = np.where(is_local_maximum, neighbourhoods.sum(axis=2), 0)
    sorted_counts = np.sort(word_counts, axis=0)
    median_ranks = (np.cumsum(sorted_counts, axis=0) >= sorted_counts.sum(axis=0) / 2).argmax(axis=0)
    median_counts = sorted_counts[median_ranks, np.arange(starts.shape[1])]
    thresholds = np.maximum(median_counts / _OCCURRENCE_THRESHOLD_DIVISOR, 1)
    start_indices, motif_indices = np.nonzero(word_counts > thresholds)
    return start_indices - (motif_length - 1), motif_indices, word_counts[start_indices, motif_indices]


def normalize_motifs(motifs: np.ndarray) -> np.ndarray:
    """Scale each motif in `motifs` (..., motif_length, word_count) to sum to 1."""
    normalized_motifs: np.ndarray = motifs / motifs.sum(axis=(-2, -1), keepdims=True)
    return normalized_motifs
