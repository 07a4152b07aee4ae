"""The table of file formats, which needs no TensorFlow."""

from pathlib import Path
from typing import NamedTuple

from keras_a3c.errors import ConfigError
from keras_a3c.extras import require


class Entry(NamedTuple):
    name: str
    extra: str
    module: str  # a `FileFormat`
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
