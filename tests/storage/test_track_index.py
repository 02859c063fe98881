"""Search and retention of the similarity index."""

import numpy as np
import pytest

from monitor.common.clock import DAY_S
from monitor.measurements.codebook import Codebook
from monitor.scoring.labelling.fisher_embedding import FisherEmbedding
from monitor.storage import track_index
from monitor.storage.track_index import TrackIndex, create_record_dtype, prune_track_indexes
from monitor.topics.fisher import normalize_vectors
from testing.walks import CODEBOOK

EMBEDDING = FisherEmbedding(CODEBOOK)
CAMERA_NAME = "../gate"


def make_records(day, record_count=50):
    """Return records with random vectors, whose track ids start at `day * 1000`."""
    records = np.zeros(record_count, create_record_dtype(EMBEDDING))
    records["start_utc"] = day * DAY_S
    records["track"] = day * 1000 + np.arange(record_count)
    records["vector"] = normalize_vectors(np.random.default_rng(day).normal(size=records["vector"].shape))
    return records


@pytest.fixture
def index(tmp_path):
    """An index with the records of days 1 to 5."""
    index = TrackIndex(tmp_path, CAMERA_NAME)
    for day in range(1, 6):
        index.add_records(make_records(day), EMBEDDING)
    return index


def list_indexed_days(index):
    matches, _ = index.search_nearest(make_records(1)["vector"][0], EMBEDDING, 1000)
    return sorted({match.track_id // 1000 for match in matches})


def test_search_nearest_equals_full_sort(index):
    all_records = np.concatenate([make_records(day) for day in range(1, 6)])
    query = make_records(9)["vector"][0]
    expected_track_ids = all_records["track"][np.argsort(-all_records["vector"] @ query)[:7]].tolist()
    matches, searched_count = index.search_nearest(query, EMBEDDING, 7)
    assert [match.track_id for match in matches] == expected_track_ids
    assert searched_count == 250


def test_truncated_file_loses_one_track(tmp_path, index):
    newest_path = max(tmp_path.glob("tracks/*/*"), key=lambda path: int(path.name.split("-")[0]))
    newest_path.write_bytes(newest_path.read_bytes()[:-10])
    TrackIndex(tmp_path, CAMERA_NAME).add_records(make_records(5), EMBEDDING)
    (match,), searched_count = index.search_nearest(make_records(5)["vector"][-1], EMBEDDING, 1)
    assert (searched_count, match.track_id, match.similarity) == (299, 5049, 1)


def test_search_nearest_ignores_other_codebooks(index):
    other_embedding = FisherEmbedding(Codebook(CODEBOOK.codewords + 1))
    assert index.search_nearest(make_records(1)["vector"][0], other_embedding, 5) == ([], 0)


def test_prune_track_indexes_deletes_by_age_and_size(tmp_path, index, monkeypatch):
    prune_track_indexes(tmp_path, 2.5 * DAY_S)
    assert list_indexed_days(index) == [2, 3, 4, 5]
    monkeypatch.setattr(track_index, "MAX_TOTAL_BYTES", 2.5 * make_records(1).nbytes)
    prune_track_indexes(tmp_path, 0)
    assert list_indexed_days(index) == [4, 5]


def test_prune_track_indexes_evicts_future_files_first(tmp_path, monkeypatch):
    paths = [tmp_path / "tracks" / "gate" / f"{day * DAY_S}-0.tracks" for day in (10, 375)]
    paths[0].parent.mkdir(parents=True)
    for path in paths:
        path.write_bytes(bytes(100_000))
    monkeypatch.setattr(track_index, "MAX_TOTAL_BYTES", 150_000)
    prune_track_indexes(tmp_path, 0, 11 * DAY_S)
    assert [path.exists() for path in paths] == [True, False]


def test_prune_track_indexes_deletes_files_after_future_cutoff(tmp_path, index):
    index.add_records(make_records(370), EMBEDDING)
    prune_track_indexes(tmp_path, 0, 4 * DAY_S)
    assert list_indexed_days(index) == [1, 2, 3, 4, 5, 370]
    prune_track_indexes(tmp_path, 0, 4 * DAY_S, future_cutoff_utc=5 * DAY_S)
    assert list_indexed_days(index) == [1, 2, 3, 4, 5]
