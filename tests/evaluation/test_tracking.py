"""MOTA and IDF1 against values worked from their definitions.

MOTA = 1 - (misses + false positives + switches) / true boxes. IDF1 = 2 IDTP / (true boxes + predicted boxes), where
IDTP counts the matched boxes under the best one-to-one assignment of people to tracks.
"""

from itertools import permutations

import numpy as np
import pytest

from monitor.common.errors import UserError
from monitor.evaluation.tracking import compute_tracking_metrics, read_mot_file

LEFT_BOX = [0, 0, 10, 20]
RIGHT_BOX = [50, 0, 60, 20]
DISTANT_BOX = [90, 0, 99, 20]


def make_frames(*boxes_by_id):
    return {
        frame_index: (np.array(list(boxes), int), np.array(list(boxes.values()), float).reshape(-1, 4))
        for frame_index, boxes in enumerate(boxes_by_id)
    }


def test_tracking_metrics_count_switch_miss_and_false_positive():
    truth = make_frames(*[{1: LEFT_BOX, 2: RIGHT_BOX}] * 4)
    predicted = make_frames(
        {7: LEFT_BOX, 8: RIGHT_BOX},
        {7: LEFT_BOX, 8: RIGHT_BOX},
        {7: LEFT_BOX, 9: RIGHT_BOX},
        {7: LEFT_BOX, 5: DISTANT_BOX},
    )
    # MOTA = 1 - 3/8. IDTP = 4 + 2, so IDF1 = 12/16.
    assert compute_tracking_metrics(truth, predicted) == {"mota": 0.625, "idf1": 0.75, "recall": 0.875, "switches": 1}


def test_tracking_metrics_count_two_switches_for_swapped_ids():
    truth = make_frames(*[{1: LEFT_BOX, 2: RIGHT_BOX}] * 5)
    predicted = make_frames(*[{7: LEFT_BOX, 8: RIGHT_BOX}] * 2, *[{8: LEFT_BOX, 7: RIGHT_BOX}] * 3)
    # MOTA = 1 - 2/10. The swapped assignment is the best: IDTP = 3 + 3, so IDF1 = 12/20.
    assert compute_tracking_metrics(truth, predicted) == {"mota": 0.8, "idf1": 0.6, "recall": 1.0, "switches": 2}


@pytest.mark.parametrize(("last_track_id", "mota", "idf1", "switch_count"), [(7, 0.75, 0.857, 0), (8, 0.5, 0.571, 1)])
def test_tracking_metrics_remember_match_across_miss(last_track_id, mota, idf1, switch_count):
    truth = make_frames(*[{1: LEFT_BOX}] * 4)
    predicted = make_frames({7: LEFT_BOX}, {7: LEFT_BOX}, {}, {last_track_id: LEFT_BOX})
    # IDF1 is 6/7 with one track, and 4/7 with two.
    expected = {"mota": mota, "idf1": idf1, "recall": 0.75, "switches": switch_count}
    assert compute_tracking_metrics(truth, predicted) == expected


def test_tracking_metrics_keep_previous_match_over_higher_iou():
    truth = make_frames(*[{1: LEFT_BOX}] * 2)
    predicted = make_frames({7: LEFT_BOX}, {7: [0, 0, 10, 12], 8: LEFT_BOX})
    # Track 7 still has an IoU of 0.6, so track 8 is a false positive. MOTA = 1 - 1/2, and IDF1 = 4/5.
    assert compute_tracking_metrics(truth, predicted) == {"mota": 0.5, "idf1": 0.8, "recall": 1.0, "switches": 0}


@pytest.mark.parametrize(("height_px", "mota", "idf1"), [(10.1, 1.0, 1.0), (9.9, -1.0, 0.0)])
def test_tracking_metrics_require_iou_of_one_half(height_px, mota, idf1):
    metrics = compute_tracking_metrics(make_frames({1: LEFT_BOX}), make_frames({7: [0, 0, 10, height_px]}))
    assert (metrics["mota"], metrics["idf1"]) == (mota, idf1)


def test_idf1_uses_optimal_assignment_where_greedy_is_worse():
    truth = make_frames(*[{1: LEFT_BOX}] * 5, *[{2: LEFT_BOX}] * 2)
    predicted = make_frames(*[{7: LEFT_BOX}] * 3, *[{8: LEFT_BOX}] * 2, *[{7: LEFT_BOX}] * 2)
    # Assigning 1 to 7 first gives IDTP = 3. Assigning 1 to 8 and 2 to 7 gives 4, so IDF1 = 8/14. MOTA = 1 - 1/7.
    assert compute_tracking_metrics(truth, predicted) == {"mota": 0.857, "idf1": 0.571, "recall": 1.0, "switches": 1}


@pytest.mark.parametrize("seed", range(10))
def test_tracking_metrics_equal_brute_force_values(seed):
    """Three stationary people and one empty position, with random track ids. Ids above 4 mean no box."""
    frame_count = 12
    rng = np.random.default_rng(seed)
    boxes = [[50 * position, 0, 50 * position + 10, 20] for position in range(4)]
    track_ids = np.array([rng.permutation(7)[:4] for _ in range(frame_count)])
    is_predicted = track_ids <= 4
    truth = make_frames(*[dict(enumerate(boxes[:3]))] * frame_count)
    predicted = make_frames(
        *[{track_id: box for track_id, box in zip(ids, boxes, strict=True) if track_id <= 4} for ids in track_ids]
    )

    true_count = 3 * frame_count
    miss_count = (~is_predicted[:, :3]).sum()
    false_positive_count = is_predicted[:, 3].sum()
    switch_count = sum(np.count_nonzero(np.diff(track_ids[is_predicted[:, person], person])) for person in range(3))
    identity_match_count = max((track_ids[:, :3] == assignment).sum() for assignment in permutations(range(5), 3))
    expected = {
        "mota": 1 - (miss_count + false_positive_count + switch_count) / true_count,
        "idf1": 2 * identity_match_count / (true_count + is_predicted.sum()),
        "recall": 1 - miss_count / true_count,
        "switches": switch_count,
    }
    assert compute_tracking_metrics(truth, predicted) == pytest.approx(expected, abs=0.00051)


def test_read_mot_file_converts_frame_numbers_and_sizes(tmp_path):
    path = tmp_path / "gt.txt"
    path.write_text("1,4,10,20,5,8,1,-1,-1\n")
    ids, boxes = read_mot_file(path)[0]
    assert ids.tolist() == [4]
    assert boxes.tolist() == [[10, 20, 15, 28]]


def test_read_mot_file_rejects_other_format(tmp_path):
    path = tmp_path / "gt.txt"
    path.write_text("video,label\n")
    with pytest.raises(UserError, match="not in the MOT format"):
        read_mot_file(path)
