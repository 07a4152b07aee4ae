"""Keeps the two highest versions in a folder loaded, skipping any that fail to load."""

import contextlib
import gc
from pathlib import Path

from keras_a3c.console import say, warn
from keras_a3c.errors import ConfigError
from keras_a3c.machine import release_free_memory
from keras_a3c.serving.rest.servable import Servable
from keras_a3c.serving.rest.source import Source

# The previous version stays loaded, because an episode's recurrent state is valid only for the
# version that produced it.
MAX_LOADED = 2


class Versions:
    """The versions of one model that the server knows of.

    Only one thread may call `refresh`. It replaces the public dicts instead of changing them, so
    other threads can read them without a lock.

    Attributes:
        loaded: the versions that are being served, by number.
        unavailable: the error of each version that failed to load, or "" if it was unloaded.
    """

    def __init__(self, source: Source) -> None:
        self.name, self._source = source.name, source
        self.loaded: dict[int, Servable] = {}
        self.unavailable: dict[int, str] = {}
        self._tried_fingerprints: dict[int, object] = {}

    def refresh(self) -> None:
        """Loads new and changed versions, and unloads old and deleted ones.

        If no version would be left, the loaded ones stay.
        """
        wanted: dict[int, Servable] = {}
        for number, folder in sorted(self._source.versions().items(), reverse=True):
            if len(wanted) < MAX_LOADED and (servable := self._load_if_changed(number, folder)):
                wanted[number] = servable
        if not wanted or wanted == self.loaded:
            return
        for number in self.loaded.keys() - wanted.keys():
            self.unavailable = self.unavailable | {number: ""}
            del self._tried_fingerprints[number]
        self.loaded = wanted
        say(f"Serving {self.name}, version {' and '.join(map(str, wanted))}.")
        gc.collect()  # an unloaded graph has reference cycles, so only the collector frees it
        release_free_memory()

    def _load_if_changed(self, number: int, folder: Path) -> Servable | None:
        """Returns a version's model, or None if the version has never loaded.

        The folder is loaded again whenever its files have changed, which happens when a copy was
        still under way, or when a version number is reused.
        """
        if self._tried_fingerprints.get(number) != (fingerprint := _fingerprint(folder)):
            self._tried_fingerprints[number] = fingerprint
            try:
                return Servable(folder, self._source.role, trust=self._source.trust)
            except (ConfigError, PermissionError) as error:
                self.unavailable = self.unavailable | {number: str(error)}
                warn(f"Version {number} cannot be loaded: {error}")
        return self.loaded.get(number)


def _fingerprint(folder: Path) -> list[tuple[Path, int, int]]:
    """Returns the path, size and change time of everything in `folder`."""
    entries = []
    with contextlib.suppress(OSError):  # the folder is being moved or deleted
        for file in sorted(folder.rglob("*")):
            entries.append((file, (stat := file.stat()).st_size, stat.st_ctime_ns))
    return entries
