"""Keeps a folder's two highest sound versions loaded."""

import contextlib
import gc
from pathlib import Path
from typing import NamedTuple

from keras_a3c.console import say, warn
from keras_a3c.machine import release_free_memory
from keras_a3c.serving.rest.servable import Servable
from keras_a3c.serving.rest.source import Source
from keras_a3c.storage.reading import DamagedError

KEPT = 2  # so that an episode can finish on the version whose state it holds


class Ended(NamedTuple):
    """A version that was unloaded, or with an `error` could not be loaded."""

    error: str = ""
    files: object = None  # as they were then. A copy that was still under way will change them


class Versions:
    """One thread calls `refresh`, which replaces the dicts whole. Any other may read them."""

    def __init__(self, source: Source) -> None:
        self.name, self._source = source.name, source
        self.loaded: dict[int, Servable] = {}
        self.ended: dict[int, Ended] = {}

    def refresh(self) -> None:
        """A version whose folder is gone is unloaded, unless that would leave none."""
        wanted: dict[int, Servable] = {}
        for number, folder in sorted(self._source.versions().items(), reverse=True):
            if len(wanted) < KEPT and (
                found := self.loaded.get(number) or self._load(number, folder)
            ):
                wanted[number] = found
        if not wanted or wanted.keys() == self.loaded.keys():
            return
        self.ended = self.ended | dict.fromkeys(self.loaded.keys() - wanted.keys(), Ended())
        self.loaded = wanted
        say(f"Serving {self.name}, version {' and '.join(map(str, wanted))}.")
        gc.collect()  # a graph is full of cycles
        release_free_memory()

    def _load(self, number: int, folder: Path) -> Servable | None:
        files = _files(folder)
        if self.ended.get(number, Ended()).files == files:
            return None
        try:
            return Servable(folder)
        except (DamagedError, PermissionError) as error:
            self.ended = self.ended | {number: Ended(str(error), files)}
            warn(f"Version {number} is not served: {error}")
            return None


def _files(folder: Path) -> list[tuple[Path, int, int]]:
    found = []
    with contextlib.suppress(OSError):  # it is being moved or deleted
        for file in sorted(folder.rglob("*")):
            found.append((file, (stat := file.stat()).st_size, stat.st_ctime_ns))
    return found
