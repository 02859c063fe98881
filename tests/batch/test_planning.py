"""Tests of the chunk boundaries."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.batch import planning
from monitor.batch.task import FilePosition


def plan_for_sizes(sizes_bytes, bytes_per_s=1e5):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planning, "_probe_bytes_per_s", lambda *_: bytes_per_s)
        return planning.plan_boundaries([Path(str(index)) for index in range(len(sizes_bytes))], sizes_bytes)


@given(st.lists(st.integers(1, 10**9), min_size=1, max_size=30))
def test_boundaries_are_sorted_and_inside_files(sizes_bytes):
    boundaries = plan_for_sizes(sizes_bytes)
    assert boundaries == sorted({FilePosition(0, 0), *boundaries})
    assert all(0 <= boundary.byte_offset < sizes_bytes[boundary.file_index] for boundary in boundaries)


@given(st.lists(st.integers(10**6, 10**9), max_size=30), st.lists(st.integers(1, 10**9), max_size=9))
def test_boundaries_of_large_archive_are_stable_when_files_are_appended(sizes_bytes, appended_sizes_bytes):
    boundaries = plan_for_sizes([2 * 10**9, *sizes_bytes])
    assert plan_for_sizes([2 * 10**9, *sizes_bytes, *appended_sizes_bytes])[: len(boundaries)] == boundaries


def test_boundaries_split_single_file_evenly():
    assert plan_for_sizes([139 * 10**5]) == [FilePosition(0, 0), FilePosition(0, 139 * 10**5 // 2)]


def test_boundaries_distribute_tiny_or_unreadable_files():
    assert len(plan_for_sizes([10] * 6000, bytes_per_s=None)) == 16
