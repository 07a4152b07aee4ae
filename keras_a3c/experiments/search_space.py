"""Checks a study's search space, and turns it into Optuna's distributions."""

from collections.abc import Collection, Mapping
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from keras_a3c.algorithms.interface import SearchSpace, find_algorithm
from keras_a3c.console import warn
from keras_a3c.errors import ConfigError, nearest
from keras_a3c.experiments.groups import NON_LEARNING_SETTINGS
from keras_a3c.experiments.study_folder import flag_name
from keras_a3c.settings import parsers
from keras_a3c.settings.algorithm_settings import algorithm_options, run_options
from keras_a3c.settings.resolved import GENERAL_OPTIONS

Distributions = dict[str, BaseDistribution]

# If these varied, the trials' scores could not be compared, or they would not run as one study.
_UNSEARCHABLE = NON_LEARNING_SETTINGS | {
    "preset",
    "run_dir",
    "env_id",
    "eval_env_kwargs",
    "elapsed",
    "max_episode_length",
    "num_timesteps",
    "runtime",
    "ray_address",
}
_EXPECTED_FORMS = 'expected [low, high] or {"choices": [...]}'


def distributions(
    space: SearchSpace | None, algorithm: str, fixed: Collection[str]
) -> Distributions:
    """Returns a distribution for each searched setting.

    Args:
        space: the value of `--search`. None stands for the algorithm's default space.
        fixed: the flags that the user gave, which are left out of the default space.
    """
    if space is None:
        default = find_algorithm(algorithm).search_space
        space = {name: values for name, values in default.items() if name not in fixed}
    options, effective = run_options(algorithm), GENERAL_OPTIONS | algorithm_options(algorithm)
    by_name: Distributions = {}
    for spelling, values in space.items():
        if (name := flag_name(spelling)) not in options:
            raise ConfigError(f"--search: unknown flag {name!r}.{nearest(name, options)}")
        if name in _UNSEARCHABLE:
            raise ConfigError(f"--search: {name} has to be the same in every trial.")
        if name not in effective and "algorithm" not in space:
            raise ConfigError(f"--search: {name} has no effect with --algorithm={algorithm}.")
        by_name[name] = _distribution(name, options[name].parse, values)
    if not by_name:
        raise ConfigError(
            "There is nothing to search. A flag that is given is held fixed, unless --search "
            "names it."
        )
    if "env_kwargs" in by_name:
        warn(
            "With env_kwargs searched, trials are pruned on the scores of different environments, "
            "and ranked on them too unless --eval_env_kwargs sets the same keys."
        )
    return by_name


def point_in_space(settings: Mapping[str, Any], space: Distributions) -> dict[str, Any]:
    """Returns the settings whose values lie within the space, in the form that Optuna takes."""
    point = {}
    for name, distribution in space.items():
        value = settings.get(name)
        if isinstance(distribution, CategoricalDistribution):
            if parsers.to_text(value) in distribution.choices:
                point[name] = parsers.to_text(value)
        elif value is not None and vars(distribution)["low"] <= value <= vars(distribution)["high"]:
            point[name] = value
    return point


def _distribution(name: str, parse: parsers.Parser, values: Any) -> BaseDistribution:
    """Returns the distribution for one entry of a search space: a range, or a list of choices."""

    def parsed(value: Any) -> Any:
        try:
            return parse(value)
        except ValueError as error:
            raise ConfigError(f"--search: {name} cannot be {value!r:.80}: {error}") from None

    if isinstance(values, dict) and list(values) == ["choices"]:
        if not (isinstance(choices := values["choices"], list | tuple) and choices):
            raise ConfigError(f"--search: the choices of {name} have to be a list of values.")
        texts = dict.fromkeys(parsers.to_text(parsed(choice)) for choice in choices)
        return CategoricalDistribution(list(texts))
    if not isinstance(values, list | tuple) or len(values) != 2:
        raise ConfigError(f"--search: for {name}, {_EXPECTED_FORMS}, but got {values!r:.80}.")
    low, high = map(parsed, values)
    if not {type(low), type(high)} <= {int, float}:
        raise ConfigError(f'--search: {name} takes no range. Write {{"choices": [...]}}.')
    if low >= high:
        raise ConfigError(f"--search: the range of {name} has to rise, but is {low} to {high}.")
    distribution = IntDistribution if isinstance(low, int) else FloatDistribution
    return distribution(low, high, log=0 < 10 * low < high)
