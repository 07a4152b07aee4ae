"""A3C (Mnih et al. 2016): runners compute A2C's gradient, and the trainer applies each in turn."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_a3c.algorithms.interface import RunnerSide, Workload
from keras_a3c.algorithms.on_policy.a2c import A2C
from keras_a3c.algorithms.optimizer import Metrics
from keras_a3c.algorithms.steps import Steps
from keras_a3c.model.backend import tf
from keras_a3c.settings.defaults import EnvKind
from keras_a3c.settings.resolved import ResolvedConfig

if TYPE_CHECKING:
    from keras_a3c.model.network import ActorCritic


class A3C(A2C):
    """A runner sends a gradient and its metrics, in place of the trajectory."""

    @classmethod
    def workload(cls, config: ResolvedConfig, kind: EnvKind) -> Workload:
        workload = super().workload(config, kind)
        return workload._replace(
            trajectories=1,
            waits_for_every_runner=False,
            plays_during_update=False,
            sends_steps=False,
        )

    @classmethod
    def on_runner(cls, network: ActorCritic, config: ResolvedConfig) -> RunnerSide:
        from keras_a3c.model.compiling.tracing import GRADIENTS_BEFORE_XLA, TracedOnce

        gradient = TracedOnce(
            functools.partial(cls.gradient, network, cls.Settings(config)),
            jit_compile=network.suits_xla,
            xla_after=GRADIENTS_BEFORE_XLA,
        )

        def make_payload(steps: Steps) -> Any:
            return tf.nest.map_structure(np.asarray, gradient(steps.without("final_observations")))

        return RunnerSide(make_payload)

    def make_batch(self, payloads: Sequence[Any]) -> Any:
        return payloads[0]

    def update(self, batch: Any, remaining: tf.Tensor) -> Metrics:
        gradients, metrics = batch
        return metrics | self.optimizer.apply(gradients, remaining)
