"""Measures a training run's speed, and its whole process tree's memory."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Mapping
from typing import NamedTuple

import psutil

import keras_a3c


class Speed(NamedTuple):
    steps_per_second: float
    gigabytes: float


def tree_gigabytes(process: psutil.Process) -> float:
    """Proportional set size, so that code which processes share counts once."""
    total = 0
    for member in [process, *process.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += member.memory_full_info().pss
    return total / 1e9


def measure_training(config: keras_a3c.Config, seconds: float, warm_up_steps: int = 3000) -> Speed:
    """Trains for `seconds` after start-up and `warm_up_steps`, with no evaluation."""
    points: list[tuple[float, float]] = []
    memory = 0.0

    def note(stats: Mapping[str, float]) -> bool:
        nonlocal memory
        if stats["step"] >= warm_up_steps and "loss" in stats:
            points.append((stats["step"], stats["seconds"]))
        if done := bool(points) and points[-1][1] - points[0][1] >= seconds:
            memory = tree_gigabytes(psutil.Process())
        return done

    with tempfile.TemporaryDirectory() as folder:
        changes = {"eval_episodes": 0, "stop_at_score": None, "stats_interval": warm_up_steps // 3}
        keras_a3c.train(dataclasses.replace(config, run_dir=folder, **changes), [note])
    return Speed((points[-1][0] - points[0][0]) / (points[-1][1] - points[0][1]), memory)
