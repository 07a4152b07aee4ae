"""Trains recurrent actor-critic agents on a CPU, and exports them as SavedModels.

The names in `__all__` are the public API. Every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from keras_a3c.errors import ConfigError, ExportError, TrainingError
from keras_a3c.machine import check_platform
from keras_a3c.settings.config import Config

if TYPE_CHECKING:
    from keras_a3c.envs.simulations.function import Simulation
    from keras_a3c.evaluation.evaluate import evaluate
    from keras_a3c.evaluation.scores import Evaluation
    from keras_a3c.experiments.plotting import plot
    from keras_a3c.reports.report import report
    from keras_a3c.serving.exporting import export
    from keras_a3c.serving.loading import load
    from keras_a3c.serving.policy import Policy
    from keras_a3c.training.extension import Extension
    from keras_a3c.training.lifecycle import Run
    from keras_a3c.training.planning.checking import check
    from keras_a3c.training.run import train

__all__ = [
    "Config",
    "ConfigError",
    "Evaluation",
    "ExportError",
    "Extension",
    "Policy",
    "Run",
    "Simulation",
    "TrainingError",
    "check",
    "evaluate",
    "export",
    "load",
    "plot",
    "report",
    "train",
]
__version__ = "0.3.0"

# These names are imported on first use, so that `--help` does not have to wait for Gymnasium or
# TensorFlow.
_MODULES = {
    "Evaluation": "evaluation.scores",
    "Policy": "serving.policy",
    "Extension": "training.extension",
    "Run": "training.lifecycle",
    "Simulation": "envs.simulations.function",
    "check": "training.planning.checking",
    "evaluate": "evaluation.evaluate",
    "export": "serving.exporting",
    "load": "serving.loading",
    "plot": "experiments.plotting",
    "report": "reports.report",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    check_platform()
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
