"""Which inputs a policy's actions depend on, by permutation importance (Breiman 2001).

One input at a time is shuffled among steps that the policy has played, and the change in its action
is measured. Everything else stays as it was, including the policy's memory and its sampling noise.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from keras_a3c.datasets.columns import MAX_NUMBERS, columns_of
from keras_a3c.envs.policies import AGENT, INFO, BatchPolicy
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import REWARD, Arrays, Leaf
from keras_a3c.envs.spaces.sets.rows import with_rows
from keras_a3c.progress_line import ProgressLine

MEMORY = "its memory of earlier steps"
_STEPS, _MOST_BYTES = 256, 20_000_000  # of the sample


class Sample:
    """A uniform sample of the steps on which a policy was asked, until `close`."""

    def __init__(self) -> None:
        self.spaces: EnvSpaces | None = None
        self.steps: list[tuple[Arrays, Any]] = []  # each a batch of one, with the policy's state
        self._seen, self._random, self._is_open = 0, np.random.default_rng(0), True

    def watching(self, policy: BatchPolicy, env_spaces: EnvSpaces) -> BatchPolicy:
        self.spaces = self.spaces or env_spaces
        size = int(np.clip(_MOST_BYTES // max(1, env_spaces.observation_bytes), 32, _STEPS))

        def play(
            observations: Arrays, states: list[Any], generators: list[np.random.Generator]
        ) -> tuple[Arrays, list[Any]]:
            for row, state in enumerate(states if self._is_open else ()):
                self._seen += 1
                slot = len(self.steps) if self._seen <= size else self._random.integers(self._seen)
                if slot < size:
                    seen = {k: x[[row]] for k, x in observations.items() if k != INFO}
                    self.steps[slot : slot + 1] = [(seen, state)]
            return policy(observations, states, generators)

        return play

    def close(self) -> None:
        self._is_open = False


def importance_by_role(policy: BatchPolicy, sample: Sample) -> dict[str, dict[str, float]]:
    """Returns `importances` for each role that the policy tells apart, or else under ""."""
    assert sample.spaces is not None
    roles, steps = sample.spaces.roles, dict[str, list[Any]]()
    for step in sample.steps:
        role = roles.of_agents[step[0][AGENT][0]] if roles.are_told_apart else ""
        steps.setdefault(role, []).append(step)
    return {role: importances(policy, sample.spaces, steps[role]) for role in sorted(steps)}


def importances(
    policy: BatchPolicy, env_spaces: EnvSpaces, steps: list[tuple[Arrays, Any]]
) -> dict[str, float]:
    """Returns, largest first, the mean change in the action when each input is shuffled.

    A changed choice counts as 1, and a changed amount by its share of the action's range.
    """
    observations, states = _stacked([seen for seen, _ in steps]), [state for _, state in steps]
    team = env_spaces.team
    owner = team.groups[observations[AGENT][0]] if team and team.groups else None
    own_actions = [x for x in env_spaces.actions if env_spaces.owners.get(x.name) == owner]
    usual, _ = policy(observations, states, _same_noise(len(states)))
    order, changes = np.random.default_rng(0).permutation(len(states)), {}

    def change(shuffled: Arrays, shown_states: list[Any]) -> float:
        actions, _ = policy(observations | shuffled, shown_states, _same_noise(len(states)))
        parts = [_changes(leaf, usual[leaf.name], actions[leaf.name]) for leaf in own_actions]
        return float(np.hstack(parts).mean())

    inputs = list(_inputs(env_spaces, owner))
    with ProgressLine(len(inputs), "inputs") as progress:
        for name, arrays, index in inputs:
            shuffled = {key: observations[key].copy() for key in arrays}
            for array in shuffled.values():
                array[:, *index] = array[order, *index]
            changes[name] = change(shuffled, states)
            progress.show(len(changes), "shuffling each")
    remembered = {
        MEMORY: change({}, [states[row] for row in order]),
        "the last reward": change({REWARD.name: observations[REWARD.name][order]}, states),
    }
    changes |= {name: value for name, value in remembered.items() if value}
    return dict(sorted(changes.items(), key=lambda item: -item[1]))


def _same_noise(rows: int) -> list[np.random.Generator]:
    return [np.random.default_rng(0)] * rows


def _inputs(env_spaces: EnvSpaces, owner: str | None) -> Iterator[tuple[str, list[str], Any]]:
    """Yields each input's name, its arrays and its index. A picture or a set is one input."""
    for leaf in (x for x in env_spaces.inputs if env_spaces.owners.get(x.name) == owner):
        if leaf.size > MAX_NUMBERS or leaf.looks_like_picture or leaf.is_table:
            yield leaf.name, [leaf.name], ()
        else:
            indices = np.ndindex(leaf.shape)
            yield from (
                (name, [leaf.name], i) for name, i in zip(columns_of(leaf), indices, strict=True)
            )
    for rows in (x for x in env_spaces.sequences if env_spaces.owners.get(x.name) == owner):
        yield rows.name, list(rows.specs(padded=False)), ()


def _changes(leaf: Leaf, usual: np.ndarray, changed: np.ndarray) -> np.ndarray:
    usual, changed = (np.reshape(x, (len(x), -1)).astype(np.float64) for x in (usual, changed))
    if not isinstance(leaf.space, Box):
        return np.asarray(usual != changed)
    width = 2 * leaf.centre_and_radius()[1]
    return np.asarray(np.abs(changed - usual) / np.where(width > 0, width, 1))


def _stacked(rows: list[Arrays]) -> Arrays:
    """A set's arrays may have been padded to different lengths."""
    stacked = {}
    for name in rows[0]:
        arrays = [row[name] for row in rows]
        if len({array.shape for array in arrays}) > 1:
            arrays = [with_rows(array, max(x.shape[1] for x in arrays)) for array in arrays]
        stacked[name] = np.concatenate(arrays)
    return stacked
