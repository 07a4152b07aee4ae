"""Finds the flags that the user gave and that would have no effect."""

from collections.abc import Collection, Mapping
from typing import Any

from keras_a3c.settings.config import FIELDS, Config, missing_settings
from keras_a3c.settings.defaults import EnvKind, plain_default
from keras_a3c.settings.variants import TORSOS


def unused_flags(
    given: Mapping[str, Any],
    config: Config,
    kind: EnvKind,
    algorithm_flags: Collection[str],
    *,
    has_lives: bool | None = None,
) -> list[str]:
    """Returns a sentence for each flag in `given` that the resolved `config` makes no use of.

    Args:
        has_lives: whether the environment's `info` has them, if that is known.
    """
    if not missing_settings(given):  # a stored `config.flags` names every flag, used or not
        given = {
            name: value for name, value in given.items() if value != plain_default(name, config)
        }
    of_other_algorithms = [
        name
        for name, field in FIELDS.items()
        if field.metadata["of_algorithm"] and name not in algorithm_flags
    ]
    cases = [
        (of_other_algorithms, True, f"with --algorithm={config.algorithm}"),
        (["hidden_units", "conv_filters"], config.torso not in TORSOS, "with your own --torso"),
        (["conv_filters"], not kind.images, "without an image in the observation"),
        (["core"], not config.lstm_units, "with --lstm_units=0"),
        (["action_mask"], kind.own_mask, "beside the observation's own mask, which is always used"),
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
        (["noop_max"], not kind.atari, "outside Atari"),
        (["queue_length"], config.synchronous, "with --synchronous"),
        (["ray_address"], config.runtime != "ray", "without --runtime=ray"),
        (["eval_interval", "average_steps"], not config.eval_episodes, "with --eval_episodes=0"),
    ]
    sentences: dict[str, str] = {}
    for names, applies, reason in cases:
        for name in names:
            if applies and given.get(name) not in (None, ()):
                sentences.setdefault(name, f"--{name} has no effect {reason}.")
    return list(sentences.values())
