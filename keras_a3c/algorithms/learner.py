"""The trainer's side of an algorithm: a network, an optimizer and one compiled update."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_a3c.algorithms.optimizer import Optimizer
from keras_a3c.algorithms.registry import ALGORITHMS
from keras_a3c.algorithms.trajectory import join
from keras_a3c.model.network import ActorCritic
from keras_a3c.model.normalizers import Moments
from keras_a3c.model.tracing import TracedOnce
from keras_a3c.model.weights import assign_arrays, named_weights, vector_to_arrays, weights_vector
from keras_a3c.settings.config import Config


class Learner:
    """Turns what runners send into new weights.

    Attributes:
        weights: the network's weights and statistics as one vector, always current.
    """

    def __init__(self, network: ActorCritic, config: Config, device: str = "/CPU:0") -> None:
        self.network = network
        self.algorithm = ALGORITHMS[config.algorithm]
        self._config, self._device = config, device
        self._optimizer = Optimizer(network, config)
        self._update = TracedOnce(self._update_graph, jit_compile=network.suits_xla)
        self._metric_names: list[str] = []
        self.weights: np.ndarray = weights_vector(network).numpy()

    def needs_warm_up(self) -> bool:
        return any(float(running.count) == 0 for running in self.network.statistics().values())

    def warm_up(self, moments: Sequence[Mapping[str, Moments]]) -> None:
        """Sets the normalisers from first play, and learns nothing."""
        self.network.absorb(_pooled(moments))
        self.weights = weights_vector(self.network).numpy()

    def update(
        self, payloads: Sequence[Any], moments: Sequence[Mapping[str, Moments]], step: int
    ) -> list[dict[str, float]]:
        """Learns from a payload and its moments per runner. Returns each update's metrics."""
        remaining = np.float32(max(0.0, 1 - step / self._config.num_timesteps))
        if self.algorithm.on_runner is None:
            payloads, moments = [join(payloads)], [_pooled(moments)]
        results = []
        for payload, its_moments in zip(payloads, moments, strict=True):
            with tf.device(self._device):
                metrics, weights = self._update(payload, its_moments, remaining)
            self.weights = weights.numpy()
            results.append(dict(zip(self._metric_names, metrics.numpy().tolist(), strict=True)))
        return results

    def arrays(self) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """Returns the network's weights and the optimizer's state, by name."""
        optimizer = {name: variable.numpy() for name, variable in self._optimizer.variables.items()}
        return vector_to_arrays(self.network, self.weights), optimizer

    def restore(
        self, weights: Mapping[str, np.ndarray], optimizer: Mapping[str, np.ndarray] | None = None
    ) -> None:
        assign_arrays(named_weights(self.network), weights)
        if optimizer is not None:
            assign_arrays(self._optimizer.variables, optimizer)
        self.weights = weights_vector(self.network).numpy()

    def _update_graph(
        self, payload: Any, moments: Mapping[str, Moments], remaining: tf.Tensor
    ) -> Any:
        metrics = self.algorithm.update(
            self.network, self._optimizer, self._config, payload, remaining
        )
        self.network.absorb(moments)  # afterwards, so that the update sees what the runner saw
        self._metric_names = list(metrics)
        return tf.stack(list(metrics.values())), weights_vector(self.network)


def _pooled(moments: Sequence[Mapping[str, Moments]]) -> Any:
    return tf.nest.map_structure(lambda *parts: sum(parts), *moments)
