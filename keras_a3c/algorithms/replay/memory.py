"""A replay memory of raw steps, in which each step is linked to its neighbours in time.

The step that follows another always holds its true next observation. For that, the final
observation of a truncated episode is stored as an extra step, with `playing` False. On request, so
is that of a terminated one. No observation is stored twice.

A segment is the run of steps that one row played in one trajectory. The recurrent state is stored
only for the start of each segment.
"""

import bisect
import math
from collections.abc import Iterator, Mapping

import numpy as np

from keras_a3c.algorithms.replay.ring import Ring
from keras_a3c.algorithms.steps import Steps

Arrays = dict[str, np.ndarray]

_STARTS = "starts/"  # the prefix of the segments' columns in a stored piece
_NO_STEP = -1
_BYTES_IN_A_PIECE = 2**24  # how much is saved or restored at once


class Replay:
    """Keeps the latest steps. A step's number is its index among all the steps ever added.

    Attributes:
        capacity: the most steps that it holds.
    """

    def __init__(self, capacity: int, usual_segment_length: int) -> None:
        self.capacity = capacity
        self._steps, self._starts = Ring(capacity), Ring(math.ceil(capacity / usual_segment_length))
        self._last_steps: dict[int, int] = {}  # the number of each stream's latest step

    @property
    def end(self) -> int:
        """The number that the next step will get."""
        return self._steps.end

    def add(self, steps: Steps, *, terminal_observations: bool = False) -> None:
        """Stores the steps that were played. Each row of `steps` becomes one segment.

        `truncated`, `final_observations`, `stream` and `initial_state` are not stored as columns.
        They say where a final observation follows, which earlier step a row continues, and what
        state to keep for its segment.
        """
        played = steps.without("truncated", "final_observations", "stream", "initial_state").flat()
        finals = Steps(observations=steps.final_observations).flat()
        # [B, T, 2]: each step, and then the final observation that may follow it.
        has_final = steps.truncated | (steps.terminated & terminal_observations)
        kept = np.stack([steps.playing, has_final], axis=2).swapaxes(0, 1)
        columns = {}
        for name, values in played.items():
            following = finals[name] if name in finals else np.zeros_like(values)
            columns[name] = np.stack([values, following], axis=2).swapaxes(0, 1)[kept]

        lengths = kept.sum(axis=(1, 2))
        rows = np.flatnonzero(lengths)
        ends = self.end + np.cumsum(lengths)[rows]
        starts, streams = ends - lengths[rows], steps.stream[0, rows].tolist()
        preceding = np.arange(self.end, ends[-1]) - 1
        preceding[starts - self.end] = [self._last_steps.get(each, _NO_STEP) for each in streams]
        self._last_steps.update(zip(streams, ends - 1, strict=True))
        self._append(
            columns | {"preceding": preceding},
            {"numbers": starts, "states": steps.initial_state[0, rows]},
        )

    def draw_steps(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Returns the numbers of steps drawn uniformly."""
        return random.integers(self._steps.oldest, self.end, count)

    def draw_starts(self, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws segments uniformly. Returns their first steps' numbers, and the states there."""
        drawn = random.integers(self._starts.oldest, self._starts.end, count)
        return self._starts.take("numbers", drawn), self._starts.take("states", drawn)

    def windows(self, numbers: np.ndarray, before: int, after: int) -> Steps:
        """Returns a window `[before + 1 + after]` of consecutive steps around each numbered step.

        It adds the columns `number` and `stored`. The latter is False past either end of what is
        stored, and the nearest stored step is repeated there.
        """
        earlier = self._walk(numbers, "preceding", before)
        walked = [*reversed(earlier[1:]), *self._walk(numbers, "following", after)]
        numbers, stored = map(np.stack, zip(*walked, strict=True))
        names = (name for name in self._steps.columns if name not in ("preceding", "following"))
        columns = {name: self._steps.take(name, numbers) for name in names}
        return Steps.from_flat(columns).with_columns(number=numbers, stored=stored)

    def column(self, name: str, numbers: np.ndarray) -> np.ndarray:
        """Returns the numbered steps' values in one column, which is named as in `Steps.flat`."""
        return self._steps.take(name, numbers)

    def episode_starts(self) -> np.ndarray:
        """Returns, for each stored step, the number of the earliest stored step of its episode."""
        numbers = np.arange(oldest := self._steps.oldest, self.end)
        preceding = self.column("preceding", numbers)
        is_start = self.column("first", numbers) | (preceding < oldest)
        earlier = np.where(is_start, numbers, preceding) - oldest
        while not is_start[earlier].all():  # each pass doubles how far back the links reach
            earlier = earlier[earlier]
        return np.asarray(earlier + oldest)

    def pieces_since(self, number: int) -> Iterator[Arrays]:
        """Yields `since(number)` in pieces, so that saving does not copy the whole memory."""
        row_bytes = sum(column[0].nbytes for column in self._steps.columns.values())
        rows = max(1, _BYTES_IN_A_PIECE // row_bytes)
        for first in range(max(number, self._steps.oldest), self.end, rows):
            yield self.since(first, min(first + rows, self.end))

    def since(self, number: int, end: int | None = None) -> Arrays:
        """Returns the steps from `number` to `end`, or to the latest, in `restore`'s format."""
        end = self.end if end is None else end
        numbers = np.arange(max(number, self._steps.oldest), end)
        starts = np.arange(self._first_start(number), self._first_start(end))
        return (
            {"first_number": numbers[:1]}
            | {n: self._steps.take(n, numbers) for n in self._steps.columns if n != "following"}
            | {_STARTS + name: self._starts.take(name, starts) for name in self._starts.columns}
        )

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Adds what `since` returned. If it leaves a gap, the earlier steps are dropped."""
        steps = dict(arrays)
        if (number := int(steps.pop("first_number")[0])) != self.end:
            self._steps.oldest = self._steps.end = number
        starts = {name: steps.pop(_STARTS + name) for name in ("numbers", "states")}
        self._append(steps, starts)

    def __len__(self) -> int:
        return self.end - self._steps.oldest

    def _append(self, steps: Arrays, starts: Arrays) -> None:
        ring, preceding = self._steps, steps["preceding"]
        numbers = np.arange(ring.end, ring.end + len(preceding))
        ring.append(steps | {"following": np.full_like(preceding, _NO_STEP)})
        still_stored = preceding >= ring.oldest
        ring.put("following", preceding[still_stored], numbers[still_stored])
        self._starts.oldest = self._first_start(ring.oldest)
        # A row that waits makes a short segment, so the ring of starts may have to grow.
        kept = starts["numbers"] >= ring.oldest
        self._starts.make_room(int(kept.sum()))
        self._starts.append({name: values[kept] for name, values in starts.items()})

    def _walk(
        self, numbers: np.ndarray, link: str, count: int
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Follows a link `count` times. Returns the numbers reached, and whether each is stored."""
        walked = [(numbers, np.ones(len(numbers), bool))]
        for _ in range(count):
            linked = self._steps.take(link, numbers)
            stored = linked >= self._steps.oldest
            numbers = np.where(stored, linked, numbers)
            walked.append((numbers, stored))
        return walked

    def _first_start(self, number: int) -> int:
        """Returns the index of the first segment that begins at step `number` or later."""
        starts = self._starts
        return bisect.bisect_left(
            range(starts.end), number, starts.oldest, key=lambda r: int(starts.take("numbers", r))
        )
