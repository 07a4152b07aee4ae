"""Trains an agent until it has learned, and exports its best policy. An existing --run_dir resumes.

Examples:
  keras-a3c train CartPole-v1
  keras-a3c train --preset=pong
  keras-a3c train my_module:make_env --run_dir=runs/mine --num_timesteps=2e6
  keras-a3c train Pendulum-v1 --algorithm=sac --max_seconds=300
  keras-a3c train --run_dir=runs/mine

Flags override a --preset, and a later flag overrides an earlier one. --flagfile=FILE reads flags
from a file. A default of `auto` depends on the algorithm and the environment. The value `none`
unsets a flag."""

from typing import Any

from keras_a3c.cli.options import TRUST, training_config
from keras_a3c.console import path_argument
from keras_a3c.settings.algorithm_settings import built_in_options

USAGE = "train [ENV_ID] [flags]"
OPTIONS = {**built_in_options(), **TRUST}
# The flags that `--help` shows. `--helpfull` shows them all.
COMMON_FLAGS = (
    *("preset", "run_dir", "seed"),
    *("num_timesteps", "max_seconds", "stop_at_score"),
    *("env_kwargs", "action_mask", "max_episode_length"),
    *("imitate", "constraints"),
    *("num_runners", "envs_per_runner"),
    *("algorithm", "gamma", "learning_rate", "lstm_units", "hidden_units"),
)


def run(positional: list[str], flags: dict[str, Any]) -> None:
    trust = flags.pop("trust", False)
    config = training_config(positional, flags)
    from keras_a3c.training.run import run_training

    result = run_training(config, (), trust=trust)
    run_dir, export_dir = path_argument(result.run_dir), path_argument(result.export_dir)
    print(f"Ended by {result.reason} at step {result.steps:,}.")
    if result.verdict:
        print(result.verdict)
    print(f"SavedModel: {result.export_dir}")
    if result.estimate:
        print(f"Next:\n  keras-a3c export {run_dir} --output=policy.onnx")
        print(f"  keras-a3c evaluate {export_dir} --env_id=ENV_ID    # if you have a simulator")
    else:
        print(f"Next:\n  keras-a3c evaluate {export_dir}\n  keras-a3c play {export_dir}")
    print(f"  keras-a3c report {run_dir} --output=report.html")
    # TensorBoard names a run by its path below --logdir.
    parent = result.run_dir.parent
    print(f"  tensorboard --logdir={path_argument(parent) if parent.name == 'runs' else run_dir}")
    if result.reason == "max_seconds":
        print(f"  keras-a3c train --run_dir={run_dir}")
