"""Evaluates a stored policy."""

from collections.abc import Iterator
from typing import Any

from keras_a3c.console import figure
from keras_a3c.envs.factory import EnvFn
from keras_a3c.envs.ledger import Episode
from keras_a3c.evaluation.environment import open_for_play
from keras_a3c.evaluation.scores import Evaluation, collect
from keras_a3c.progress import Progress
from keras_a3c.serving.loading import PathLike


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
    trust: bool = False,
) -> Evaluation:
    """Plays whole episodes with the policy at `path`, which is anything that `load` takes.

    Args:
        seed: fixes the episodes. They always differ from the episodes that the run itself played.
        greedy: whether to take the most likely action, or to sample. By default, as it was saved.
        checkpoint: for a run folder, `best` or `latest`.
        env_id, env_kwargs, env_fn: another environment with the same spaces. By default the
            run's own environment, with its `eval_env_kwargs`.
        max_episode_length: by default the run's or the environment's limit. With neither, an
            episode that seems to be endless is cut, and `Evaluation.cut` says so.
        trust: import and call whatever the policy's stored `module:name` settings name.

    Raises:
        ConfigError: if the path, the environment or an argument is wrong.
        Exception: whatever the environment raises, with a note that lists the scores so far.
    """
    played: list[Episode] = []
    try:
        for episode in play_stored(
            path,
            episodes=episodes,
            seed=seed,
            checkpoint=checkpoint,
            trust=trust,
            env_fn=env_fn,
            env_id=env_id,
            env_kwargs=env_kwargs,
            greedy=greedy,
            max_episode_length=max_episode_length,
        ):
            played.append(episode)
    except Exception as error:
        if played:
            scores = ", ".join(map(figure, collect(played).scores))
            error.add_note(f"The {len(played)} episodes that had ended scored {scores}.")
        raise
    return collect(played)


def play_stored(path: PathLike, **options: Any) -> Iterator[Episode]:
    """Takes the arguments of `evaluate`, and yields each episode as it ends."""
    with open_for_play(path, **options) as (player, seeds, load_policy):
        policy = load_policy()
        if player.envs.description.fixed_copies or player.envs.spec.size > 1:
            player.detect_sequential(policy, seeds)
        with Progress(len(seeds), "episodes") as progress:
            for count, episode in enumerate(player.play(policy, seeds), start=1):
                progress.show(count, f"last score {episode.score:g}")
                yield episode
