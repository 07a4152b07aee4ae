"""Finds the flags that the user gave and that would have no effect."""

from collections.abc import Mapping
from typing import Any

from keras_a3c.settings.algorithm_settings import built_in_options
from keras_a3c.settings.defaults import EnvKind, plain_default
from keras_a3c.settings.resolved import GENERAL_OPTIONS, ResolvedConfig
from keras_a3c.settings.variants import TORSOS


def unused_flags(
    given: Mapping[str, Any], config: ResolvedConfig, kind: EnvKind, *, has_lives: bool | None
) -> list[str]:
    """Returns a warning for each flag in `given` that has no effect in the run.

    A general flag that only repeats its default gets no warning, because a stored `config.flags`
    names every general flag.
    """
    return [
        warning
        for name, warning in warnings_by_flag(config, kind, has_lives=has_lives).items()
        if given.get(name) not in (None, ())
        and (name not in GENERAL_OPTIONS or given[name] != plain_default(name, config.torso))
    ]


def warnings_by_flag(
    config: ResolvedConfig, kind: EnvKind, *, has_lives: bool | None = None
) -> dict[str, str]:
    """Maps each flag that would have no effect in the run to a sentence that says why.

    Args:
        has_lives: whether the environment's `info` has lives, if that is known.
    """
    used = GENERAL_OPTIONS | config.algorithm_settings
    other_algorithms_flags = [name for name in built_in_options() if name not in used]
    cases = [
        (other_algorithms_flags, True, f"with --algorithm={config.algorithm}"),
        (
            ["hidden_units", "conv_filters", "grids"],
            config.torso not in TORSOS,
            "with your own --torso",
        ),
        (["conv_filters"], not kind.images, "without an image in the observation"),
        (["core"], not config.lstm_units, "with --lstm_units=0"),
        (["action_mask"], kind.observes_mask, "where the observation has its own mask"),
        (
            ["max_episode_length"],
            0 < (kind.episode_limit or 0) < (config.max_episode_length or 0),
            f"past the environment's own limit of {kind.episode_limit} steps",
        ),
        (
            ["life_loss_ends_return"],
            config.life_loss_ends_return and has_lives is False,
            "without lives in the environment's info",
        ),
        (
            ["scale_one_hots"],
            config.scale_one_hots and not kind.categories,
            "without a Discrete or MultiDiscrete entry in the observation",
        ),
        (
            ["join_entries"],
            config.join_entries and kind.entries - len(kind.image_names) < 2,
            "without several entries in the observation",
        ),
        (
            ["robust_scaling"],
            config.robust_scaling and not config.normalize_observations,
            "without --normalize_observations",
        ),
        (["imitate_columns"], config.imitate_columns and not config.imitate, "without --imitate"),
        (["time_unit"], not config.elapsed, "without a clock, which --elapsed names"),
        (["max_set_size"], not kind.set_size, "without a Sequence in the observation"),
        (["roles"], kind.agents == 1 and config.roles != "one", "with a single agent"),
        (["noop_max"], not kind.atari, "outside Atari"),
        (["queue_length"], config.synchronous, "with --synchronous"),
        (["ray_address"], config.runtime != "ray", "without --runtime=ray"),
        (
            ["eval_interval", "average_steps", "baseline"],
            not config.eval_episodes,
            "with --eval_episodes=0",
        ),
    ]
    warnings: dict[str, str] = {}
    for names, applies, reason in cases:
        for name in names if applies else ():
            warnings.setdefault(name, f"--{name} has no effect {reason}.")
    return warnings
