"""Evaluates a policy on request."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from keras_a3c.console import figure, say, warn
from keras_a3c.datasets.recording import check_recordable, write_episodes
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.checks.games import cut_off_warning
from keras_a3c.envs.factory import EnvFn
from keras_a3c.envs.spaces.sets.rows import SetOptions
from keras_a3c.errors import ConfigError
from keras_a3c.evaluation.baseline import compare
from keras_a3c.evaluation.environment import Match, find_match, opened
from keras_a3c.evaluation.outcomes import count_outcomes
from keras_a3c.evaluation.repeats import once_each, period_of
from keras_a3c.evaluation.scores import Evaluation, collect
from keras_a3c.policies.source import PolicySource, find_policy
from keras_a3c.progress_line import ProgressLine
from keras_a3c.serving.loading import PathLike
from keras_a3c.storage.atomic import output_file


def evaluate(
    path: PathLike | Callable[..., Any],
    *,
    episodes: int = 10,
    seed: int = 0,
    greedy: bool | None = None,
    checkpoint: str = "best",
    env_id: str | None = None,
    env_kwargs: dict[str, Any] | None = None,
    env_fn: EnvFn | None = None,
    max_episode_length: int | None = None,
    action_mask: bool | None = None,
    pick_from: str | None = None,
    max_set_size: int | None = None,
    constraints: dict[str, float] | None = None,
    episode_constraints: dict[str, float] | None = None,
    baseline: PathLike | Callable[..., Any] | None = None,
    opponent: PathLike | Callable[..., Any] | None = None,
    record: PathLike | None = None,
    trust: bool = False,
) -> Evaluation:
    """Plays whole episodes with a policy.

    Args:
        path: anything that `load` takes, or "random", or a rule: a function of one observation, a
            class whose instances are called so, or the `module:name` of either. Only a stored
            policy has an environment of its own.
        seed: fixes the episodes. They always differ from the episodes that the run itself played.
        greedy: whether to take the most likely action, or to sample. By default, as it was saved.
        checkpoint: for a run folder, `best` or `latest`.
        env_id, env_kwargs, env_fn: another environment with the same spaces. By default the
            run's own environment, with its `eval_env_kwargs`. Unless `env_id` names another one,
            `env_kwargs` changes only the arguments that it names.
        max_episode_length: by default the run's or the environment's limit. With neither, an
            episode that seems to be endless is cut, and `Evaluation.cut` says so.
        action_mask: whether to use the environment's mask. By default, if the policy takes one.
        pick_from, max_set_size: as in training. They keep random play, and check a rule, to the
            rows that a set has. A stored policy has its own.
        constraints, episode_constraints: limits to measure, as in training. By default the run's.
        baseline: another policy, which plays the same seeds. See `Evaluation.baseline`.
        opponent: the policy that takes a game's other seats, or "none" to score a team. By default
            the run's, and for a rule in a turn-based game random play.
        record: a CSV file to write, with a row for each of the policy's steps.
        trust: import and call whatever the policy's stored `module:name` settings name.

    Raises:
        ConfigError: if the path, the environment or an argument is wrong.
        Exception: whatever the environment raises, with a note that lists the scores so far.
    """
    options = dict(locals())
    results: list[Evaluation] = []
    try:
        evaluate_and_report(options.pop("path"), results.append, **options)
    except Exception as error:
        for scores in (result.scores for result in results):
            listed = ", ".join(map(figure, scores))
            error.add_note(f"The {len(scores)} episodes that had ended scored {listed}.")
        raise
    return results[0]


def evaluate_and_report(
    policy: Any,
    report: Callable[[Evaluation], None],
    *,
    baseline: Any = None,
    record: PathLike | None = None,
    **options: Any,
) -> None:
    """Takes the arguments of `evaluate`, and calls `report` with the result.

    After an error or Ctrl-C, the episodes that did end are still reported and recorded.
    """
    match = find_match(policy, **options)
    rival = None if baseline is None else find_policy("baseline", baseline, trust=options["trust"])
    play_match(match, rival, report, record)


def play_match(
    match: Match,
    rival: PolicySource | None,
    report: Callable[[Evaluation], None],
    record: PathLike | None = None,
) -> tuple[list[Episode], list[Episode]]:
    """Calls `report`, and returns the episodes that count: the policy's, and the rival's."""
    played, its = list[Episode](), list[Episode]()
    comparison, period = None, None
    try:
        with _recording(record, played):
            period = _play(match, played, record=record is not None)
        for name in match.limits.keys() - {name for each in played for name in each.step_means}:
            warn(f"No step had info[{name!r}], so it counts as 0.")
        if count_outcomes(played) and (about_games := cut_off_warning(played)):
            warn(about_games)
        if rival:
            say(f"Playing the baseline, {rival.name}, on the same seeds.")
            mask = match.factory.action_mask or match.source.needs_mask
            factory = dataclasses.replace(match.factory, action_mask=mask)
            if rival.stored:
                options_of_rival = SetOptions.of(rival.stored.info.config)
                factory = dataclasses.replace(factory, set_options=options_of_rival)
            seeds = match.seeds[:period]
            _play(match._replace(source=rival, factory=factory, seeds=seeds), its)
            comparison = compare(played, rival.name, its, match.limits, match.gamma)
    finally:
        if played:
            result = collect(once_each(played, period), match.limits)
            opponent = (
                match.opponent.name if match.opponent and played[0].seat is not None else None
            )
            report(
                dataclasses.replace(
                    result, baseline=comparison, opponent=opponent, repeats_after=period
                )
            )
    return sorted(once_each(played, period)), sorted(its)


def _play(match: Match, played: list[Episode], *, record: bool = False) -> int | None:
    """Adds each episode to `played` as it ends. Returns the period of any data that repeats."""
    with opened(match, record=record) as player:
        description = player.envs.description
        if record:
            check_recordable(description.spaces)
        policy = match.source.load(description.spaces)
        opposition = match.opposition(description)
        if has_probed := bool(description.fixed_copies or match.copies > 1):
            player.detect_sequential(policy, match.seeds)
        with ProgressLine(len(match.seeds), "episodes") as progress:
            for episode in player.play(policy, match.seeds, opposition):
                played.append(episode)
                progress.show(len(played), f"last score {episode.score:g}")
        if (period := period_of(played)) and not has_probed:
            player.detect_sequential(policy, match.seeds)
        return period if player.sequential else None


@contextlib.contextmanager
def _recording(record: PathLike | None, played: list[Episode]) -> Iterator[None]:
    """Writes `played` as the block ends, even by an error. A bad path is refused beforehand."""
    if record is None:
        yield
        return
    if (path := Path(record).expanduser()).suffix.lower() != ".csv" or path.is_dir():
        raise ConfigError(f"--record={record}: expected the name of a file that ends in .csv.")
    failure = None
    with output_file("record", path) as file:
        try:
            yield
        except BaseException as error:
            if not played:
                raise
            failure = error
        write_episodes(file, played)
    if failure:
        raise failure
