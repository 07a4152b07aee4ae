"""Trains, then exports the best policy. Given an existing --run_dir, it resumes.

Later wins: defaults, then --preset, then --flagfile=FILE and the command line in order.
A default of `auto` depends on the algorithm and the environment. `none` unsets a flag."""

from typing import Any

from keras_a3c.cli.options import TRUST, training_config
from keras_a3c.console import path_argument
from keras_a3c.settings.command_line import TRAIN_OPTIONS

USAGE = "train [ENV_ID] [flags]"
OPTIONS = TRAIN_OPTIONS | TRUST


def run(positional: list[str], flags: dict[str, Any]) -> None:
    trust = flags.pop("trust", False)
    config = training_config(positional, flags)
    from keras_a3c.training.run import train

    result = train(config, trust=trust)
    run_dir, export_dir = path_argument(result.run_dir), path_argument(result.export_dir)
    print(f"Ended by {result.reason} at step {result.steps:,}.")
    if result.verdict:
        print(result.verdict)
    print(f"SavedModel: {result.export_dir}")
    print(f"Next:\n  keras-a3c evaluate {export_dir}\n  keras-a3c play {export_dir}")
    print(f"  tensorboard --logdir={run_dir}")
    if result.reason == "max_seconds":
        print(f"  keras-a3c train --run_dir={run_dir}")
