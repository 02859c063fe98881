"""The parameters of the S-LDA model of regular behaviour."""

from functools import cached_property

import numpy as np
from msgspec import Struct, field

from monitor.topics.dirichlet import DirichletMixture
from monitor.topics.slda import EmissionTable

LONG_WINDOW_S = 60
"""Duration of a training document, and of the long scoring window, which has one word per second."""
USUAL_DWELL_LOSS_NATS = 3.0
"""The loss at the usual dwell time, which a fraction of exp(-3), or 5%, of people exceed."""
PRIOR_DWELL_EXPONENT = 1.5
"""The dwell exponent of a view in which no long stay has been seen."""


class BehaviourModel(Struct, frozen=True, dict=True):
    """An S-LDA model with one emission table per channel, and the usual dwell time.

    Attributes:
        topics: The topic names.
        log_betas: For each channel, log p(word | topic). Shape (topic_count, word_count).
        mean_log_likelihoods: For each channel, the mean of `log_betas` over the training words.
        alpha: The Dirichlet prior of the short window. Shape (topic_count,).
        mixture: The prior of the long window.
        composition_weight: Weight of the topic composition in the long window's loss.
        usual_dwell_time_s: 95% of people spend less time than this without net progress.
        dwell_exponent: The Weibull shape of longer dwell times. The loss grows with this power of the dwell time.
        topic_fractions: The fraction of the training time that each topic has.
    """

    topics: tuple[str, ...]
    log_betas: list[np.ndarray]
    mean_log_likelihoods: tuple[float, ...]
    alpha: np.ndarray
    mixture: DirichletMixture
    composition_weight: float
    usual_dwell_time_s: float = field(name="linger_s")
    dwell_exponent: float
    topic_fractions: tuple[float, ...] = field(name="shares")

    @cached_property
    def emission_table(self) -> EmissionTable:
        """`log_betas` minus their means, arranged for look-up. A typical word then scores 0, as an absent one does."""
        pairs = zip(self.log_betas, self.mean_log_likelihoods, strict=True)
        return EmissionTable([log_beta - mean for log_beta, mean in pairs])
