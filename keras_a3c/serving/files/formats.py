"""The table of file formats, which needs no TensorFlow."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from keras_a3c.envs.spaces import Arrays
from keras_a3c.errors import ConfigError
from keras_a3c.extras import require

Runtime = Callable[[Arrays], Arrays]  # inputs to outputs, by name


class UnsupportedOps(Exception):
    def __init__(self, names: Iterable[str]) -> None:
        super().__init__(", ".join(sorted(set(names))))


class Entry(NamedTuple):
    name: str
    extra: str
    module: str  # has `convert` and `load`
    has_float64: bool


FORMATS = {
    ".onnx": Entry("ONNX", "onnx", f"{__package__}.onnx_format", has_float64=True),
    ".tflite": Entry("LiteRT", "litert", f"{__package__}.litert_format", has_float64=False),
}


def format_of(output: Path) -> Entry:
    if (entry := FORMATS.get(output.suffix.lower())) is None:
        raise ConfigError(f"--output={output} has to end in {' or '.join(FORMATS)}.")
    if output.is_dir():
        raise ConfigError(f"--output={output} is a folder.")
    require(entry.extra, f"Exporting to {entry.name}")
    return entry
