"""Plays whole episodes with any policy, on a batch of environments."""

import zlib
from collections import Counter
from collections.abc import Generator, Sequence

import numpy as np

from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.batches.interface import EnvBatch
from keras_a3c.envs.policies import BatchActor, BatchPolicy, Opposition
from keras_a3c.evaluation.step_recorder import StepRecorder, Wanted
from keras_a3c.seeds import seeded_globals

# An episode with no time limit is cut off after this many steps, in case it never ends. For Atari
# that is 30 minutes of play.
STEP_CAP = 27_000
_MAX_ENVS = 10


def copies_to_evaluate(envs_per_runner: int, episodes: int = _MAX_ENVS) -> int:
    """Returns how many copies of the environment an evaluation plays at once.

    That is never more than a runner has, because some simulators allow only one in a process.
    """
    return min(episodes, envs_per_runner, _MAX_ENVS)


def play_episodes(
    policy: BatchPolicy,
    envs: EnvBatch,
    seeds: Sequence[int],
    step_cap: int | None = None,
    wanted: Wanted | None = None,
    opposition: Opposition | None = None,
) -> Generator[Episode, None, None]:
    """Plays one episode for each seed, and yields them as they end.

    A seed fixes both the environment and the policy's sampling, and every episode that starts is
    played to its end. So the results do not depend on the number of copies, and are not biased
    towards short episodes. The exception is an environment that draws from `random` or
    `np.random`: its copies share those generators, so it repeats only with the same batch size.

    Args:
        step_cap: where to cut off an episode that has no time limit. By default `STEP_CAP`.
        wanted: what to note of the episodes' steps.
        opposition: takes all the seats but one, whose return is then the score.
    """
    has_limit = envs.description.episode_limit or envs.spec.factory.max_episode_length
    step_cap = None if has_limit else step_cap or STEP_CAP
    with seeded_globals(seeds[0]):
        envs.start(seeds, endless=False, step_cap=step_cap)
        act = BatchActor(policy, envs, opposition=opposition)
        rewards = np.zeros(len(envs.first), np.float32)
        notes = StepRecorder(envs, wanted or Wanted(), act.seats if opposition else None)
        openings: dict[int, int] = {}  # by episode
        agent_steps = Counter[int]()  # likewise
        is_single_copy = len(envs.first) == envs.description.agents
        while envs.playing.any():
            if is_single_copy and (number := envs.episode_numbers.max()) not in openings:
                shown = b"".join(array.tobytes() for array in envs.observations.values())
                openings[number] = zlib.crc32(shown)
            agent_steps.update(envs.episode_numbers[envs.playing].tolist())
            step = notes.step(act(rewards))
            rewards = step.rewards
            for episode in step.episodes:
                cut = episode.truncated and episode.length == step_cap
                episode = episode._replace(roles=envs.description.spaces.roles)
                if opposition:
                    episode = episode.for_seat(act.seats[episode.number])
                seed, opening = envs.seed_of(episode.number), openings.pop(episode.number, None)
                actions = agent_steps.pop(episode.number, 0)
                yield episode._replace(seed=seed, cut=cut, opening=opening, agent_steps=actions)
