"""Keeps a folder's two highest sound versions loaded."""

import contextlib
import gc
from pathlib import Path

from keras_a3c.console import say, warn
from keras_a3c.errors import ConfigError
from keras_a3c.machine import release_free_memory
from keras_a3c.serving.rest.servable import Servable
from keras_a3c.serving.rest.source import Source

KEPT = 2  # so that an episode can finish on the version whose state it holds


class Versions:
    """One thread calls `refresh`, which replaces the dicts whole. Any other may read them.

    Attributes:
        ended: why each version could not be loaded, or "" if it was unloaded.
    """

    def __init__(self, source: Source) -> None:
        self.name, self._source = source.name, source
        self.loaded: dict[int, Servable] = {}
        self.ended: dict[int, str] = {}
        self._files_when_tried: dict[int, object] = {}

    def refresh(self) -> None:
        """A version whose folder is gone is unloaded, unless that would leave none."""
        wanted: dict[int, Servable] = {}
        for number, folder in sorted(self._source.versions().items(), reverse=True):
            if len(wanted) < KEPT and (found := self._current(number, folder)):
                wanted[number] = found
        if not wanted or wanted == self.loaded:
            return
        for number in self.loaded.keys() - wanted.keys():
            self.ended = self.ended | {number: ""}
            del self._files_when_tried[number]
        self.loaded = wanted
        say(f"Serving {self.name}, version {' and '.join(map(str, wanted))}.")
        gc.collect()  # a graph is full of cycles
        release_free_memory()

    def _current(self, number: int, folder: Path) -> Servable | None:
        """Loads a folder whose files have changed: by a copy under way, or by a number's reuse."""
        if self._files_when_tried.get(number) != (files := _files(folder)):
            self._files_when_tried[number] = files
            try:
                return Servable(folder)
            except (ConfigError, PermissionError) as error:
                self.ended = self.ended | {number: str(error)}
                warn(f"Version {number} cannot be loaded: {error}")
        return self.loaded.get(number)


def _files(folder: Path) -> list[tuple[Path, int, int]]:
    found = []
    with contextlib.suppress(OSError):  # it is being moved or deleted
        for file in sorted(folder.rglob("*")):
            found.append((file, (stat := file.stat()).st_size, stat.st_ctime_ns))
    return found
