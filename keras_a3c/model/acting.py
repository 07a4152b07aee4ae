"""The network as a runner uses it: one step at a time, with its state kept between steps."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.model.encoder import Tensors
from keras_a3c.model.network import ActorCritic
from keras_a3c.model.step_backends import LiteRTStep, TensorFlowStep

# Takes a shape and a random generator. Returns a function that gives uniform noise of that shape
# for each step, and is told whether the run is still before its first update.
NoiseMaker = Callable[[tuple[int, int], np.random.Generator], Callable[[bool], np.ndarray]]


class StatefulActor:
    """Samples actions for a fixed batch, and carries each row's state from call to call."""

    def __init__(
        self, network: ActorCritic, rows: int, seed: int, noise: NoiseMaker | None = None
    ) -> None:
        """Traces the step. `noise` replaces the independent noise that actions are sampled with."""
        self.state = np.zeros((rows, network.state_size), np.float32)
        self._distribution, self._random = network.distribution, np.random.default_rng(seed)
        self._noise_shape = (rows, size := network.distribution.size)
        self._noise = noise and noise(self._noise_shape, self._random)

        # Every array that crosses to or from Python has a cost, so they are packed.
        def step(packed: tf.Tensor, observations: Tensors) -> tf.Tensor:
            first, noise, state = tf.split(packed, [1, size, network.state_size], axis=1)
            decision = network.decide(observations, first[:, 0] > 0, state, noise)
            scalars = decision.log_prob[:, None], decision.value[:, None]
            return tf.concat([*scalars, decision.sample, decision.state], axis=1)

        backend = LiteRTStep if network.suits_litert else TensorFlowStep
        shape = (rows, 1 + size + network.state_size)
        self._step = backend(network, step, shape, network.identity("act"))

    def read_weights(self) -> None:
        """Has to be called after the network's weights have changed."""
        self._step.read_weights()

    def act(
        self, observations: Arrays, first: np.ndarray, *, warming_up: bool = False
    ) -> tuple[Arrays, np.ndarray, np.ndarray, np.ndarray]:
        """Advances the state. Returns actions, samples, log-probabilities and values."""
        if self._noise:
            noise = self._noise(warming_up)
        else:
            noise = self._random.random(self._noise_shape, np.float32)
        packed, end = self._call(observations, first, noise), 2 + self._distribution.sample_size
        samples, self.state = packed[:, 2:end], packed[:, end:]
        return self._distribution.to_actions(samples, np), samples, packed[:, 0], packed[:, 1]

    def value(self, observations: Arrays, first: np.ndarray) -> np.ndarray:
        """Returns values `[B]` to bootstrap from, and leaves the state as it is."""
        return self._call(observations, first, np.zeros(self._noise_shape))[:, 1]

    def _call(self, observations: Arrays, first: np.ndarray, noise: np.ndarray) -> np.ndarray:
        packed = np.concatenate([first[:, None], noise, self.state], axis=1, dtype=np.float32)
        return self._step(packed, observations)
