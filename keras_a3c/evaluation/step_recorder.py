"""Notes what happens in the steps of evaluation episodes, for limits and for `--record`."""

import collections
import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from keras_a3c.datasets import columns
from keras_a3c.datasets.recording import columns_for, recorded_entries
from keras_a3c.envs.batches.episode_tracker import Episode, Step
from keras_a3c.envs.batches.interface import EnvBatch
from keras_a3c.envs.info import checked_numbers, numbers_in
from keras_a3c.envs.spaces.leaves import Arrays


class Wanted(NamedTuple):
    """What to add to each `Episode`."""

    costs: Collection[str] = ()  # the names in `info` whose means and sums are wanted
    steps: bool = False
    # With this, `steps` has only every k-th of a longer episode's, each with the rewards until the
    # next. Every finite number of `info` then gets its mean and its sum.
    most_steps: int | None = None


class _Note(NamedTuple):
    """One step of one row."""

    agent: int
    time: int
    reward: np.float32
    terminated: np.bool_
    truncated: np.bool_
    info: dict[str, float]
    values: list[Any] | None  # of each recorded entry, unless the step is certain to be left out


class StepRecorder:
    """Steps a batch, and adds what is wanted to the episodes that end."""

    def __init__(
        self, envs: EnvBatch, wanted: Wanted, seats: Mapping[int, int] | None = None
    ) -> None:
        """`seats` has, for each episode against an opponent, the one side to take note of."""
        self._seats = seats
        self._envs, self._wanted, self._time = envs, wanted, 0
        self._entries = recorded_entries(envs.description.spaces) if wanted.steps else []
        self._notes: dict[int, list[_Note]] = collections.defaultdict(list)  # by episode
        self._moves = collections.Counter[tuple[int, int]]()  # by episode and row

    def step(self, actions: Arrays) -> Step:
        envs = self._envs
        if not any(self._wanted):
            return envs.step(actions)
        rows, numbers = np.flatnonzero(envs.playing).tolist(), envs.episode_numbers.tolist()
        # They are copied first, because an environment may change its action in place.
        batch = envs.observations | actions
        values = {}
        for row in rows:
            moves = self._moves[numbers[row], row]
            if not moves % self._stride(moves + 1):
                values[row] = [entry.unpadded(batch, row) for entry in self._entries]
            self._moves[numbers[row], row] += 1
        step = envs.step(actions)
        for row in rows:
            checked_numbers(info := step.infos.get(row, {}), self._wanted.costs)
            note = _Note(
                row % envs.description.agents,
                self._time,
                step.rewards[row],
                step.terminated[row],
                step.truncated[row],
                numbers_in(info, only_finite=False),
                values.get(row),
            )
            self._notes[numbers[row]].append(note)
        for row in self._rows_told_while_waiting(step, rows):
            self._add_to_last_move(self._notes[numbers[row]], row, step)
        self._time += 1
        return step._replace(episodes=list(map(self._with_notes, step.episodes)))

    def _stride(self, length: int) -> int:
        """A power of 2, so that a longer episode keeps only steps that a shorter one would."""
        return 1 << ((length - 1) // (self._wanted.most_steps or length)).bit_length()

    def _thinned(self, notes: list[_Note]) -> list[_Note]:
        kept = []
        for agent in {note.agent for note in notes}:
            own = [note for note in notes if note.agent == agent]
            starts = range(0, len(own), self._stride(len(own)))
            sums = np.add.reduceat([float(note.reward) for note in own], starts)
            kept += [own[i]._replace(reward=x) for i, x in zip(starts, sums, strict=True)]
        return sorted(kept, key=lambda note: (note.time, note.agent))

    @staticmethod
    def _rows_told_while_waiting(step: Step, played: list[int]) -> set[int]:
        told = (step.rewards != 0) | step.terminated | step.truncated
        return set(np.flatnonzero(told).tolist()) - set(played)

    def _add_to_last_move(self, notes: list[_Note], row: int, step: Step) -> None:
        """In a turn-based game, a move gets what happens to its seat until that moves again."""
        agent = row % self._envs.description.agents
        for index in reversed(range(len(notes))):
            if (note := notes[index]).agent == agent:
                notes[index] = note._replace(
                    reward=note.reward + step.rewards[row],
                    terminated=step.terminated[row],
                    truncated=step.truncated[row],
                )
                return

    def _with_notes(self, episode: Episode) -> Episode:
        notes = self._notes.pop(episode.number)
        if self._seats is not None:
            sides = self._envs.description.spaces.roles.sides
            notes = [note for note in notes if sides[note.agent] == self._seats[episode.number]]
        if not notes:  # the game ended before the policy's first move
            return episode
        infos = [note.info for note in notes]
        # A number counts as 0 in a step that lacks it. One that no step has is left out.
        names = dict.fromkeys(self._wanted.costs)
        if self._wanted.most_steps:
            names |= dict.fromkeys(name for info in infos for name in info)
        totals = {
            name: math.fsum(values)
            for name in names
            if (values := [x[name] for x in infos if name in x]) and np.isfinite(values).all()
        }
        kept = self._thinned(notes) if self._wanted.most_steps else notes
        agents = len({note.agent for note in notes})
        return episode._replace(
            step_means={name: total / len(notes) for name, total in totals.items()},
            sums={name: total / agents for name, total in totals.items()},
            steps=self._table(kept) if self._entries else {},
        )

    def _table(self, notes: list[_Note]) -> Arrays:
        agents, times, rewards, terminated, truncated, infos, values = zip(*notes, strict=True)
        table: dict[str, Any] = {columns.AGENT: agents} if self._envs.description.agents > 1 else {}
        table[columns.STEP] = np.subtract(times, times[0])
        for entry, by_step in zip(self._entries, zip(*values, strict=True), strict=True):
            table |= columns_for(entry, by_step)
        table |= {
            columns.REWARD: rewards,
            columns.TERMINATED: terminated,
            columns.TRUNCATED: truncated,
        }
        for name in dict.fromkeys(name for info in infos for name in info):
            table[columns.INFO_PREFIX + name] = [str(info.get(name, "")) for info in infos]
        return {name: np.asarray(column) for name, column in table.items()}
