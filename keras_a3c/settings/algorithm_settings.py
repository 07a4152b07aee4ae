"""The settings that an algorithm declares in its own file, and how other code looks them up."""

import functools
import re
from collections.abc import Mapping
from typing import Any

from keras_a3c.errors import ConfigError
from keras_a3c.settings import parsers
from keras_a3c.settings.option import Option
from keras_a3c.settings.resolved import GENERAL_OPTIONS, ResolvedConfig
from keras_a3c.settings.variants import ALGORITHMS
from keras_a3c.user_code import import_callable

# The flags that `train` and `tune` have beside a run's settings, and the method below.
_RESERVED = {"flagfile", "help", "helpfull", "trust", "study_dir", "trials", "search", "options"}


class AlgorithmSettings:
    """The base class of an algorithm's own settings.

    A subclass declares each setting with `setting`. An instance holds one run's values.

    A stored run of a built-in algorithm that lacks a setting takes the declared default, so that
    default must never change. To give new runs another value, return it from `Algorithm.defaults`.
    """

    def __init__(self, config: ResolvedConfig) -> None:
        for name, option in self.options().items():
            setattr(
                self, name, parsers.parse_flag(name, option.parse, config.algorithm_settings[name])
            )

    @classmethod
    def options(cls) -> dict[str, Option]:
        """Returns the declarations, beginning with those that are inherited."""
        return {
            name: attribute
            for base in reversed(cls.__mro__)
            for name, attribute in vars(base).items()
            if isinstance(attribute, Option)
        }


def algorithm_options(algorithm: str) -> dict[str, Option]:
    """Imports the algorithm that a value of `--algorithm` names, and returns its own settings."""
    found = import_callable("algorithm", ALGORITHMS.get(algorithm, algorithm))
    settings = getattr(found, "Settings", AlgorithmSettings)
    if not (isinstance(settings, type) and issubclass(settings, AlgorithmSettings)):
        raise ConfigError(f"--algorithm={algorithm}: Settings has to subclass Algorithm.Settings.")
    for name in (options := settings.options()):
        if (
            name in GENERAL_OPTIONS
            or name in _RESERVED
            or not re.fullmatch(r"[a-z][a-z0-9_]*", name)
        ):
            raise ConfigError(
                f"--algorithm={algorithm} cannot declare {name}. A setting needs a name in lower "
                "case that is not taken. To change a general setting's default, use `defaults`."
            )
    return options


@functools.cache
def built_in_options() -> Mapping[str, Option]:
    """Returns the general settings, and then those of every built-in algorithm."""
    options = dict(GENERAL_OPTIONS)
    for algorithm in ALGORITHMS:
        options |= algorithm_options(algorithm)
    return options


def run_options(algorithm: str) -> dict[str, Option]:
    """Returns every setting that may be given with `algorithm`, including those it ignores."""
    return {**built_in_options(), **algorithm_options(algorithm)}


def setting_values(config: ResolvedConfig) -> dict[str, Any]:
    """Returns the parsed value of each of a run's settings. This imports the run's algorithm."""
    options = GENERAL_OPTIONS | algorithm_options(config.algorithm)
    stored = vars(config) | config.algorithm_settings
    return {name: option.parse(stored[name]) for name, option in options.items() if name in stored}
