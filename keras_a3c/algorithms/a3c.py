"""A3C (Mnih et al. 2016): runners compute A2C's gradient, and one optimizer applies each."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_a3c.algorithms.a2c import A2C
from keras_a3c.algorithms.interface import PayloadMaker
from keras_a3c.algorithms.losses import Metrics
from keras_a3c.model.backend import tf
from keras_a3c.settings.config import Config

if TYPE_CHECKING:
    from keras_a3c.model.network import ActorCritic


class A3C(A2C):
    waits_for_every_runner = False
    plays_during_update = False

    @classmethod
    def payloads_per_update(cls, num_runners: int) -> int:
        return 1

    @classmethod
    def on_runner(cls, network: ActorCritic, config: Config) -> PayloadMaker:
        from keras_a3c.model.tracing import GRADIENTS_BEFORE_XLA, TracedOnce

        gradient = TracedOnce(
            functools.partial(cls.gradient, network, config),
            jit_compile=network.suits_xla,
            plain_calls=GRADIENTS_BEFORE_XLA,
        )
        return lambda trajectory, _: tf.nest.map_structure(np.asarray, gradient(trajectory))

    def combine(self, payloads: Sequence[Any]) -> Any:
        return payloads[0]

    def update(self, batch: Any, remaining: tf.Tensor) -> Metrics:
        gradient, metrics = batch
        return metrics | self.optimizer.apply(gradient, remaining)
