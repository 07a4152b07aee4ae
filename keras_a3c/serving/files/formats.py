"""The table of single-file formats. Importing it does not import TensorFlow."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.errors import ConfigError
from keras_a3c.extras import require

# A loaded file, as a function from named inputs to named outputs.
Runtime = Callable[[Arrays], Arrays]


class UnsupportedOps(Exception):
    """A format lacks some of a graph's operations. The message lists their names."""

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__(", ".join(sorted(set(names))))


class FileFormat(NamedTuple):
    """A format that a policy can be exported to as one file.

    Attributes:
        extra: the extra in setup.py that installs the format's converter and runtime, if any.
        module: the module that implements the format. Its `convert(function)` takes a
            `tf.function` that has named input specs and returns a dict of tensors. It returns the
            file's bytes, or raises `UnsupportedOps`. Its `load(content)` returns a `Runtime`.
    """

    name: str
    extra: str | None
    module: str
    has_float64: bool


FORMATS = {
    ".onnx": FileFormat("ONNX", "onnx", f"{__package__}.onnx_format", has_float64=True),
    ".tflite": FileFormat("LiteRT", None, f"{__package__}.litert_format", has_float64=False),
}


def format_of(output: Path) -> FileFormat:
    """Returns the format that `output`'s suffix names, and checks that it can be written."""
    if (file_format := FORMATS.get(output.suffix.lower())) is None:
        raise ConfigError(f"--output={output} has to end in {' or '.join(FORMATS)}.")
    if output.is_dir():
        raise ConfigError(f"--output={output} is a folder.")
    if file_format.extra:
        require(file_format.extra, f"Exporting to {file_format.name}")
    return file_format
