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
_TRAINING_STEPS, _STEPS_BETWEEN_SNAPSHOTS = 400_000, 8192
_COPIES = 10  # that play at once


def controller(task: str, level: str, folder: Path, seed: int) -> Callable[[list[Any]], Any]:
    """Returns a function from a list of observations to their actions."""
    if task == "Inventory":
        return lambda seen: np.clip(_ORDER_UP_TO[level] - np.sum(seen, axis=1), 0, 15)
    if not (folder / f"{task}-{level}").exists():
        _train_controllers(task, folder, seed)
    policy = keras_a3c.load(folder / f"{task}-{level}", checkpoint="latest")
    return lambda seen: policy.act_batch(seen).actions


def _train_controllers(task: str, folder: Path, seed: int) -> None:
    """Keeps, for each level, the checkpoint whose evaluation was nearest to it."""
    run, snapshots, shares = folder / f"{task}-run", folder / f"{task}-snapshots", {}

    def keep_snapshots(statistics: Any) -> bool:
        shutil.copytree(run / "checkpoints", snapshots, dirs_exist_ok=True)
        for file in snapshots.glob(f"{statistics.get('evaluation_step', -1):012d}.npz"):
            shares[file] = TASKS[task].share(statistics["evaluation_score"])
        return max(shares.values(), default=0) >= LEVELS["good"]

    keras_a3c.train(
        TASKS[task].env_id,
        [keep_snapshots],
        env_kwargs=TASKS[task].kwargs,
        seed=seed,
        run_dir=run,
        lstm_units=0,
        average_steps=0,
        num_timesteps=_TRAINING_STEPS,
        eval_episodes=8,
        eval_interval=_STEPS_BETWEEN_SNAPSHOTS,
        stats_interval=_STEPS_BETWEEN_SNAPSHOTS,
        checkpoint_interval=_STEPS_BETWEEN_SNAPSHOTS,
    )
    for level, wanted in LEVELS.items():
        (kept := folder / f"{task}-{level}" / "checkpoints").mkdir(parents=True)
        nearest = min(shares, key=lambda file: abs(shares[file] - wanted))
        shutil.copy(nearest, kept)
        if len(shares) > 1:  # each level gets a controller of its own
            del shares[nearest]
    for each in (run, snapshots):
        shutil.rmtree(each)


def write_log(path: Path, task: str, act: Any, noise: float, steps: int, seed: int) -> None:
    """Plays whole episodes until there are `steps`, and writes their scores beside the log."""
    config = keras_a3c.Config(env_id=TASKS[task].env_id, env_kwargs=TASKS[task].kwargs)
    envs, random = [find_env(config).create() for _ in range(_COPIES)], np.random.default_rng(seed)
    rows, scores = list[list[Any]](), list[float]()
    while len(rows) < steps:
        playing = {i: x.reset(seed=int(random.integers(2**31)))[0] for i, x in enumerate(envs)}
        episodes, scores = [[] for _ in envs], [*scores, *[0.0] * _COPIES]
        while playing:
            for (i, seen), usual in zip([*playing.items()], act([*playing.values()]), strict=True):
                action, numbers = (
                    _varied(usual, envs[i].action_space, noise, random),
                    _numbers(seen),
                )
                playing[i], reward, terminated, truncated, _ = envs[i].step(action)
                scores[number := len(scores) - _COPIES + i] += float(reward)
                episodes[i].append(
                    [number, *numbers, *_numbers(action), float(reward), int(terminated)]
                )
                if terminated or truncated:
                    del playing[i]
        rows += [row for episode in episodes for row in episode]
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
