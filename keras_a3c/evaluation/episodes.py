"""Plays whole episodes with a trained policy, on a batch of environments."""

from collections.abc import Generator, Sequence

import numpy as np

from keras_a3c.envs.batch import EnvBatch, Episode
from keras_a3c.envs.spaces import REWARD, Arrays
from keras_a3c.seeds import seeded_globals
from keras_a3c.serving.policy import Stepper

# Where an episode with no limit of its own is cut, in case it is endless: 30 minutes of Atari.
STEP_CAP = 27_000
_MAX_ENVS = 10


def batch_size(envs_per_runner: int, episodes: int = _MAX_ENVS) -> int:
    """No process holds more copies than a runner, because some simulators allow only one."""
    return min(episodes, envs_per_runner, _MAX_ENVS)


def play_episodes(
    stepper: Stepper,
    envs: EnvBatch,
    seeds: Sequence[int],
    *,
    greedy: bool,
    step_cap: int | None = None,
) -> Generator[Episode, None, None]:
    """Plays one episode for each seed, and yields them as they end.

    A seed fixes both the environment and the sampling, and every episode that starts is
    finished. So the number of environments changes nothing, and short episodes get no favour.
    Environments that draw from the global generators share them, and repeat only as a batch.

    Args:
        step_cap: takes the place of `STEP_CAP`.
    """
    has_limit = envs.description.episode_limit or envs.spec.factory.max_episode_length
    step_cap = None if has_limit else step_cap or STEP_CAP
    with seeded_globals(seeds[0]):
        envs.start(seeds, endless=False, step_cap=step_cap)
        act, rewards = BatchActor(stepper, envs, greedy), np.zeros(len(envs.first), np.float32)
        while envs.playing.any():
            step = envs.step(act(rewards))
            rewards = step.rewards
            for episode in step.episodes:
                cut = episode.truncated and episode.length == step_cap
                yield episode._replace(seed=envs.seed_of(episode.number), cut=cut)


class BatchActor:
    """Chooses the actions of a batch's rows, and keeps the policy's state for each row."""

    def __init__(self, stepper: Stepper, envs: EnvBatch, greedy: bool) -> None:
        self._stepper, self._envs, self._greedy = stepper, envs, greedy
        self._states = np.zeros((0, stepper.state_size), np.float32)
        self._generators: dict[int, np.random.Generator] = {}  # by row, if the policy samples

    def __call__(self, rewards: np.ndarray) -> Arrays:
        """`rewards` are those of the step before."""
        envs, stepper = self._envs, self._stepper
        if not len(self._states):  # a batch has rows only once it has started
            self._states = np.zeros((len(rewards), stepper.state_size), np.float32)
        rows = np.flatnonzero(envs.playing)
        for row in rows[envs.first[rows]].tolist():
            self._states[row] = 0
            if not self._greedy:
                seed, agent = envs.seed_of(envs.episode_numbers[row]), row % envs.description.agents
                self._generators[row] = np.random.default_rng([seed, 1 + agent])
        seen = envs.observations | {REWARD.name: rewards * ~envs.first}
        observations = {name: array[rows] for name, array in seen.items()}
        noise = np.array([stepper.noise(self._generators.get(row)) for row in rows.tolist()])
        actions, self._states[rows] = stepper(observations, self._states[rows], noise)
        # Back to one action for each row. A resting row ignores the one that it gets.
        places = np.cumsum(envs.playing) - 1
        return {name: array[places] for name, array in actions.items()}
