"""Converts a model of format 1, which releases 0.1.0 and 0.2.0 wrote, to the current format.

Such a model holds no tracks, so nothing can be fitted again. Its tables, maps and tails are carried over, so it alerts
as it did. It has no routes, no size or shape channel, and one usual dwell time for all positions.
"""

import msgspec
import numpy as np

from monitor.common.msgpack import decode_record, encode_record
from monitor.features.quantization import Channel, get_vocabulary_sizes
from monitor.features.scene_model import DWELL_MAP_SHAPE
from monitor.model.behaviour import PRIOR_DWELL_EXPONENT
from monitor.model.calibration import Term
from monitor.model.camera_model import CameraModel, compute_model_id

_KEYS_OMITTED_FROM_ID_IF_EMPTY = ("names", "motifs")
_BUDGET_FRACTION = 0.5  # The short and the long window had equal shares.


def convert_format_1(body: bytes) -> tuple[CameraModel, str]:
    """Return the model in the MessagePack `body`, and the id that it has always had.

    Raises:
        msgspec.DecodeError: `body` is not a model of format 1.
    """
    fields = decode_record(body, dict)
    model_id = compute_model_id(
        {key: value for key, value in fields.items() if value or key not in _KEYS_OMITTED_FROM_ID_IF_EMPTY}
    )
    try:
        for scene in fields["scenes"]:
            scene["location_words"] = scene["place"]
            scene["direction_words"] = scene["way"]
            scene["usual_log_aspect"] = 0.0
            scene["log_dwell_factors"] = np.zeros(DWELL_MAP_SHAPE, np.float32)
        behaviour = fields["behaviour"]
        log_betas = decode_record(encode_record(behaviour["log_betas"]), list[np.ndarray])
        behaviour["log_betas"] = _pad_tables(log_betas)
        behaviour["mean_log_likelihoods"] = [0.0] * len(Channel)  # The stored tables are already centred.
        behaviour["dwell_exponent"] = PRIOR_DWELL_EXPONENT
        tails = {Term.MOTION: fields["short_tail"], Term.FALL: fields["short_tail"], Term.STAY: fields["long_tail"]}
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise msgspec.DecodeError(f"not a model of format 1: {error!r}") from None
    fields["calibration"] = {
        "tails": [tails.get(term) for term in Term],
        "budget_fractions": [_BUDGET_FRACTION] * len(Term),
    }
    fields["is_converted"] = True
    return decode_record(encode_record(fields), CameraModel), model_id


def _pad_tables(log_betas: list[np.ndarray]) -> list[np.ndarray]:
    """Extend the tables to the current vocabulary. The added words and channels have no effect on a score."""
    topic_count, codebook_size = log_betas[Channel.MOTION_WORD].shape
    tables = [np.zeros((topic_count, size)) for size in get_vocabulary_sizes(codebook_size)]
    for table, log_beta in zip(tables, log_betas, strict=False):
        table[:, : log_beta.shape[1]] = log_beta
    return tables
