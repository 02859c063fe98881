"""Generates PLSM documents from known motifs, and measures how well a fit recovers them."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from monitor.topics.plsm import find_occurrences, infer_starts
from monitor.topics.plsm_fitting import fit_plsm

WORD_COUNT = 25
MOTIF_LENGTH = 10


def generate_document(seed, motif_count=4, step_count=500, noise_fraction=0.2):
    """Generate counts from motifs that share words, with more than two occurrences active at a typical step.

    Returns the counts, the motifs, and each motif's start steps. `noise_fraction` of the words are background.
    """
    rng = np.random.default_rng(seed)
    motifs = np.zeros((motif_count, MOTIF_LENGTH, WORD_COUNT))
    for motif in motifs:
        for step in range(rng.integers(MOTIF_LENGTH - 3, MOTIF_LENGTH + 1)):
            motif[step, rng.choice(WORD_COUNT, 2, replace=False)] = rng.uniform(0.5, 1.5, 2)
    motifs /= motifs.sum(axis=(1, 2), keepdims=True)
    grid_steps = np.arange(0, step_count - MOTIF_LENGTH, 4)
    start_steps = [np.sort(rng.choice(grid_steps, step_count // 16, replace=False)) for _ in motifs]
    start_steps = [steps + rng.integers(2, size=len(steps)) for steps in start_steps]
    rates = np.zeros((step_count, WORD_COUNT))
    for motif, steps in zip(motifs, start_steps, strict=True):
        for step in steps:
            rates[step : step + MOTIF_LENGTH] += rng.uniform(25, 45) * motif
    return rng.poisson(rates + rates.mean() * noise_fraction / (1 - noise_fraction)), motifs, start_steps


def _flatten_to_unit_vectors(motifs):
    return motifs.reshape(len(motifs), -1) / np.linalg.norm(motifs, axis=(1, 2))[:, None]


def measure_recovery(seed, motif_length=MOTIF_LENGTH, **document_options):
    """Return the fitted motif count, the lowest cosine, and the recall and precision of starts within one step."""
    counts, true_motifs, true_steps = generate_document(seed, **document_options)
    model = fit_plsm([counts], motif_length)
    padded_motifs = np.pad(true_motifs, ((0, 0), (0, motif_length - MOTIF_LENGTH), (0, 0)))
    cosines = _flatten_to_unit_vectors(padded_motifs) @ _flatten_to_unit_vectors(model.motifs).T
    assignment = linear_sum_assignment(cosines, maximize=True)
    steps, motif_indices, _ = find_occurrences(infer_starts(model, counts).starts, motif_length)
    match_matrices = [
        np.abs(true_steps[true_index][:, None] - steps[motif_indices == fitted_index]) <= 1
        for true_index, fitted_index in zip(*assignment, strict=True)
    ]
    recall = np.concatenate([matches.any(axis=1) for matches in match_matrices]).mean()
    precision = np.concatenate([matches.any(axis=0) for matches in match_matrices]).mean()
    return model.motif_count, cosines[assignment].min(), recall, precision
