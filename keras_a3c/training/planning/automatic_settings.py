"""Fits the settings that the user left open to the simulator, as random play has timed it."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from keras_a3c.algorithms.interface import Workload, find_algorithm, resolve_run
from keras_a3c.envs.checks.probe import DEAR_SECONDS, ProbeBudget, ProbeResult
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.errors import ConfigError
from keras_a3c.machine import available_cores
from keras_a3c.model.architecture import Architecture
from keras_a3c.settings.algorithm_settings import algorithm_options
from keras_a3c.settings.config import Config, chosen_settings
from keras_a3c.settings.defaults import EnvKind
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.training.planning.memory_estimate import check_memory

# The next two costs of a step are on the reference machine, as `Timing` scales them.
# Below this cost, runners are cheaper than updates, and the trainer needs a core.
_CHEAP_SECONDS = 90e-6
# The trainer has time to spare if a step's cost, divided by the number of runners, is this much.
_LEISURELY_SECONDS = 40e-6
_DEAR_SECONDS_WITH_IMAGES = 0.05  # learning by replay costs more on images
# A simulator that uses less than this share of its time on the CPU is waiting for something else.
_WAITING_CPU_SHARE = 0.1
_MAX_DEAR_COPIES = 8  # of a slow simulator, over all runners
_SECONDS_BETWEEN_STATISTICS = 10
_MIN_SET_SIZE = 32
_MIN_GAMMA = 0.9
# Random play may go on this long to find a time limit, and at most this share of `max_seconds`.
_SECONDS_FOR_LIMIT, _SHARE_FOR_LIMIT = 5.0, 0.05
# These ask for memory, which SAC does not have by default, or for weights that are PPO's.
_ASKING_FOR_PPO = ("core", "lstm_units", "load")


def effort_to_fit(asked: Config, effort: ProbeBudget) -> ProbeBudget:
    """Lets a new run's random play look for a time limit, if that could decide its horizon."""
    chosen = chosen_settings(asked)
    if not _may_use_timing(asked) or _implies_algorithm(chosen) or "gamma" in chosen:
        return effort
    affordable = _SHARE_FOR_LIMIT * (asked.max_seconds or math.inf)
    return effort._replace(seconds_for_limit=min(_SECONDS_FOR_LIMIT, affordable))


def fitted(
    asked: Config, kind: EnvKind, env_spaces: EnvSpaces, findings: ProbeResult
) -> tuple[Config, list[str]]:
    """Returns the settings with the choices that suit the simulator, and lines that explain those.

    What the user chose is never changed.
    """
    for_speed = {}
    asked, notes = _with_set_size(asked, env_spaces, findings)
    if _may_use_timing(asked) and (seconds := findings.step_seconds):
        for_speed = _for_speed(_Choices(asked, kind, env_spaces), kind, findings, seconds)
        speed = f"{1 / seconds:,.0f}" if seconds < 0.1 else f"{1 / seconds:.2g}"
        reason = f"the environment makes {speed} steps a second"
        reason += ", mostly waiting" if _is_waiting(findings) else ""
        notes += [choice_note(for_speed, reason)] if for_speed else []
    asked = dataclasses.replace(asked, **for_speed)
    if for_speed.get("algorithm") == "sac":
        asked, horizon_notes = _with_horizon(asked, kind, findings)
        notes += horizon_notes
    if (
        reason := _why_scores_mislead(asked, kind, findings)
    ) and "num_timesteps" not in chosen_settings(asked):
        config, algorithm, _ = resolve_run(asked, kind)
        steps = config.num_timesteps or algorithm.usual_steps(kind)
        length: dict[str, Any] = {"num_timesteps": steps}
        notes.append(choice_note(length, reason))
        asked = dataclasses.replace(asked, **length)
    return asked, notes


def _may_use_timing(asked: Config) -> bool:
    """A synchronous run has to repeat, a preset is tuned, and a cluster has other machines."""
    return not (asked.synchronous or asked.preset or asked.runtime == "ray")


def _why_scores_mislead(asked: Config, kind: EnvKind, findings: ProbeResult) -> str:
    """Returns why the run cannot tell when to end by itself, or ""."""
    if kind.game and not asked.eval_episodes:
        return "only evaluations show when a game has been learned"
    if findings.has_curriculum:
        return "scores under a curriculum do not show when it has learned"
    return ""


