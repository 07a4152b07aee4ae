"""Chooses settings for a slow simulator, and a length for a run that cannot stop early."""

import contextlib
import math
from typing import Any

from keras_a3c.envs.checks.probe import SLOW_SECONDS, ProbeResult
from keras_a3c.errors import ConfigError
from keras_a3c.machine import available_cores
from keras_a3c.settings.algorithm_settings import algorithm_options
from keras_a3c.training.planning.choices import Choices

_SLOW_SECONDS_WITH_IMAGES = 0.05  # learning by replay costs more on images
_SLOW_COPIES = 8  # of a slow simulator, over all runners, unless there are more cores
_MAX_SLOW_RUNNERS = 16
_SECONDS_BETWEEN_STATISTICS = 10
# These ask for memory, which SAC does not have by default, or for weights that are PPO's.
_ASKING_FOR_PPO = {"algorithm", "core", "lstm_units", "load"}


def choose_for_slow_steps(choices: Choices, probed: ProbeResult) -> None:
    """Learns from each step many times, and steps as many copies at once as the machine can."""
    (config, _, _, kind, _), seconds = choices.resolved(), probed.timing.cost
    is_slow = seconds > (_SLOW_SECONDS_WITH_IMAGES if kind.images else SLOW_SECONDS)
    if not is_slow or config.preset or config.runtime == "ray":  # tuned, or on other machines
        return
    made: dict[str, Any] = {}

    def choose(name: str, value: int | str) -> None:
        """A value is not taken if no run could have it, as with SAC and an unbounded Box."""
        nonlocal config
        if name not in choices.by_user and str(value) != config.as_text()[name]:
            with contextlib.suppress(ConfigError):
                config, made[name] = choices.resolved(**made, **{name: value}).config, value

    for_ppo = _ASKING_FOR_PPO | algorithm_options("ppo").keys() - algorithm_options("sac").keys()
    # Replay would keep games against opponents that have since changed.
    if not (kind.game or any(choices.by_user.get(name) is not None for name in for_ppo)):
        choose("algorithm", "sac")
    flag = choices.resolved(**made).workload.relabelling_flag
    if made and flag and probed.goal_fault and flag not in choices.by_user:
        made[flag] = False
    waits = probed.timing.mostly_waits
    at_once = min(max(available_cores(), _SLOW_COPIES * waits), _MAX_SLOW_RUNNERS)
    choose("num_runners", at_once)
    # A smaller batch brings the updates sooner, and the ends of episodes too.
    copies = max(1, _SLOW_COPIES // (config.num_runners * kind.agents))
    choose("envs_per_runner", min(config.envs_per_runner, copies))
    steps = _SECONDS_BETWEEN_STATISTICS * min(config.num_runners, at_once) / seconds
    choose("stats_interval", min(config.stats_interval, 10 ** max(1, round(math.log10(steps)))))
    speed = f"{1 / seconds:,.0f}" if seconds < 0.1 else f"{1 / seconds:.2g}"
    choices.add(made, f"the environment makes {speed} steps a second{', mostly waiting' * waits}")


def choose_length(choices: Choices, probed: ProbeResult) -> None:
    config, algorithm, _, kind, _ = choices.resolved()
    reason = "scores under a curriculum do not show when it has learned" * probed.has_curriculum
    if not (config.eval_episodes or config.max_seconds):
        reason = "only evaluations show when a run has learned"
    if reason and not (config.num_timesteps or "num_timesteps" in choices.by_user):
        choices.add({"num_timesteps": algorithm.default_budget(kind)}, reason)
