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


class _Note(NamedTuple):
    """One step of one row."""

    agent: int
    time: int
    reward: np.float32
    terminated: np.bool_
    truncated: np.bool_
    info: dict[str, float]
    values: list[Any]  # of each recorded entry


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

    def step(self, actions: Arrays) -> Step:
        envs = self._envs
        if not any(self._wanted):
            return envs.step(actions)
        rows, numbers = np.flatnonzero(envs.playing).tolist(), envs.episode_numbers.tolist()
        # They are copied first, because an environment may change its action in place.
        batch = envs.observations | actions
        values = {row: [entry.unpadded(batch, row) for entry in self._entries] for row in rows}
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
                values[row],
            )
            self._notes[numbers[row]].append(note)
        for row in self._rows_told_while_waiting(step, rows):
            self._add_to_last_move(self._notes[numbers[row]], row, step)
        self._time += 1
        return step._replace(episodes=list(map(self._with_notes, step.episodes)))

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
        totals = {
            name: math.fsum(values)
            for name in self._wanted.costs
            if (values := [info[name] for info in infos if name in info])
        }
        agents = len({note.agent for note in notes})
        return episode._replace(
            step_means={name: total / len(notes) for name, total in totals.items()},
            sums={name: total / agents for name, total in totals.items()},
            steps=self._table(notes) if self._entries else {},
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
