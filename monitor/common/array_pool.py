"""Struct-of-arrays storage for short-lived objects, so that one NumPy call can process all of them."""

import numpy as np
from numpy.typing import DTypeLike


def create_column(dtype: DTypeLike, *slot_shape: int) -> np.ndarray:
    """Return an array with no slots yet, in which each slot has the shape `slot_shape`."""
    return np.zeros((0, *slot_shape), dtype)


class ColumnGroup:
    """Base class for records in which every instance attribute is a result of `create_column`."""


class ArrayPool:
    """Allocates slots, which index the first axis of every column of the registered groups.

    The columns grow to the peak number of allocated slots and never shrink. Growth replaces them, so do not keep a
    reference to a column across a call of `allocate_slot`.
    """

    def __init__(self) -> None:
        self._groups: list[ColumnGroup] = []
        self._free_slots: list[int] = []
        self._capacity = 0

    def register_columns[GroupT: ColumnGroup](self, group: GroupT) -> GroupT:
        """Make the pool manage the columns of `group`, and return `group`."""
        self._groups.append(group)
        _append_slots(group, self._capacity)
        return group

    def allocate_slot(self) -> int:
        """Return the index of an unused slot, which is zero in every column."""
        if not self._free_slots:
            self._grow_columns()
        slot = self._free_slots.pop()
        for group in self._groups:
            for column in vars(group).values():
                column[slot] = 0
        return slot

    def release_slot(self, slot: int) -> None:
        """Make `slot` available for reuse."""
        self._free_slots.append(slot)

    def _grow_columns(self) -> None:
        added_count = 1 + self._capacity // 2
        for group in self._groups:
            _append_slots(group, added_count)
        self._free_slots = list(reversed(range(self._capacity, self._capacity + added_count)))
        self._capacity += added_count


def _append_slots(group: ColumnGroup, slot_count: int) -> None:
    for name, column in list(vars(group).items()):
        added_slots = np.zeros_like(column, shape=(slot_count, *column.shape[1:]))
        setattr(group, name, np.concatenate([column, added_slots]))
