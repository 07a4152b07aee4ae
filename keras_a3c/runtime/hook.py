"""The part of an extension that runs in each runner."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

from keras_a3c.algorithms.steps import Steps
from keras_a3c.envs.batches.interface import EnvBatch
from keras_a3c.envs.spaces.preprocessing import Preprocessor

if TYPE_CHECKING:
    from keras_a3c.model.network import ActorCritic


class RunnerHook(Protocol):
    """Stands between a runner's network and its environments. It is pickled for each runner."""

    def wrap(
        self, envs: EnvBatch, preprocessor: Preprocessor, network: ActorCritic, seed: int
    ) -> EnvBatch:
        """Takes a batch with the environment's own observations. Returns one for the network."""

    def begin(self, task: Any) -> None:
        """Takes `Extension.runner_task`, before a trajectory."""

    def finish(self, steps: Steps) -> Any:
        """Takes that trajectory, which it may change, and returns `Report.extra`."""
