"""Which settings a study searches, and over what."""

from collections.abc import Collection
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from keras_a3c.algorithms.interface import Algorithm, SearchSpace
from keras_a3c.console import warn
from keras_a3c.errors import ConfigError, nearest
from keras_a3c.experiments.groups import NOT_LEARNING
from keras_a3c.experiments.study_folder import flag_name
from keras_a3c.settings import parsers
from keras_a3c.settings.config import FIELDS, Config

Distributions = dict[str, BaseDistribution]

# With these, trials would not be scored alike, or would not be runs of this study.
_UNSEARCHABLE = NOT_LEARNING | {
    "preset",
    "run_dir",
    "env_id",
    "eval_env_kwargs",
    "max_episode_length",
    "num_timesteps",
    "runtime",
    "ray_address",
}
_FORMS = 'expected [low, high] or {"choices": [...]}'


def distributions(
    search: SearchSpace | None, algorithm: type[Algorithm], fixed: Collection[str]
) -> Distributions:
    """Returns `search`, or else the algorithm's own space less the flags that are `fixed`."""
    space = search
    if space is None:
        space = {name: each for name, each in algorithm.search_space.items() if name not in fixed}
    found: Distributions = {}
    for spelling, values in space.items():
        name = flag_name(spelling)
        _check_name(name, None if "algorithm" in space else algorithm)
        found[name] = _distribution(name, values)
    if not found:
        raise ConfigError(
            "There is nothing to search. A flag that is given is held fixed, unless --search "
            "names it."
        )
    if "env_kwargs" in found:
        warn(
            "With env_kwargs searched, trials are pruned on the scores of different environments, "
            "and ranked on them too unless --eval_env_kwargs sets the same keys."
        )
    return found


def point_of(config: Config, space: Distributions) -> dict[str, Any]:
    """Returns those of a resolved config's settings that lie within the space."""
    point = {}
    for name, distribution in space.items():
        value = getattr(config, name)
        if isinstance(distribution, CategoricalDistribution):
            if parsers.to_text(value) in distribution.choices:
                point[name] = parsers.to_text(value)
        elif value is not None and vars(distribution)["low"] <= value <= vars(distribution)["high"]:
            point[name] = value
    return point


def _check_name(name: str, algorithm: type[Algorithm] | None) -> None:
    if name not in FIELDS:
        raise ConfigError(f"--search: unknown flag {name!r}.{nearest(name, FIELDS)}")
    if name in _UNSEARCHABLE:
        raise ConfigError(f"--search: {name} has to be the same in every trial.")
    if algorithm and FIELDS[name].metadata["of_algorithm"] and name not in algorithm.flags:
        raise ConfigError(f"--search: {name} has no effect with {algorithm.__name__}.")


def _distribution(name: str, values: Any) -> BaseDistribution:
    def parsed(value: Any) -> Any:
        try:
            return FIELDS[name].metadata["parse"](value)
        except ValueError as error:
            raise ConfigError(f"--search: {name} cannot be {value!r:.80}: {error}") from None

    if isinstance(values, dict) and list(values) == ["choices"]:
        if not (isinstance(choices := values["choices"], list | tuple) and choices):
            raise ConfigError(f"--search: the choices of {name} have to be a list of values.")
        texts = dict.fromkeys(parsers.to_text(parsed(choice)) for choice in choices)
        return CategoricalDistribution(list(texts))
    if not isinstance(values, list | tuple) or len(values) != 2:
        raise ConfigError(f"--search: for {name}, {_FORMS}, but got {values!r:.80}.")
    low, high = map(parsed, values)
    if not {type(low), type(high)} <= {int, float}:
        raise ConfigError(f'--search: {name} takes no range. Write {{"choices": [...]}}.')
    if low >= high:
        raise ConfigError(f"--search: the range of {name} has to rise, but is {low} to {high}.")
    kind = IntDistribution if isinstance(low, int) else FloatDistribution
    return kind(low, high, log=0 < 10 * low < high)
