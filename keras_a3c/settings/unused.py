"""Finds the flags that the user gave and that would have no effect."""

from collections.abc import Collection, Mapping
from typing import Any

from keras_a3c.settings.config import FIELDS, Config, missing_settings
from keras_a3c.settings.defaults import EnvKind, plain_default
from keras_a3c.settings.variants import TORSOS


def unused_flags(
    given: Mapping[str, Any], config: Config, kind: EnvKind, algorithm_flags: Collection[str]
) -> list[str]:
    """Returns a sentence for each flag in `given` that the resolved `config` makes no use of."""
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