def _with_set_size(
    asked: Config, env_spaces: EnvSpaces, findings: ProbeResult
) -> tuple[Config, list[str]]:
    """Padding costs as much time as real rows, but another policy may meet more of them."""
    capacities = {each.name: each.capacity or 0 for each in env_spaces.sequences}
    seen = [most for name, (_, most) in findings.set_sizes.items() if not capacities[name]]
    if asked.synchronous or chosen_settings(asked).get("max_set_size") or not seen:
        return asked, []
    size: dict[str, Any] = {"max_set_size": max(_MIN_SET_SIZE, 2 * max(seen), *capacities.values())}
    note = choice_note(size, f"a set had up to {max(seen):,} rows in random play")
    return dataclasses.replace(asked, **size), [note]


def _with_horizon(asked: Config, kind: EnvKind, findings: ProbeResult) -> tuple[Config, list[str]]:
    """Lets values look ahead by half of a short time limit, where episodes can end before it.

    Values go on past a time limit. With a longer horizon, an early ending would seem to cost far
    more than the rest of its episode, and the agent would learn little but caution.
    """
    limit = findings.episode_limit
    if not (limit and kind.terminates) or "gamma" in chosen_settings(asked):
        return asked, []
    horizon: dict[str, Any] = {"gamma": max(_MIN_GAMMA, round(1 - 2 / limit, 3))}
    if horizon["gamma"] >= resolve_run(asked, kind)[0].gamma:
        return asked, []
    note = choice_note(horizon, f"episodes last at most {limit:,} steps")
    return dataclasses.replace(asked, **horizon), [note]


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


def _for_speed(
    choices: _Choices, kind: EnvKind, findings: ProbeResult, seconds: float
) -> dict[str, Any]:
    """Returns the settings that suit a step of `seconds`, where they differ from the defaults."""
    cost = findings.timing.reference_step_seconds
    if seconds > (_DEAR_SECONDS_WITH_IMAGES if kind.images else DEAR_SECONDS):
        _choose_for_dear_steps(choices, kind, findings, seconds)
    elif cost < _CHEAP_SECONDS and not kind.images and "envs_per_runner" not in choices.by_user:
        half_of_the_cores = max(1, available_cores() // 2)
        choices.choose("num_runners", min(choices.config().num_runners, half_of_the_cores))
    config = choices.config()
    if cost / config.num_runners >= _LEISURELY_SECONDS:
        for name, value in find_algorithm(config.algorithm).with_time_to_spare(kind).items():
            choices.choose(name, value)
    return choices.made


def _choose_for_dear_steps(
    choices: _Choices, kind: EnvKind, findings: ProbeResult, seconds: float
) -> None:
    """Learns from each step many times, and steps as many copies at once as the machine can."""
    may_replay = not (kind.game or _implies_algorithm(choices.by_user))  # old games mislead
    if may_replay and (sac := choices.choose("algorithm", "sac")):
        flag = sac.relabelling_flag
        if flag and findings.goal_fault and flag not in choices.by_user:
            choices.made[flag] = False
    most_at_once = _MAX_DEAR_COPIES
    if not _is_waiting(findings):
        most_at_once = min(available_cores(), most_at_once)
    choices.choose("num_runners", most_at_once)
    config = choices.config()
    # A smaller batch brings the updates sooner, and the ends of episodes too.
    copies = max(1, _MAX_DEAR_COPIES // (config.num_runners * kind.agents))
    choices.choose("envs_per_runner", min(config.envs_per_runner, copies))
    steps = _SECONDS_BETWEEN_STATISTICS * min(config.num_runners, most_at_once) / seconds
    interval = 10 ** max(1, round(math.log10(steps)))
    choices.choose("stats_interval", min(config.stats_interval, interval))


def _implies_algorithm(chosen: Mapping[str, Any]) -> bool:
    only_for_ppo = algorithm_options("ppo").keys() - algorithm_options("sac").keys()
    implying = {"algorithm", *_ASKING_FOR_PPO, *only_for_ppo}
    return any(chosen.get(name) is not None for name in implying)


def _is_waiting(findings: ProbeResult) -> bool:
    return findings.timing.cpu_seconds < _WAITING_CPU_SHARE * findings.timing.seconds


def choice_note(settings: Mapping[str, Any], reason: str) -> str:
    flags = " ".join(f"--{name}={str(value).lower()}" for name, value in settings.items())
    return f"chosen because {reason}: {flags}"
