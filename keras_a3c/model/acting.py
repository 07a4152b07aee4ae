"""The network as a runner uses it: one step at a time, with its state kept between steps."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.model.network import ActorCritic
from keras_a3c.model.tracing import TracedStep, cpu_tensor

# Takes a shape and a random generator. Returns a function that gives uniform noise of that shape
# for each step, and is told whether the run is still before its first update.
NoiseMaker = Callable[[tuple[int, int], np.random.Generator], Callable[[bool], np.ndarray]]


class StatefulActor:
    """Samples actions for a fixed batch, and carries each row's state from call to call."""

    def __init__(
        self, network: ActorCritic, rows: int, seed: int, noise: NoiseMaker | None = None
    ) -> None:
        """Traces the step. `noise` replaces the independent noise that actions are sampled with."""
        self.state = tf.zeros((rows, network.state_size))
        self._random = np.random.default_rng(seed)
        self._packed_shape = (rows, 1 + network.distribution.size)  # `first`, then the noise
        self._noise = noise and noise((rows, network.distribution.size), self._random)
        self._action_names = [leaf.name for leaf in network.spaces.actions]
        observed = network.input_specs(network.spaces, padded=True)
        self._observation_names = list(observed)

        def step(state: tf.Tensor, packed_in: tf.Tensor, *leaves: tf.Tensor) -> list[tf.Tensor]:
            observations = dict(zip(self._observation_names, leaves, strict=True))
            decision = network.decide(observations, packed_in[:, 0] > 0, state, packed_in[:, 1:])
            # Every tensor that crosses to Python has a cost, so these three are packed into one.
            packed = tf.concat(
                [decision.log_prob[:, None], decision.value[:, None], decision.sample], 1
            )
            return [decision.state, packed, *decision.actions.values()]

        example = [self.state, tf.zeros(self._packed_shape)] + [
            tf.zeros((rows, *shape), dtype) for shape, dtype in observed.values()
        ]
        self._step = TracedStep(step, example, jit_compile=network.suits_xla)

    def act(
        self, observations: Arrays, first: np.ndarray, *, warming_up: bool = False
    ) -> tuple[Arrays, np.ndarray, np.ndarray, np.ndarray]:
        """Advances the state. Returns actions, samples, log-probabilities and values."""
        noise = self._noise(warming_up) if self._noise else None
        self.state, packed, *actions = self._call(observations, first, noise)
        packed = packed.numpy()
        named = {
            name: action.numpy() for name, action in zip(self._action_names, actions, strict=True)
        }
        return named, packed[:, 2:], packed[:, 0], packed[:, 1]

    def value(self, observations: Arrays, first: np.ndarray) -> np.ndarray:
        """Returns values `[B]` to bootstrap from, and leaves the state as it is."""
        packed: np.ndarray = self._call(observations, first)[1].numpy()
        return packed[:, 1]

    def _call(
        self, observations: Arrays, first: np.ndarray, noise: np.ndarray | None = None
    ) -> Any:
        packed_in = self._random.random(self._packed_shape, np.float32)
        packed_in[:, 0] = first
        if noise is not None:
            packed_in[:, 1:] = noise
        arrays = [packed_in, *(observations[name] for name in self._observation_names)]
        return self._step([self.state, *map(cpu_tensor, arrays)])
