"""Chooses settings for a slow simulator, for a set's room, and for a run that cannot stop early."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from keras_a3c.algorithms.interface import Workload, resolve_run
from keras_a3c.envs.checks.probe import SLOW_SECONDS, ProbeResult
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.errors import ConfigError
from keras_a3c.machine import available_cores
from keras_a3c.model.architecture import Architecture
from keras_a3c.settings.algorithm_settings import algorithm_options
from keras_a3c.settings.config import Config, chosen_settings
from keras_a3c.settings.defaults import EnvKind
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.training.planning.memory_estimate import check_memory

_SLOW_SECONDS_WITH_IMAGES = 0.05  # learning by replay costs more on images
_MAX_SLOW_COPIES = 8  # of a slow simulator, over all runners
_SECONDS_BETWEEN_STATISTICS = 10
_MIN_SET_SIZE = 32
# These ask for memory, which SAC does not have by default, or for weights that are PPO's.
_ASKING_FOR_PPO = ("core", "lstm_units", "load")


def fitted(
    asked: Config, kind: EnvKind, env_spaces: EnvSpaces, probed: ProbeResult
) -> tuple[Config, list[str]]:
    """Returns the settings with the choices that suit the simulator, and lines that explain those.

    What the user chose is never changed.
    """
    asked, notes = _with_set_size(asked, env_spaces, probed)
    seconds, choices = probed.timing.cost, _Choices(asked, kind, env_spaces)
    is_slow = seconds > (_SLOW_SECONDS_WITH_IMAGES if kind.images else SLOW_SECONDS)
    if is_slow and not (asked.preset or asked.runtime == "ray"):  # tuned, or on other machines
        _choose_for_slow_steps(choices, kind, probed, seconds)
        speed = f"{1 / seconds:,.0f}" if seconds < 0.1 else f"{1 / seconds:.2g}"
        reason = f"the environment makes {speed} steps a second"
        reason += ", mostly waiting" if probed.timing.mostly_waits else ""
        notes += [choice_note(choices.made, reason)] if choices.made else []
        asked = dataclasses.replace(asked, **choices.made)
    if (
        reason := _why_it_cannot_stop_early(asked, probed)
    ) and "num_timesteps" not in choices.by_user:
        length: dict[str, Any] = {"num_timesteps": resolve_run(asked, kind)[1].default_budget(kind)}
        notes.append(choice_note(length, reason))
        asked = dataclasses.replace(asked, **length)
    return asked, notes


def _why_it_cannot_stop_early(asked: Config, probed: ProbeResult) -> str:
    if not (asked.eval_episodes or asked.max_seconds):
        return "only evaluations show when a run has learned"
    if probed.has_curriculum:
        return "scores under a curriculum do not show when it has learned"
    return ""


def _with_set_size(
    asked: Config, env_spaces: EnvSpaces, probed: ProbeResult
) -> tuple[Config, list[str]]:
    """Padding costs as much time as real rows, but another policy may meet more of them."""
    capacities = {each.name: each.capacity or 0 for each in env_spaces.sequences}
    seen = [rows for name, rows in probed.first_set_sizes.items() if not capacities[name]]
    if chosen_settings(asked).get("max_set_size") or not seen:
        return asked, []
    size: dict[str, Any] = {"max_set_size": max(_MIN_SET_SIZE, 2 * max(seen), *capacities.values())}
    note = choice_note(size, f"a set began with {max(seen):,} rows")
    return dataclasses.replace(asked, **size), [note]


class _Choices:
    """Collects settings that the user left open, and with which a run can be made."""

    def __init__(self, asked: Config, kind: EnvKind, env_spaces: EnvSpaces) -> None:
        self._asked, self._kind, self._env_spaces = asked, kind, env_spaces
        self.by_user, self.made = chosen_settings(asked), dict[str, Any]()

    def config(self) -> ResolvedConfig:
        """Returns the run's settings, with the choices so far."""
        return resolve_run(dataclasses.replace(self._asked, **self.made), self._kind)[0]

    def choose(self, name: str, value: int | str) -> Workload | None:
        """Returns the run's workload with that value, or None if the value is not taken.

        It is not taken if it changes nothing, if the user chose another, or if no run could be
        made with it, as with SAC and an unbounded Box.
        """
        if name in self.by_user or str(value) == self.config().as_text()[name]:
            return None
        wanted: dict[str, Any] = self.made | {name: value}
        try:
            config, _, workload = resolve_run(
                dataclasses.replace(self._asked, **wanted), self._kind
            )
            spaces = Architecture.of(config).preprocessor(self._env_spaces).spaces
            check_memory(config, self._kind, spaces, workload)
        except ConfigError:
            return None
        self.made = wanted
        return workload


def _choose_for_slow_steps(
    choices: _Choices, kind: EnvKind, probed: ProbeResult, seconds: float
) -> None:
    """Learns from each step many times, and steps as many copies at once as the machine can."""
    may_replay = not (kind.game or _implies_algorithm(choices.by_user))  # old games mislead
    if may_replay and (sac := choices.choose("algorithm", "sac")):
        flag = sac.relabelling_flag
        if flag and probed.goal_fault and flag not in choices.by_user:
            choices.made[flag] = False
    most_at_once = _MAX_SLOW_COPIES
    if not probed.timing.mostly_waits:
        most_at_once = min(available_cores(), most_at_once)
    choices.choose("num_runners", most_at_once)
    config = choices.config()
    # A smaller batch brings the updates sooner, and the ends of episodes too.
    copies = max(1, _MAX_SLOW_COPIES // (config.num_runners * kind.agents))
    choices.choose("envs_per_runner", min(config.envs_per_runner, copies))
    steps = _SECONDS_BETWEEN_STATISTICS * min(config.num_runners, most_at_once) / seconds
    interval = 10 ** max(1, round(math.log10(steps)))
    choices.choose("stats_interval", min(config.stats_interval, interval))


def _implies_algorithm(chosen: Mapping[str, Any]) -> bool:
    only_for_ppo = algorithm_options("ppo").keys() - algorithm_options("sac").keys()
    implying = {"algorithm", *_ASKING_FOR_PPO, *only_for_ppo}
    return any(chosen.get(name) is not None for name in implying)


def choice_note(settings: Mapping[str, Any], reason: str) -> str:
    flags = " ".join(f"--{name}={str(value).lower()}" for name, value in settings.items())
    return f"chosen because {reason}: {flags}"
