"""Recovery of known motifs from generated documents."""

import numpy as np
import pytest

from monitor.topics.plsm_fitting import fit_plsm
from testing.motif_recovery import MOTIF_LENGTH, WORD_COUNT, measure_recovery


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 7))])
def test_fit_plsm_recovers_overlapping_motifs_and_starts(seed):
    motif_count, min_cosine, recall, precision = measure_recovery(seed, motif_length=MOTIF_LENGTH + seed % 3)
    assert motif_count == 4
    assert min_cosine >= 0.95
    assert min(recall, precision) >= 0.97


@pytest.mark.parametrize("rate", [0, 0.05, 1])
def test_fit_plsm_finds_no_motif_in_noise_or_empty_document(rate):
    counts = np.random.default_rng(0).poisson(rate, (300, WORD_COUNT))
    assert fit_plsm([counts], MOTIF_LENGTH).motif_count == 0
