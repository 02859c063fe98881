"""The distribution of ordinal words."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import geom

from monitor.topics.ordinal import BULK_FRACTION, OrdinalPrior, estimate_ordinal_distribution

PRIOR = OrdinalPrior(zero_fraction=0.6, mean_excess_words=1.5)


@given(st.lists(st.floats(0, 1e4), min_size=3, max_size=40))
def test_ordinal_distribution_is_normalized_and_falls_beyond_bulk(counts):
    probabilities = estimate_ordinal_distribution(np.array(counts), PRIOR)
    assert probabilities.sum() == pytest.approx(1)
    assert (probabilities > 0).all()
    tail_start = np.searchsorted(np.cumsum(probabilities), BULK_FRACTION) + 1
    assert (np.diff(probabilities[tail_start:]) < 0).all()


@pytest.mark.parametrize("success_probability", [0.2, 0.5, 0.8])
def test_ordinal_distribution_recovers_geometric_distribution_against_prior(success_probability):
    expected = geom.pmf(np.arange(1, 61), success_probability)
    probabilities = estimate_ordinal_distribution(1e5 * expected, PRIOR)
    np.testing.assert_allclose(np.log(probabilities[:12]), np.log(expected[:12]), rtol=0.05)
