"""Plays whole episodes with any policy, on a batch of environments."""

from collections.abc import Generator, Sequence

import numpy as np

from keras_a3c.envs.batch import EnvBatch, Episode
from keras_a3c.envs.policies import BatchActor, BatchPolicy
from keras_a3c.seeds import seeded_globals

# Where an episode with no limit of its own is cut, in case it is endless: 30 minutes of Atari.
STEP_CAP = 27_000
_MAX_ENVS = 10


def copies_to_evaluate(envs_per_runner: int, episodes: int = _MAX_ENVS) -> int:
    """No process holds more copies than a runner, because some simulators allow only one."""
    return min(episodes, envs_per_runner, _MAX_ENVS)


def play_episodes(
    policy: BatchPolicy, envs: EnvBatch, seeds: Sequence[int], step_cap: int | None = None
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
        act, rewards = BatchActor(policy, envs), np.zeros(len(envs.first), np.float32)
        while envs.playing.any():
            step = envs.step(act(rewards))
            rewards = step.rewards
            for episode in step.episodes:
                cut = episode.truncated and episode.length == step_cap
                yield episode._replace(seed=envs.seed_of(episode.number), cut=cut)
