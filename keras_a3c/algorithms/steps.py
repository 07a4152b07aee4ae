"""The table of steps that runners fill, updates learn from, and replay stores."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np


class Steps(dict[str, Any]):
    """`T` consecutive steps of `B` rows, as named columns that can be read as attributes.

    A row is one copy of the environment, or one agent in it. A column is an array or a tensor
    `[T, B, ...]`, or a dict of those. An algorithm can add columns with `with_columns`.
    Where agents take turns, a row holds one seat's own moves, and then padding that is not
    `playing`. Its last move has a discount of 0, and bootstraps through `truncation_values`.

    These are the columns that a runner fills:

    Attributes:
        observations: a dict of what the policy saw, as single frames.
        first: the observation begins an episode, and clears the network's state.
        playing: False where a row takes no step, as for an absent agent. Reward and discount are 0.
        episode: the number of the step's episode, among those of its runner.
        samples: `[T, B, sample_size]`, the actions as the policy drew them, before any bounds.
        rewards: clipped if `--clip_rewards` is set, and not yet scaled.
        terminated: no reward can follow. With `--life_loss_ends_return`, also at a lost life.
        truncated: a time limit ended the episode, so the return has to be bootstrapped.
        elapsed: how long the step took, in units of `--time_unit`. With no clock it is 1.
        discounts: gamma^elapsed, or 0 where the step is terminated or truncated.
        final_observations: a dict of the last observation of each episode that ends, else zeros.
        info: a dict of the numbers in `Algorithm.info_names`, which are 0 where `info` lacks them.
        log_probs: of `samples`. These and all the values come from the runner's weights.
        state_values: the values of `observations`.
        truncation_values: gamma^elapsed * V(final observation) where truncated, and else 0.
        bootstrap_value: `[1, B]`, the value of the observation after the last step.
        initial_state: `[1, B, state_size]`, the network's state before the first step.
        stream: `[1, B]`, the row's id. It is the same in the row's earlier and later trajectories.

    An extension may add the column `bonuses`, which is added to the rewards after they are scaled.
    """

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"These steps have no column {name!r}, only {[*self]}.") from None

    def with_columns(self, **columns: Any) -> "Steps":
        """Returns a table in which `columns` are added, or replace those of the same name."""
        return Steps(self | columns)

    def decays(self, gamma: float) -> np.ndarray:
        """Returns each step's discount, as if no episode ended."""
        return np.asarray(np.float32(gamma) ** self.elapsed)

    def select(self, *names: str) -> "Steps":
        return Steps({name: self[name] for name in names})

    def without(self, *names: str) -> "Steps":
        return self.select(*(name for name in self if name not in names))

    def map(self, function: Callable[[Any], Any]) -> "Steps":
        """Applies `function` to every array."""
        return Steps.from_flat({name: function(array) for name, array in self.flat().items()})

    def flat(self) -> dict[str, Any]:
        """Returns every array. Those inside a dict get names such as `observations/camera`."""
        arrays: dict[str, Any] = {}
        for name, column in self.items():
            if isinstance(column, Mapping):
                arrays |= {f"{name}/{key}": array for key, array in column.items()}
            else:
                arrays[name] = column
        return arrays

    @staticmethod
    def from_flat(arrays: Mapping[str, Any]) -> "Steps":
        """Rebuilds a table from what `flat` returned."""
        steps = Steps()
        for path, array in arrays.items():
            name, _, key = path.partition("/")
            if key:
                steps.setdefault(name, {})[key] = array
            else:
                steps[name] = array
        return steps


def side_by_side(tables: Sequence[Steps]) -> Steps:
    """Concatenates tables of the same length along the batch axis."""
    if len(tables) == 1:
        return tables[0]
    parts = [table.flat() for table in tables]
    return Steps.from_flat({name: np.concatenate([p[name] for p in parts], 1) for name in parts[0]})
