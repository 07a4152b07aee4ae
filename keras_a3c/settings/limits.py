"""The limits of `--constraints` and `--episode_constraints`, in one form."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from keras_a3c.errors import ConfigError

_ROUNDING = 1e-6  # costs are summed in float32, so a smaller share of a limit is no excess


class Bound(NamedTuple):
    """An upper limit on a number in `info`: on its mean over steps, or its mean sum per episode."""

    limit: float
    per_episode: bool = False

    @property
    def flag(self) -> str:
        return "--episode_constraints" if self.per_episode else "--constraints"

    def is_exceeded_by(self, cost: float) -> bool:
        return cost > self.limit + _ROUNDING * abs(self.limit)


Limits = Mapping[str, Bound]  # by the name in `info`


def limits_of(config: Any) -> dict[str, Bound]:
    """Takes a `Config` or a `ResolvedConfig`."""
    for name in config.constraints.keys() & config.episode_constraints.keys():
        raise ConfigError(
            f"Both --constraints and --episode_constraints name {name!r}. To limit a number in "
            "both ways, put it into info under a second name too."
        )
    per_step = {name: Bound(limit) for name, limit in config.constraints.items()}
    return per_step | {name: Bound(x, True) for name, x in config.episode_constraints.items()}
