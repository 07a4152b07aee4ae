"""The network as a runner uses it: one step at a time, with its state kept between steps."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from keras_a3c.envs.spaces.leaves import TEAM_STATE, Arrays
from keras_a3c.model.encoder import Tensors
from keras_a3c.model.network import ActorCritic
from keras_a3c.model.step_backends import LiteRTStep, TensorFlowStep

# Takes a shape and a random generator. Returns a function that gives uniform noise of that shape
# for each step, and is told whether the run is still before its first update.
NoiseMaker = Callable[[tuple[int, int], np.random.Generator], Callable[[bool], np.ndarray]]


class NetworkStep:
    """One step of the network, from NumPy arrays to NumPy arrays, for a batch of `rows`.

    Attributes:
        read_weights: has to be called after the network's weights have changed.
    """

    def __init__(self, network: ActorCritic, rows: int) -> None:
        size, self._sample_end = network.distribution.size, 2 + network.distribution.sample_size

        # Every array that crosses to or from Python has a cost, so they are packed.
        def step(packed: tf.Tensor, observations: Tensors) -> tf.Tensor:
            first, noise, state = tf.split(packed, [1, size, network.state_size], axis=1)
            decision = network.decide(observations, first[:, 0] > 0, state, noise)
            scalars = decision.log_prob[:, None], decision.value[:, None]
            return tf.concat([*scalars, decision.sample, decision.state], axis=1)

        backend = LiteRTStep if network.suits_litert else TensorFlowStep
        shape = (rows, 1 + size + network.state_size)
        self._step = backend(network, step, shape, network.identity("act"))
        self.read_weights = self._step.read_weights

    def __call__(
        self, observations: Arrays, first: np.ndarray, state: np.ndarray, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Returns samples, their log-probabilities, values, and the next state."""
        packed = np.concatenate([first[:, None], noise, state], axis=1, dtype=np.float32)
        packed, end = self._step(packed, observations), self._sample_end
        return packed[:, 2:end], packed[:, 0], packed[:, 1], packed[:, end:]


class StatefulActor:
    """Samples actions for a fixed batch, and carries each row's state from call to call."""

    def __init__(
        self, network: ActorCritic, rows: int, seed: int, noise: NoiseMaker | None = None
    ) -> None:
        """Traces the step. `noise` replaces the independent noise that actions are sampled with."""
        self.state = np.zeros((rows, network.state_size), np.float32)
        self._distribution, self._random = network.distribution, np.random.default_rng(seed)
        self._noise_shape = (rows, network.distribution.size)
        self._noise = noise and noise(self._noise_shape, self._random)
        self._step = NetworkStep(network, rows)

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
        samples, log_probs, values, self.state = self._step(observations, first, self.state, noise)
        return self._distribution.to_actions(samples, np), samples, log_probs, values

    def value(self, observations: Arrays, first: np.ndarray) -> np.ndarray:
        """Returns values `[B]` to bootstrap from, and leaves the state as it is."""
        return self._step(observations, first, self.state, np.zeros(self._noise_shape))[2]


class PaddedStepper:
    """Does the job of `serving.policy.Stepper` for up to `rows` rows, with a runner's step."""

    def __init__(self, network: ActorCritic, rows: int) -> None:
        self._step, self._distribution = NetworkStep(network, rows), network.distribution
        specs = network.input_specs(network.spaces, padded=True)
        self._names = [name for name in specs if name != TEAM_STATE]
        # Only the value depends on a team's state, so nothing has to compute it.
        unread = specs.keys() - set(self._names)
        self._blanks = {x: np.zeros((rows, *specs[x].shape), specs[x].dtype) for x in unread}
        self._first, self._rows = np.zeros(rows, bool), np.arange(rows)
        self.state_size, self.noise_size = network.state_size, network.distribution.size
        self.read_weights = self._step.read_weights

    def __call__(
        self, observations: Arrays, states: np.ndarray, noise: np.ndarray
    ) -> tuple[Arrays, np.ndarray]:
        """Returns the actions and the next states."""
        rows = self._rows % (count := len(states))
        padded = {name: observations[name][rows] for name in self._names} | self._blanks
        samples, _, _, states = self._step(padded, self._first, states[rows], noise[rows])
        return self._distribution.to_actions(samples[:count], np), states[:count]
