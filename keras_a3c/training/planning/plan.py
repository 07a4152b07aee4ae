"""Decides what a run will do, and refuses a run that cannot work, before any worker starts."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_a3c.algorithms.interface import find_algorithm
from keras_a3c.console import warn
from keras_a3c.envs.checks.probe import BEFORE_TRAINING, UNUSED_MASK, ProbeBudget, ProbeResult
from keras_a3c.envs.factory import EnvFactory, EnvFn, find_env, for_evaluation
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.space_json import same_interface
from keras_a3c.errors import ConfigError, nearest
from keras_a3c.policies.source import PolicySource
from keras_a3c.settings.config import (
    Config,
    given_settings,
    sources_of,
)
from keras_a3c.settings.flagfile import check_storable
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.settings.unused import unused_flags
from keras_a3c.storage.exports import check_export_dir, check_export_name
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.extension import Extension
from keras_a3c.training.extensions import Extensions, built_in_extensions, first_of
from keras_a3c.training.facts import RunFacts
from keras_a3c.training.goal_process import GoalProcess
from keras_a3c.training.planning import set_capacity
from keras_a3c.training.planning.automatic_settings import choose_for_slow_steps, choose_length
from keras_a3c.training.planning.choices import Choices
from keras_a3c.training.planning.environment import check_trainable, rounding_warnings
from keras_a3c.training.planning.probe import Probe
from keras_a3c.training.planning.resuming import (
    Start,
    check_unchanged,
    has_env_changed,
    starting_point,
)
from keras_a3c.training.policy_checks import checked_policy


@dataclasses.dataclass(frozen=True)
class Plan(RunFacts):
    """The facts of a run, with the objects that follow from them.

    Attributes:
        baseline: the policy that the test is compared with, if there is one.
        goals: computes the rewards of relabelled goals, if the algorithm relabels any.
    """

    extensions: Extensions
    baseline: PolicySource | None
    goals: GoalProcess | None

    @property
    def info_names(self) -> tuple[str, ...]:
        """The numbers of `info` that become columns of the steps."""
        return self.extensions.info_columns()


def make_plan(
    asked: Config,
    env_fn: EnvFn | None,
    folder: RunFolder | None,
    budget: ProbeBudget | None = BEFORE_TRAINING,
    *,
    trust: bool = False,
    for_trials: bool = False,
    capacity: int = 0,
    extensions: Sequence[Extension] = (),
) -> Plan:
    """Inspects the environment, resolves the settings, and warns of likely mistakes.

    Args:
        folder: the existing run to resume, or None for a new run.
        budget: how much to play the environment with random actions. None skips random play.
        trust: import a stored run's `module:name` settings, whatever they lead to.
        for_trials: choose only the settings that a study gives to all its trials.
        capacity: the least `max_set_size` of a resumed run that chooses that itself.
        extensions: the user's own, which follow the built-in ones.

    Raises:
        ConfigError: if the settings, the environment or the stored run cannot be used.
    """
    start = starting_point(asked, env_fn, folder, capacity, trust)
    find_algorithm(start.asked.algorithm)  # a wrong name is refused before the environment is made
    _check_export_path(start)
    stand_in = first_of(each.stand_in(start.asked) for each in built_in_extensions())
    probe = stand_in or Probe(find_env(start.asked, env_fn), start.asked, budget, shown=True)
    with contextlib.closing(probe):
        factory, choices = probe.factory, Choices(start.asked, probe.description)
        _check_before_play(start, choices, factory.name, folder)
        probed = probe.play()
        if not start.resumed:
            _choose_settings(choices, probed, for_trials=for_trials)
        config, _, workload, _, preprocessor = resolved = choices.resolved()
        if config.envs_per_runner > 1:
            probe.check_two_copies()
    if workload.relabelling_flag and probed.goal_fault:
        raise ConfigError(
            f"The goals of {factory.name} cannot be relabelled: {probed.goal_fault} Or train "
            f"with --no{workload.relabelling_flag}."
        )
    probed.warnings |= rounding_warnings(preprocessor.env_spaces, probed.readings, config)
    eval_factory = factory if stand_in else find_env(for_evaluation(config), env_fn)
    eval_probed = probed
    sets_may_grow = set_capacity.may_grow(asked, folder, trust=trust)
    if budget and config.eval_env_kwargs and not stand_in:
        eval_probed = _probe_eval_env(eval_factory, preprocessor.env_spaces, config, budget)
        probed.warnings = eval_probed.warnings | probed.warnings
        set_capacity.check_capacity(
            preprocessor.spaces, eval_probed, sets_may_grow, " with --eval_env_kwargs"
        )
    set_capacity.check_capacity(preprocessor.spaces, probed, sets_may_grow)
    facts = RunFacts(
        **resolved._asdict(),
        env_factory=factory,
        eval_env_factory=eval_factory,
        probed=probed,
        random_episodes=eval_probed.episodes,
        resumed=start.resumed,
        loaded=start.loaded,
        unsigned_paths=start.unsigned_paths,
        choice_notes=choices.notes,
        choices=choices.made,
        env_has_changed=bool(start.resumed and has_env_changed(start.resumed, config, probed)),
        trust=trust,
        sets_may_grow=sets_may_grow,
        sources=sources_of(config.as_text(), start.asked, choices.config()),
    )
    plugged_in = Extensions(facts, extensions)
    baseline = checked_policy("baseline", facts) or first_of(each.baseline() for each in plugged_in)
    for warning in _warnings(facts, given_settings(asked), extensions):
        warn(warning)
    return Plan(
        **vars(facts),
        extensions=plugged_in,
        baseline=baseline if config.eval_episodes else None,
        goals=GoalProcess(factory, config) if workload.relabelling_flag else None,
    )


def _check_before_play(start: Start, choices: Choices, name: str, folder: RunFolder | None) -> None:
    env_spaces, stored = choices.description.spaces, start.resumed or start.loaded
    if stored and not same_interface(env_spaces, stored.info.spaces):
        flag = "run_dir" if start.resumed else "load"
        raise ConfigError(f"The spaces of {name} are not those that --{flag} was trained on.")
    if env_spaces.takes_given_mask and not start.asked.action_mask:  # a game uses its mask unasked
        choices.add({"action_mask": True})
    config, _, workload, _, _ = choices.resolved()
    if start.resumed and folder:
        check_unchanged(
            workload.fixed_settings, start.asked, vars(start.resumed.info.config), folder
        )
    else:
        check_trainable(name, choices.description)
        check_storable(config.as_text())


def _choose_settings(choices: Choices, probed: ProbeResult, *, for_trials: bool) -> None:
    """Fills in what the user left open, where random play has something to say."""
    for each in built_in_extensions():
        for reason, settings in each.choose_settings(
            choices.config(), choices.description, probed
        ).items():
            choices.add(settings, reason)
    choices.add(probed.clock.settings(choices.by_user))
    if not for_trials:
        choices.add(
            *set_capacity.first_capacity(choices.description.spaces, probed, choices.config())
        )
        choose_for_slow_steps(choices, probed)
        choose_length(choices, probed)
    for_goals = find_algorithm(choices.config().algorithm).goal_settings(probed.goal_info)
    choices.add({name: value for name, value in for_goals.items() if name not in choices.by_user})


def _warnings(facts: RunFacts, given: Mapping[str, Any], own: Sequence[Extension]) -> list[str]:
    config, probed = facts.config, facts.probed
    has_lives = "lives" in probed.info_names if probed.steps else None
    warnings = unused_flags(given, config, facts.kind, has_lives=has_lives)
    if given.get("action_mask") is False:  # the user has turned the mask off on purpose
        probed.warnings.pop(UNUSED_MASK, None)
        if config.action_mask:
            warn("--noaction_mask has no effect in a turn-based game, which always uses its mask.")
    readers = {name: type(each).__name__ for each in own for name in each.info_names}
    readers |= dict.fromkeys(facts.algorithm.info_names, f"--algorithm={config.algorithm}")
    for name in sorted(readers.keys() - probed.info_names) if probed.steps else ():
        probed.warnings[f"info {name}"] = (
            f"{readers[name]} reads info[{name!r}], which no step of random play had. It reads 0 "
            f"wherever that is missing.{nearest(name, probed.info_names)}"
        )
    if facts.env_has_changed:
        warnings.append(
            f"A seeded episode of {facts.env_factory.name} differs from when this run last "
            "trained, so the environment has changed. The stored score is dropped, and the policy "
            "is tested again. To train from the start, use another run_dir."
        )
    return [*warnings, *probed.warnings.values()]


def _probe_eval_env(
    factory: EnvFactory, trained_on: EnvSpaces, config: ResolvedConfig, budget: ProbeBudget
) -> ProbeResult:
    """Checks the spaces of the environment that `eval_env_kwargs` makes, and plays it randomly."""
    factory = dataclasses.replace(factory, name=f"{factory.name} with --eval_env_kwargs")
    config = dataclasses.replace(config, elapsed=None)  # a score is not discounted
    with contextlib.closing(Probe(factory, config, budget)) as probe:
        if not same_interface(found := probe.description.spaces, trained_on):
            raise ConfigError(f"{factory.name} has {found}, but training has {trained_on}.")
        return probe.play()


def _check_export_path(start: Start) -> None:
    if start.asked.export_dir:
        check_export_dir(Path(start.asked.export_dir))
    if not start.resumed:  # an existing run must still resume if TensorFlow cannot use its path
        flag = "export_dir" if start.asked.export_dir else "run_dir"
        check_export_name(flag, getattr(start.asked, flag) or "")
