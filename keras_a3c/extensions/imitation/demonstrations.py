"""Stores steps whose right actions are known, and draws minibatches of them for cloning.

The steps are kept in *segments* of equal length, each with the network's state at its start.
Whenever a segment is learned from, the state at its end becomes that of the segment after it. So
the network learns to remember for longer than a segment, even from a log that holds no states.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from keras_a3c.algorithms.replay.ring import Ring
from keras_a3c.algorithms.steps import Steps
from keras_a3c.seeds import Stream, derive_seeds
from keras_a3c.training.facts import RunFacts

if TYPE_CHECKING:
    from keras_a3c.model.network import ActorCritic

_MAX_STEPS, _MAX_BYTES = 50_000, 5e8  # that are kept of an expert's answers
_MINIBATCH_STEPS, _MIN_SEGMENTS = 512, 8
_CHANCE_TO_GO_ON = 0.75  # that a row of a minibatch takes the segment after its last one
_COLUMNS = ("observations", "first", "samples", "labels", "playing")
_NO_SEGMENT = -1
# A log holds back every tenth episode. With too few for that, it holds back a tenth of its steps.
_ONE_IN, _MIN_EPISODES, _MAX_HELD_BACK = 10, 5, 20_000


class DemonstrationBuffer:
    """A minibatch is `Steps` with `labels`: the expert's actions, in the form of `samples`.

    Args:
        length: of a segment. It is 1 for a network with no memory.
        capacity: the most steps to keep.
    """

    def __init__(self, length: int, capacity: int, random: np.random.Generator) -> None:
        self._length, self._random = length, random
        self._segments = Ring(math.ceil(capacity / length))
        self._rows = max(_MIN_SEGMENTS, _MINIBATCH_STEPS // length)
        self._drawn = np.full(self._rows, _NO_SEGMENT)  # the segments of the latest minibatch
        self._last_segments: dict[int, int] = {}  # by stream

    def add(self, steps: Steps) -> None:
        """Adds a runner's trajectory `[T, B]`."""
        if self._length == 1:
            single = steps.select(*_COLUMNS).map(lambda column: column[steps.playing][:, None])
            self._append(single, np.zeros((len(single.first), 1), np.float32))
            return
        ring, streams = self._segments, steps.stream[0].tolist()
        numbers = ring.end + np.arange(len(streams))
        before = np.array([self._last_segments.get(each, _NO_SEGMENT) for each in streams])
        self._last_segments.update(zip(streams, numbers.tolist(), strict=True))
        self._append(
            steps.select(*_COLUMNS).map(lambda x: x.swapaxes(0, 1)), steps.initial_state[0]
        )
        ring.put("next", before[before >= ring.oldest], numbers[before >= ring.oldest])

    def add_log(self, log: Steps, state_size: int) -> None:
        """Fills the store with a log's steps `[N]`, of which some are held back."""
        count, ring = len(log.first), self._segments
        held_back = np.zeros(ring.capacity * self._length, bool)
        held_back[:count] = _held_back(log.first)
        index = np.arange(len(held_back)).reshape(-1, self._length)
        steps = log.select("observations", "first", "samples").map(lambda x: x[index % count])
        self._held_back = held_back[index]
        steps = steps.with_columns(labels=steps.samples, playing=(index < count) & ~self._held_back)
        self._append(steps, np.zeros((ring.capacity, state_size), np.float32))
        if self._length > 1:
            ring.put("next", np.arange(ring.end - 1), np.arange(1, ring.end))

    def draw(self) -> Steps:
        ring, random = self._segments, self._random
        following = np.where(
            self._drawn >= ring.oldest, ring.take("next", self._drawn), _NO_SEGMENT
        )
        goes_on = (following != _NO_SEGMENT) & (random.random(self._rows) < _CHANCE_TO_GO_ON)
        return self._take(
            np.where(goes_on, following, random.integers(ring.oldest, ring.end, self._rows))
        )

    def held_back(self) -> Iterator[Steps]:
        """Yields minibatches in which each of a log's held-back steps is `playing` once."""
        numbers = np.flatnonzero(self._held_back.any(axis=1))
        places = np.arange(math.ceil(len(numbers) / self._rows) * self._rows)
        for place in places.reshape(self._rows, -1).T:  # so each row takes segments in their order
            steps = self._take(numbers[place % len(numbers)])
            yield steps.with_columns(
                playing=self._held_back[self._drawn].T & (place < len(numbers))
            )

    def pass_on(self, last_states: np.ndarray) -> None:
        """Takes the states at the end of the latest minibatch's segments."""
        following = self._segments.take("next", self._drawn)
        usable = (following != _NO_SEGMENT) & np.isfinite(last_states).all(axis=1)
        self._segments.put("state", following[usable], last_states[usable])

    def _append(self, segments: Steps, states: np.ndarray) -> None:
        links = np.full(len(states), _NO_SEGMENT)
        self._segments.append(segments.flat() | {"state": states, "next": links})

    def _take(self, numbers: np.ndarray) -> Steps:
        self._drawn, ring = numbers, self._segments
        names = ring.columns.keys() - {"state", "next"}
        steps = Steps.from_flat({name: ring.take(name, numbers).swapaxes(0, 1) for name in names})
        return steps.with_columns(initial_state=ring.take("state", numbers)[None])


def demonstrations_for(
    facts: RunFacts, network: ActorCritic, log: Steps | None
) -> DemonstrationBuffer:
    """Returns a buffer that holds `log`, or else an empty one for an expert's answers."""
    seeds = derive_seeds(facts.config.seed, Stream.DEMONSTRATIONS, 2, facts.first_step)
    length = facts.config.num_local_steps if network.has_memory else 1
    most = min(_MAX_STEPS, int(_MAX_BYTES / network.spaces.observation_bytes))
    capacity = len(log.first) if log else max(most, facts.kind.trajectory_steps(facts.config))
    buffer = DemonstrationBuffer(length, capacity, np.random.default_rng(seeds))
    if log:
        buffer.add_log(log, network.state_size)
    return buffer


def _held_back(first: np.ndarray) -> np.ndarray:
    episodes = np.cumsum(first) - 1
    if episodes[-1] + 1 >= _MIN_EPISODES:
        chosen = episodes % _ONE_IN == _MIN_EPISODES - 1
        return np.asarray(chosen & (np.cumsum(chosen) <= _MAX_HELD_BACK))
    return np.arange(len(first)) >= len(first) - min(len(first) // _ONE_IN, _MAX_HELD_BACK)
