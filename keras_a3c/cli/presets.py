"""Lists the presets."""

from typing import Any

from keras_a3c.errors import ConfigError
from keras_a3c.settings.option import Option
from keras_a3c.settings.presets import preset_summaries

USAGE = "presets"
OPTIONS: dict[str, Option] = {}


def run(positional: list[str], flags: dict[str, Any]) -> None:
    if positional:
        raise ConfigError("`presets` takes no arguments.")
    summaries = preset_summaries()
    for name, summary in summaries.items():
        print(f"{name:{max(map(len, summaries))}}  {summary}")
