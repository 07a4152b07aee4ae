"""Evaluates a stored policy."""

import contextlib
from typing import Any

from keras_a3c.envs.source import EnvFn
from keras_a3c.serving.episodes import MAX_ENVS, play_episodes
from keras_a3c.serving.loading import PathLike, open_policy
from keras_a3c.serving.policy import Stepper
from keras_a3c.serving.scores import Evaluation, collect
from keras_a3c.settings import values
from keras_a3c.settings.config import FIELDS
from keras_a3c.settings.console import Progress
from keras_a3c.settings.seeds import Stream, derive_seeds


def evaluate(
    path: PathLike,
    *,
    episodes: int = 10,
    seed: int = 0,
    greedy: bool | None = None,
    checkpoint: str = "best",
    env_id: str | None = None,
    env_kwargs: dict[str, Any] | None = None,
    env_fn: EnvFn | None = None,
    max_episode_length: int | None = None,
) -> Evaluation:
    """Plays whole episodes with the policy at `path`, which is anything that `load` takes.

    Args:
        seed: fixes the episodes. They are never those on which training chose its best policy.
        greedy: by default, as the policy was saved.
        checkpoint: for a run folder, `best` or `latest`.
        env_id, env_kwargs, env_fn: another environment with the same spaces.
        max_episode_length: by default the run's or the environment's limit, or else 27,000.

    Raises:
        ConfigError: if the path, the environment or an argument is wrong.
    """
    seeds = episode_seeds(episodes, seed)
    stored = open_policy(path, checkpoint)
    config, source = stored.environment(
        env_fn,
        env_id=env_id,
        env_kwargs=env_kwargs,
        greedy=greedy,
        max_episode_length=max_episode_length,
    )
    stepper = Stepper(stored.load_step(), stored.info.spaces)
    outcomes = []
    with contextlib.ExitStack() as cleanup:
        envs = [cleanup.enter_context(source.make(config)) for _ in seeds[:MAX_ENVS]]
        progress = cleanup.enter_context(Progress(len(seeds), "episodes"))
        for outcome in play_episodes(stepper, envs, seeds, config):
            outcomes.append(outcome)
            progress.show(len(outcomes), f"last score {outcome.score:g}")
    return collect(outcomes)


def episode_seeds(episodes: int, seed: int) -> list[int]:
    count = values.parse_flag("episodes", values.integer(1, 1_000_000), episodes)
    return derive_seeds(
        values.parse_flag("seed", FIELDS["seed"].metadata["parse"], seed), Stream.TEST, count
    )
