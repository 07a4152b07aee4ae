"""Plays whole episodes with a trained policy."""

from collections.abc import Iterator, Sequence

import numpy as np

from keras_a3c.envs.batch import EnvBatch, Episode
from keras_a3c.envs.spaces import REWARD
from keras_a3c.seeds import seeded_globals
from keras_a3c.serving.policy import Stepper

# 30 minutes of Atari. It ends an episode that nothing else would.
STEP_CAP = 27_000
_MAX_ENVS = 10


def batch_size(episodes: int, envs_per_runner: int) -> int:
    """No process holds more copies than a runner, because some simulators allow only one."""
    return min(episodes, envs_per_runner, _MAX_ENVS)


def play_episodes(
    stepper: Stepper, envs: EnvBatch, seeds: Sequence[int], *, greedy: bool
) -> Iterator[Episode]:
    """Plays one episode for each seed, and yields them as they end.

    A seed fixes both the environment and the sampling, and every episode that starts is
    finished. So the number of environments changes nothing, and short episodes get no favour.
    Environments that draw from the global generators share them, and repeat only as a batch.
    """
    with seeded_globals(seeds[0]):
        envs.start(
            seeds, endless=False, step_cap=None if envs.description.episode_limit else STEP_CAP
        )
        yield from _play(stepper, envs, seeds, greedy)


def _play(
    stepper: Stepper, envs: EnvBatch, seeds: Sequence[int], greedy: bool
) -> Iterator[Episode]:
    size = len(envs.first)
    states = np.zeros((size, stepper.state_size), np.float32)
    rewards = np.zeros(size, np.float32)
    generators: list[np.random.Generator | None] = [None] * size
    while len(rows := np.flatnonzero(envs.playing)):
        for row in rows[envs.first[rows]]:
            states[row] = rewards[row] = 0
            if not greedy:
                agent = 1 + row % envs.description.agents
                generators[row] = np.random.default_rng([seeds[envs.episode_numbers[row]], agent])
        seen = envs.observations | {REWARD.name: rewards}
        observations = {name: array[rows] for name, array in seen.items()}
        noise = np.stack([stepper.noise(generators[row]) for row in rows])
        actions, states[rows] = stepper(observations, states[rows], noise)
        # Back to one action for each row. A resting row ignores the one that it gets.
        places = np.cumsum(envs.playing) - 1
        step = envs.step({name: array[places] for name, array in actions.items()})
        rewards[:] = step.rewards
        yield from step.episodes
