"""Trains, then exports the best policy. Given an existing --run_dir, it resumes.

Later wins: defaults, then --preset, then --flagfile=FILE and the command line in order.
A default of `auto` depends on the algorithm and the environment. `none` unsets a flag."""

import shlex
from pathlib import Path
from typing import Any

from keras_a3c.errors import ConfigError
from keras_a3c.settings.command_line import TRAIN_OPTIONS
from keras_a3c.settings.config import Config

USAGE = "train [ENV_ID] [flags]"
OPTIONS = TRAIN_OPTIONS


def run(positional: list[str], flags: dict[str, Any]) -> None:
    if len(positional) > 1:
        raise ConfigError(f"Expected one environment, but got {shlex.join(positional)}.")
    if positional:
        flags["env_id"] = positional[0]
    config = Config(**flags)
    from keras_a3c.training.run import train

    result = train(config)
    run_dir, export_dir = _argument(result.run_dir), _argument(result.export_dir)
    score = "" if result.best_score is None else f" Best evaluated score: {result.best_score:.5g}."
    print(f"Ended by {result.reason} at step {result.steps:,}.{score}")
    print(f"SavedModel: {result.export_dir}")
    print(f"Next:\n  keras-a3c evaluate {export_dir}\n  keras-a3c play {export_dir}")
    print(f"  tensorboard --logdir={run_dir}")
    if result.reason == "max_seconds":
        print(f"  keras-a3c train --run_dir={run_dir}")


def _argument(path: Path) -> str:
    """A path that can be pasted into a shell, and that no command takes for a flag."""
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))
