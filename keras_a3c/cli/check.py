"""Plays an environment at random, and says how training would read it.

It takes the flags of `train`, and needs no TensorFlow. Exit status 2: it cannot be trained on."""

import contextlib
import json
import sys
from typing import Any

from keras_a3c.cli.options import TRUST, training_config
from keras_a3c.settings import parsers
from keras_a3c.settings.algorithm_settings import built_in_options
from keras_a3c.settings.option import Option

USAGE = "check ENV_ID [flags]"
OPTIONS = {"json": Option(parsers.boolean, False, "Print the report as JSON.")} | {
    name: option for name, option in {**built_in_options(), **TRUST}.items() if name != "run_dir"
}
COMMON_FLAGS = ("json", "env_kwargs", "action_mask", "max_episode_length", "images", "algorithm")


def run(positional: list[str], flags: dict[str, Any]) -> None:
    as_json, trust = flags.pop("json", False), flags.pop("trust", False)
    config = training_config(positional, flags)
    from keras_a3c.training.planning.checking import check

    with contextlib.redirect_stdout(sys.stderr):  # keep the environment's prints out of the report
        report = check(config, trust=trust)
    print(json.dumps(report) if as_json else report)
