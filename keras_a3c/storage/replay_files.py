"""A replay memory on the disk: beside each checkpoint, a file of the steps since the last one."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from keras_a3c.envs.spaces import Arrays
from keras_a3c.storage.atomic import replacing
from keras_a3c.storage.reading import DamagedError, reading

_PREFIX = "replay-"


def write_replay(checkpoints: Path, step: int, arrays: dict[str, Any]) -> None:
    checkpoints.mkdir(exist_ok=True)
    with replacing(checkpoints / f"{_PREFIX}{step:012d}.npz") as file:
        np.savez(file, **arrays)


def read_replay(checkpoints: Path, warn: Callable[[str], None]) -> Iterator[Arrays]:
    """Yields what each file holds, oldest first."""
    for path in _files(checkpoints).values():
        try:
            with reading(path), path.open("rb") as file, np.load(file) as archive:
                arrays = dict(archive)
        except DamagedError as error:
            warn(str(error))
        else:
            yield arrays


def drop_replay(checkpoints: Path, unwanted: Callable[[int], bool]) -> None:
    """Deletes files, by the step of the checkpoint that each was written with."""
    for step, path in _files(checkpoints).items():
        if unwanted(step):
            path.unlink()


def _files(checkpoints: Path) -> dict[int, Path]:
    steps = {p.stem.removeprefix(_PREFIX): p for p in sorted(checkpoints.glob(f"{_PREFIX}*.npz"))}
    return {int(step): path for step, path in steps.items() if step.isdecimal()}
