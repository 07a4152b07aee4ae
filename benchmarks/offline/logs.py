"""Makes logs of poor, middling and good controllers, with and without noise.

A controller is a PPO policy from some point of one run, or for the inventory task a rule.
"""

import csv
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

import keras_a3c
from benchmarks.suite.tasks import TASKS
from keras_a3c.envs.factory import find_env

LEVELS = {"poor": 0.25, "middling": 0.6, "good": 0.9}  # shares of a good score
_ORDER_UP_TO = {"poor": 38, "middling": 31, "good": 25}  # the inventory rule's levels
NOISE = 0.2  # the share of random choices, or a deviation as a share of half the action's range
_TRAINING_STEPS, _STEPS_BETWEEN_SNAPSHOTS = 400_000, 4096


def controller(task: str, level: str, folder: Path, seed: int) -> Callable[[Any, Any], Any]:
    """Returns a function from an observation and a state to an action and the next state."""
    if task == "Inventory":
        return lambda seen, _: (int(np.clip(_ORDER_UP_TO[level] - seen.sum(), 0, 15)), None)
    if not (folder / f"{task}-{level}").exists():
        _train_controllers(task, folder, seed)
    return keras_a3c.load(folder / f"{task}-{level}", checkpoint="latest").act


def _train_controllers(task: str, folder: Path, seed: int) -> None:
    """Keeps, for each level, the checkpoint at which the training score was nearest to it."""
    run, gaps = folder / f"{task}-run", dict.fromkeys(LEVELS, np.inf)

    def keep_snapshots(statistics: Any) -> bool:
        share = TASKS[task].share(statistics.get("score", -np.inf))
        for level, wanted in LEVELS.items():
            if "score" in statistics and abs(share - wanted) < gaps[level]:
                gaps[level], kept = abs(share - wanted), folder / f"{task}-{level}" / "checkpoints"
                shutil.rmtree(kept, ignore_errors=True)
                kept.mkdir(parents=True)
                shutil.copy(max((run / "checkpoints").glob("*.npz")), kept)
        return share >= LEVELS["good"]

    config = keras_a3c.Config(
        env_id=TASKS[task].env_id,
        env_kwargs=TASKS[task].kwargs,
        seed=seed,
        run_dir=run,
        lstm_units=0,
        num_timesteps=_TRAINING_STEPS,
        eval_episodes=0,
        stats_interval=_STEPS_BETWEEN_SNAPSHOTS,
        checkpoint_interval=_STEPS_BETWEEN_SNAPSHOTS // 4,
    )
    keras_a3c.train(config, [keep_snapshots])
    shutil.rmtree(run)


def write_log(path: Path, task: str, act: Any, noise: float, steps: int, seed: int) -> None:
    """Plays whole episodes until there are `steps`, and writes their scores beside the log."""
    config = keras_a3c.Config(env_id=TASKS[task].env_id, env_kwargs=TASKS[task].kwargs)
    env, random, rows, scores = find_env(config).create(), np.random.default_rng(seed), [], []
    while len(rows) < steps:
        (seen, _), state, ended = env.reset(seed=int(random.integers(2**31))), None, False
        scores.append(0.0)
        while not ended:
            action, state = act(seen, state)
            action, numbers = _varied(action, env.action_space, noise, random), _numbers(seen)
            seen, reward, terminated, truncated, _ = env.step(action)
            ended, scores[-1] = terminated or truncated, scores[-1] + float(reward)
            rows.append([len(scores), *numbers, *_numbers(action), float(reward), int(terminated)])
    names = [f"observation_{i}" for i in range(len(numbers))]
    names += [f"action_{i}" for i in range(np.size(action))]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["episode", *names, "reward", "terminated"], *rows])
    path.with_suffix(".json").write_text(json.dumps(scores))


def _numbers(value: Any) -> list[str]:
    parts = [value[key] for key in sorted(value)] if isinstance(value, dict) else [value]
    return [f"{number:.7g}" for part in parts for number in np.ravel(part).tolist()]


def _varied(action: Any, space: Any, noise: float, random: np.random.Generator) -> Any:
    if isinstance(space, spaces.Discrete):
        return int(random.integers(space.n)) if random.random() < noise else int(action)
    varied = action + noise * (space.high - space.low) / 2 * random.standard_normal(space.shape)
    return np.clip(varied, space.low, space.high).astype(space.dtype)
