"""The optional dependencies, which only the command that needs them imports."""

import importlib.util

from keras_a3c.errors import ConfigError

# By extra in setup.py: the packages, whose modules have the same names but for the hyphens.
_PACKAGES = {
    "litert": ["ai-edge-litert"],
    "onnx": ["onnxruntime", "tf2onnx"],
    "ray": ["ray"],
    "serve": ["starlette", "uvicorn"],
    "tune": ["optuna"],
}


def require(extra: str, needed_by: str) -> None:
    missing = [
        name for name in _PACKAGES[extra] if not importlib.util.find_spec(name.replace("-", "_"))
    ]
    if missing:
        command = f"pip install {' '.join(missing)}"
        raise ConfigError(f"{needed_by} needs the `{extra}` extra. Install it with: {command}")
