"""The comparison of order scores."""

import pytest

from monitor.evaluation.order import compare_order_methods
from testing.scenes import make_routine
from testing.walks import CODEBOOK


@pytest.mark.slow
def test_compare_order_methods_separates_precedence_from_bag_of_words():
    _, training = make_routine("errands", 0, 30)
    instances, test = make_routine("errands", 1, 30, irregular_fraction=0.5)
    metrics = compare_order_methods(training, test, CODEBOOK, instances)
    assert metrics["bag"] == pytest.approx(0.5, abs=0.25)
    assert min(metrics["precedence"], metrics["scan"], metrics["caught"]) >= 0.9
    assert metrics["false_alerts"] == 0
