"""A replay memory on the disk: beside each checkpoint, a file of the steps since the last one."""

import itertools
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.storage.atomic import replacing
from keras_a3c.storage.migrations import upgraded_replay
from keras_a3c.storage.reading import DamagedError, reading

_PREFIX = "replay-"


def write_replay(checkpoints: Path, step: int, pieces: Iterable[Arrays]) -> None:
    """Writes one `.npz`, a piece at a time. The second piece's names end in `#1`, and so on."""
    checkpoints.mkdir(exist_ok=True)
    with (
        replacing(checkpoints / f"{_PREFIX}{step:012d}.npz") as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        for number, arrays in enumerate(pieces):
            for name, array in arrays.items():
                suffix = f"#{number}" if number else ""
                with archive.open(f"{name}{suffix}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)


def read_replay(checkpoints: Path, warn: Callable[[str], None]) -> Iterator[Arrays]:
    """Yields each piece of each file, oldest first. Warns of a damaged file, and goes on."""
    for path in _files(checkpoints).values():
        try:
            with reading(path), path.open("rb") as file, np.load(file) as archive:
                for _, names in itertools.groupby(archive, lambda name: name.partition("#")[2]):
                    yield upgraded_replay({name.partition("#")[0]: archive[name] for name in names})
        except DamagedError as error:
            warn(str(error))


def drop_replay(checkpoints: Path, unwanted: Callable[[int], bool]) -> None:
    """Deletes each file for whose checkpoint's step `unwanted` returns True."""
    for step, path in _files(checkpoints).items():
        if unwanted(step):
            path.unlink()


def _files(checkpoints: Path) -> dict[int, Path]:
    steps = {p.stem.removeprefix(_PREFIX): p for p in sorted(checkpoints.glob(f"{_PREFIX}*.npz"))}
    return {int(step): path for step, path in steps.items() if step.isdecimal()}
