"""Slot allocation in shared arrays."""

import numpy as np

from monitor.common.array_pool import ArrayPool, ColumnGroup, create_column


class PointColumns(ColumnGroup):
    """Two columns with different dtypes and shapes."""

    def __init__(self):
        self.count = create_column(np.int16)
        self.position = create_column(float, 2)


def test_allocate_slot_preserves_values_and_dtypes_when_columns_grow():
    pool = ArrayPool()
    columns = pool.register_columns(PointColumns())
    slots = []
    for value in range(20):
        slots.append(pool.allocate_slot())
        columns.count[slots[-1]] = value
    assert columns.count[slots].tolist() == list(range(20))
    assert columns.count.dtype == np.int16


def test_allocate_slot_clears_reused_slot_in_every_group():
    pool = ArrayPool()
    first_columns = pool.register_columns(PointColumns())
    slot = pool.allocate_slot()
    second_columns = pool.register_columns(PointColumns())
    first_columns.count[slot] = 7
    second_columns.position[slot] = (1, 2)
    pool.release_slot(slot)
    assert pool.allocate_slot() == slot
    assert first_columns.count[slot] == 0
    assert not second_columns.position[slot].any()
