"""A replay memory of raw steps, in which each step is linked to its neighbours in time.

A step's successor is always its true next observation: the final one of a truncated episode is
stored as a row of its own, at which nothing was done. No observation is stored twice.
"""

import bisect
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from keras_a3c.algorithms.ring import Ring
from keras_a3c.algorithms.trajectory import Trajectory, Truncations
from keras_a3c.envs.spaces import Arrays

_OBSERVED, _STARTS = "observations/", "starts/"
_NONE = -1
_BYTES_IN_A_PIECE = 2**24  # that is saved or restored at once


class Stretches(NamedTuple):
    """A trajectory as replay holds it: each row's steps in turn, with none that only waited."""

    sender: bytes  # the same for trajectories that carry on from each other
    steps: Arrays  # [K, ...] by column
    lengths: np.ndarray  # [B], which add up to K
    core_states: np.ndarray  # [B, ...], from before each stretch


class Windows(NamedTuple):
    """Steps in a row, `[W, N, ...]`."""

    observations: Arrays
    first: np.ndarray
    samples: np.ndarray
    rewards: np.ndarray
    continues: np.ndarray  # the return goes on with the next step's value
    acted: np.ndarray  # False at a final observation
    known: np.ndarray  # False past either end of what is stored, where the nearest step repeats


def to_stretches(
    sender: bytes, trajectory: Trajectory, cut: Truncations, core_states: np.ndarray
) -> Stretches:
    played = {_OBSERVED + name: values for name, values in trajectory.observations.items()} | {
        "first": trajectory.first,
        "samples": trajectory.samples,
        "rewards": trajectory.rewards,
        "continues": (trajectory.discounts > 0) | cut.where,
        "acted": trajectory.playing,
    }
    finals = {_OBSERVED + name: values for name, values in cut.final_observations.items()}
    kept = np.stack([trajectory.playing, cut.where], axis=2).swapaxes(0, 1)  # [B, T, 2]
    steps = {}
    for name, values in played.items():
        after = np.zeros_like(values)
        after[cut.where] = finals.get(name, 0)
        steps[name] = np.stack([values, after], axis=2).swapaxes(0, 1)[kept]
    return Stretches(sender, steps, kept.sum(axis=(1, 2)), core_states)


class Replay:
    """Steps are known by their number, counted over the whole run.

    Attributes:
        capacity: the most steps that it holds.
    """

    def __init__(self, capacity: int, stretch: int) -> None:
        """`stretch` is the usual length of one, and each has a state to keep."""
        self.capacity = capacity
        self._steps, self._starts = Ring(capacity), Ring(math.ceil(capacity / stretch))
        self._latest: dict[bytes, np.ndarray] = {}  # each row's last step, by sender

    @property
    def end(self) -> int:
        """The number that the next step will get."""
        return self._steps.end

    def add(self, stretches: Stretches) -> None:
        lengths, used = stretches.lengths, stretches.lengths > 0
        latest = self._latest.setdefault(stretches.sender, np.full(len(lengths), _NONE))
        ends = self.end + np.cumsum(lengths)[used]
        starts = ends - lengths[used]
        preceding = np.arange(self.end, ends[-1]) - 1
        preceding[starts - self.end], latest[used] = latest[used], ends - 1
        self._append(
            stretches.steps | {"preceding": preceding},
            {"numbers": starts, "states": stretches.core_states[used]},
        )

    def draw_steps(self, count: int, random: np.random.Generator) -> np.ndarray:
        return random.integers(self._steps.oldest, self.end, count)

    def draw_starts(self, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Returns steps at which a stretch begins, and the core's state before each."""
        drawn = random.integers(self._starts.oldest, self._starts.end, count)
        return self._starts.take("numbers", drawn), self._starts.take("states", drawn)

    def windows(self, steps: np.ndarray, before: int, after: int) -> Windows:
        """Returns each of `steps`, with so many of its neighbours on either side."""
        earlier = self._walk(steps, "preceding", before)
        walked = [*reversed(earlier[1:]), *self._walk(steps, "following", after)]
        numbers, known = map(np.stack, zip(*walked, strict=True))
        observations = {
            name.removeprefix(_OBSERVED): self._steps.take(name, numbers)
            for name in self._steps.columns
            if name.startswith(_OBSERVED)
        }
        others = {name: self._steps.take(name, numbers) for name in Windows._fields[1:-1]}
        return Windows(observations, known=known, **others)

    def pieces_since(self, number: int) -> Iterator[Arrays]:
        """Yields `since(number)` a piece at a time, so that saving needs no second copy of it."""
        row_bytes = sum(column[0].nbytes for column in self._steps.columns.values())
        rows = max(1, _BYTES_IN_A_PIECE // row_bytes)
        for first in range(max(number, self._steps.oldest), self.end, rows):
            yield self.since(first, min(first + rows, self.end))

    def since(self, number: int, end: int | None = None) -> Arrays:
        """Returns the steps from `number` on, or up to `end`, as arrays that `restore` takes."""
        end = self.end if end is None else end
        numbers = np.arange(max(number, self._steps.oldest), end)
        starts = np.arange(self._first_start(number), self._first_start(end))
        return (
            {"first_number": numbers[:1]}
            | {n: self._steps.take(n, numbers) for n in self._steps.columns if n != "following"}
            | {_STARTS + name: self._starts.take(name, starts) for name in self._starts.columns}
        )

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Adds what `since` returned. After a gap, only the steps that follow it are kept."""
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
        ring.append(steps | {"following": np.full_like(preceding, _NONE)})
        held = preceding >= ring.oldest
        ring.put("following", preceding[held], numbers[held])
        self._starts.oldest = self._first_start(ring.oldest)
        # Rows that rest make short stretches, so there can be many more than is usual.
        kept = starts["numbers"] >= ring.oldest
        self._starts.make_room(int(kept.sum()))
        self._starts.append({name: values[kept] for name, values in starts.items()})

    def _walk(
        self, steps: np.ndarray, link: str, count: int
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Returns `steps` and each next ones along a link, with whether they are known."""
        walked = [(steps, np.ones(len(steps), bool))]
        for _ in range(count):
            linked = self._steps.take(link, steps)
            known = linked >= self._steps.oldest
            steps = np.where(known, linked, steps)
            walked.append((steps, known))
        return walked

    def _first_start(self, number: int) -> int:
        """Returns the row of the first stretch that begins at step `number` or later."""
        starts = self._starts
        return bisect.bisect_left(
            range(starts.end), number, starts.oldest, key=lambda r: int(starts.take("numbers", r))
        )
