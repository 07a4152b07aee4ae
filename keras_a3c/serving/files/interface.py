"""What the export knows of a file format."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from keras_a3c.envs.spaces import Arrays

Runtime = Callable[[Arrays], Arrays]  # inputs to outputs, by name


class FileFormat(Protocol):
    """A module with these two functions."""

    def convert(self, function: Any) -> bytes:
        """Takes a `tf.function` with named input specs, which returns a dict of tensors.

        Raises:
            UnsupportedOps: if the format lacks some of its operations.
        """

    def load(self, content: bytes) -> Runtime: ...


class UnsupportedOps(Exception):
    def __init__(self, names: Iterable[str]) -> None:
        super().__init__(", ".join(sorted(set(names))))
