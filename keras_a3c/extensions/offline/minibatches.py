"""Divides a log into steps to learn from and steps that are held back, and draws from them."""

from collections.abc import Iterator

import numpy as np

from keras_a3c.algorithms.replay.batches import WindowLayout, as_minibatches
from keras_a3c.algorithms.steps import Steps
from keras_a3c.envs.spaces.env_spaces import EnvSpaces

_ONE_IN = 5  # of the parts is held back, or fewer where that would be over `_MOST_HELD_BACK` steps
_MOST_HELD_BACK, _MIN_HELD_BACK_PARTS = 50_000, 20
# A part is an episode. A log with fewer episodes than this is cut into `_BLOCKS` equal parts.
_MIN_EPISODES, _BLOCKS = 40, 60
_MEASURED_AT_ONCE = 2048  # steps


def split(log: Steps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each step's part, whether it is held back, and whether the log shows its outcome."""
    count, parts = len(log.first), np.cumsum(log.first, dtype=np.int32) - 1
    if parts[-1] + 1 < _MIN_EPISODES:
        parts = (np.arange(count) * min(_BLOCKS, count) // count).astype(np.int32)
    stride = max(_ONE_IN, min(count // _MOST_HELD_BACK, int(parts[-1] + 1) // _MIN_HELD_BACK_PARTS))
    # A log lacks the observation after an episode's last step, unless none is needed.
    return parts, parts % stride == stride // 2, np.append(~log.first[1:], False) | log.terminated


class SplitLog:
    """Holds a log's columns `[N, ...]`, which have `samples`, and makes no copy of them.

    Attributes:
        parts: `[N]`, the number of each step's part. Parts count as independent of each other.
        held_back: `[N]`, whether the step is kept for measuring.
        learned_rows: the steps that are not, and whose outcome is known.
    """

    def __init__(
        self, log: Steps, layout: WindowLayout, gamma: float, spaces: EnvSpaces, core_size: int
    ) -> None:
        self._layout, self._gamma, self._spaces, self._core_size = layout, gamma, spaces, core_size
        self.parts, self.held_back, self._has_outcome = split(log)
        self.learned_rows = np.flatnonzero(self._has_outcome & ~self.held_back).astype(np.int32)
        names = ("observations", "first", "samples", "rewards", "terminated", "elapsed")
        self._columns = log.select(*names)

    def draw(self, count: int, size: int, random: np.random.Generator) -> Steps:
        """Returns `count` minibatches of about `size` steps, as `as_minibatches` describes."""
        rows = random.choice(self.learned_rows, count * self._layout.windows_for(size))
        rows -= random.integers(self._layout.learned, size=len(rows), dtype=rows.dtype)
        return self._minibatches(rows, count, held_back=False)

    def in_order(self, *, held_back: bool) -> Iterator[tuple[np.ndarray, Steps]]:
        """Yields minibatches that cover the held-back steps once, or a sample of the others.

        Each comes with the rows `[learned, size]` of its steps, which count where `weights` > 0.
        """
        length = self._layout.learned
        wanted = np.flatnonzero(self.held_back) if held_back else self.learned_rows
        starts = np.unique(wanted // length) * length
        if not held_back:
            most = min(len(starts), _MOST_HELD_BACK // length)
            starts = np.random.default_rng(0).choice(starts, most, replace=False)
        size = self._layout.windows_for(_MEASURED_AT_ONCE)
        padded = np.pad(starts, (0, -len(starts) % size), constant_values=len(self.parts))
        for rows in padded.reshape(-1, size):
            steps = self._minibatches(rows, 1, held_back=held_back).map(lambda column: column[0])
            yield rows + np.arange(length)[:, None], steps

    def _minibatches(self, rows: np.ndarray, count: int, *, held_back: bool) -> Steps:
        """`rows` has the first learned step of each window."""
        layout = self._layout
        wanted = rows + np.arange(sum(layout))[:, None] - layout.history - layout.burn_in
        index = np.clip(wanted, 0, len(self.parts) - 1)
        windows = self._columns.map(lambda column: column[index]).with_columns(
            stored=wanted == index,
            playing=self._has_outcome[index] & (self.held_back[index] == held_back),
            core_state=np.zeros((1, len(rows), self._core_size), np.float32),
        )
        return as_minibatches(windows, layout, count, self._gamma, self._spaces)
