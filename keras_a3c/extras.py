"""Checks for optional dependencies, which are imported only by the commands that need them."""

import importlib.util

from keras_a3c.errors import ConfigError

# The packages of each extra in setup.py.
_PACKAGES = {
    "minari": ["h5py", "minari"],
    "onnx": ["onnxruntime", "tf2onnx"],
    "ray": ["ray"],
    "serve": ["pydantic-core", "pysimdjson", "starlette", "uvicorn"],
    "simulation": ["greenlet"],
    "tune": ["optuna"],
}
_MODULES = {"pydantic-core": "pydantic_core", "pysimdjson": "simdjson"}  # where the names differ


def require(extra: str, needed_by: str) -> None:
    """Raises `ConfigError` with the pip command if a package of `extra` is not installed."""
    missing = [
        name for name in _PACKAGES[extra] if not importlib.util.find_spec(_MODULES.get(name, name))
    ]
    if missing:
        command = f"pip install {' '.join(missing)}"
        raise ConfigError(f"{needed_by} needs the `{extra}` extra. Install it with: {command}")
