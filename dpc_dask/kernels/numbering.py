"""A hash table that numbers rows of integers in the order in which they first appear."""

import numpy as np

from dpc_dask.kernels.jit import kernel


class Numbering:
    def __init__(self, columns: int, most: int) -> None:
        """It takes at most `most` distinct rows."""
        self._keys, self.count = np.empty((most, columns), np.int64), 0
        self._slots = np.zeros(1 << (2 * most).bit_length(), np.int32)

    @property
    def keys(self) -> np.ndarray:
        return self._keys[: self.count]

    def add(self, rows: np.ndarray) -> np.ndarray:
        """Each row's number, or -1 if the table is full."""
        return self._look_up(rows, len(self._keys))

    def find(self, rows: np.ndarray) -> np.ndarray:
        """Each row's number, or -1 if it has none."""
        return self._look_up(rows, 0)

    def _look_up(self, rows: np.ndarray, most: int) -> np.ndarray:
        numbers = np.empty(rows.shape[:-1], np.int64)
        flat = np.ascontiguousarray(rows).reshape(-1, rows.shape[-1])
        self.count = _number(flat, self._keys, self._slots, self.count, most, numbers.ravel())
        return numbers


@kernel
def _number(
    rows: np.ndarray, keys: np.ndarray, slots: np.ndarray, count: int, most: int, out: np.ndarray
) -> int:
    for row in range(len(rows)):
        slot = 0
        for column in range(rows.shape[1]):
            slot = (slot + rows[row, column]) * 0x2545F4914F6CDD1D
            slot ^= slot >> 32
        while True:
            slot = (slot + 1) & (len(slots) - 1)
            number = slots[slot] - 1
            if number < 0:
                break
            same = True
            for column in range(rows.shape[1]):
                same &= keys[number, column] == rows[row, column]
            if same:
                break
        if number < 0 and count < most:
            for column in range(rows.shape[1]):
                keys[count, column] = rows[row, column]
            number, count = count, count + 1
            slots[slot] = count
        out[row] = number
    return count
