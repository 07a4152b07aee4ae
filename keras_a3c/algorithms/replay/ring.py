"""A ring buffer of named columns."""

from collections.abc import Mapping

import numpy as np


class Ring:
    """Keeps the latest `capacity` rows. They are numbered as they arrive: `range(oldest, end)`."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.oldest = self.end = 0
        self.columns: dict[str, np.ndarray] = {}

    def append(self, rows: Mapping[str, np.ndarray]) -> None:
        count = len(next(iter(rows.values())))
        numbers = np.arange(self.end, self.end + count)[-self.capacity :]
        for name, values in rows.items():
            if name not in self.columns:  # zeros take no memory until they are written to
                self.columns[name] = np.zeros((self.capacity, *values.shape[1:]), values.dtype)
            self.put(name, numbers, values[-self.capacity :])
        self.end += count
        self.oldest = max(self.oldest, self.end - self.capacity)

    def make_room(self, count: int) -> None:
        """Raises the capacity, if necessary, so that `count` more rows overwrite none."""
        if (needed := self.end - self.oldest + count) <= self.capacity:
            return
        numbers = np.arange(self.oldest, self.end)
        rows = {name: self.take(name, numbers) for name in self.columns}
        self.capacity, self.end, self.columns = needed + needed // 4, self.oldest, {}
        if rows:
            self.append(rows)

    def put(self, name: str, numbers: np.ndarray, values: np.ndarray) -> None:
        self.columns[name][numbers % self.capacity] = values

    def take(self, name: str, numbers: np.ndarray | int) -> np.ndarray:
        return self.columns[name].take(numbers % self.capacity, axis=0)
