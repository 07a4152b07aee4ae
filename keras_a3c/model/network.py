"""The one network that runners step, the trainer unrolls and the export serves."""

import random
from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from keras_a3c.envs.spaces import MASK_KEY, EnvSpaces
from keras_a3c.model.distributions import ActionDistribution
from keras_a3c.model.encoder import ObservationEncoder, Tensors
from keras_a3c.model.layers import FoldedTimeDistributed, ResettingLSTM
from keras_a3c.model.normalizers import Moments, RunningMoments
from keras_a3c.model.torsos import BuiltInTorso, UserTorso, dense
from keras_a3c.settings.config import Config
from keras_a3c.settings.convolutions import BUILT_IN_TORSOS
from keras_a3c.settings.errors import ConfigError
from keras_a3c.settings.seeds import Stream, derive_seeds

RETURNS = "returns"  # the key of the discounted return among the observations' moments


class Decision(NamedTuple):
    """One step of a batch."""

    actions: Tensors  # valid for `env.step`
    sample: tf.Tensor  # [B, sample_size], what `log_prob` is of
    log_prob: tf.Tensor  # [B]
    value: tf.Tensor  # [B]
    parameters: tf.Tensor  # [B, distribution.size]
    state: tf.Tensor  # [B, state_size]


class Assessment(NamedTuple):
    """What the network makes of actions already taken, each `[T, B]`."""

    log_probs: tf.Tensor
    entropies: tf.Tensor
    values: tf.Tensor


class ActorCritic(keras.Model):
    """Encoder, time-distributed torso, LSTM, and policy and value heads.

    Its state is `[B, state_size]`: the LSTM's h and c, then the frame stack. Zeros begin
    an episode. A network with neither has a state of one unused number.
    """

    def __init__(self, env_spaces: EnvSpaces, config: Config) -> None:
        super().__init__(name="actor_critic")
        self.spaces = env_spaces
        self._units = config.lstm_units
        self.encoder = ObservationEncoder(env_spaces, config)
        self.return_statistics = RunningMoments(()) if config.normalize_rewards else None
        self.state_size = max(1, 2 * self._units + self.encoder.state_size)

        shapes = self.encoder.output_shapes()
        built_in = config.torso in BUILT_IN_TORSOS
        vectors_only = built_in and not any(leaf.is_image for leaf in env_spaces.inputs)
        # XLA speeds small dense layers up several times, but slows convolutions down, and may
        # not support a user's layers.
        self.suits_xla = vectors_only
        self.torso = FoldedTimeDistributed(
            BuiltInTorso(shapes, config) if built_in else UserTorso(shapes, env_spaces, config)
        )
        # Dense layers are cheap, so the value gets its own and does not disturb the policy's.
        self.value_torso = (
            FoldedTimeDistributed(BuiltInTorso(shapes, config)) if vectors_only else None
        )
        self.lstm = ResettingLSTM(self._units) if self._units else None
        # A path around the LSTM lets the agent learn to react before it has learned to remember.
        self.shortcut = None
        if self._units and config.torso != "original":
            self.shortcut = dense(self._units, "tanh" if vectors_only else "relu")
        self.distribution = ActionDistribution(env_spaces)
        self.policy_head = dense(self.distribution.size, gain=0.01)
        # Near zero on images, where random initial values would dwarf the sparse rewards.
        self.value_head = dense(1, gain=1.0 if vectors_only else 0.01)

        blank = {name: tf.zeros((1, 1, *shape)) for name, shape in shapes.items()}
        self._heads(blank, tf.ones((1, 1, 1)), tf.zeros((1, 2 * self._units)))
        self.built = True

    def decide(
        self,
        observations: Mapping[str, tf.Tensor],
        first: tf.Tensor,
        state: tf.Tensor,
        noise: tf.Tensor,
    ) -> Decision:
        """Takes one step from observations `[B, ...]`, clearing the state where `first`."""
        sequence = {name: value[None] for name, value in observations.items()}
        inputs, history = self._encode(sequence, first[None], state)
        parameters, value, memory = self._heads(inputs, _keep(first[None]), self.memory(state))
        sample = self.distribution.sample(parameters, noise)
        return Decision(
            self.distribution.to_actions(sample),
            sample,
            self.distribution.log_prob(parameters, sample),
            value,
            parameters,
            tf.concat([*memory, history], axis=1),
        )

    def encode(
        self, observations: Mapping[str, tf.Tensor], first: tf.Tensor, state: tf.Tensor
    ) -> Tensors:
        """The part of an unroll that needs no gradient: observations `[T, B, ...]` to inputs."""
        return self._encode(observations, first, state)[0]

    def assess(
        self, inputs: Tensors, first: tf.Tensor, memory: tf.Tensor, samples: tf.Tensor
    ) -> Assessment:
        """Unrolls over encoded inputs, and scores `samples`, `[T, B, sample_size]`."""
        parameters, values, _ = self._heads(inputs, _keep(first), memory)
        log_probs = self.distribution.log_prob(
            parameters, tf.reshape(samples, [-1, samples.shape[-1]])
        )
        flat = (log_probs, self.distribution.entropy(parameters), values)
        return Assessment(*(tf.reshape(part, first.shape) for part in flat))

    def memory(self, state: tf.Tensor) -> tf.Tensor:
        """The LSTM's part of a state."""
        return state[:, : 2 * self._units]

    def scale_rewards(self, rewards: tf.Tensor) -> tf.Tensor:
        return rewards if self.return_statistics is None else self.return_statistics.scale(rewards)

    def statistics(self) -> dict[str, RunningMoments]:
        """The normalisers, by observation name or `RETURNS`."""
        returns = {} if self.return_statistics is None else {RETURNS: self.return_statistics}
        return dict(self.encoder.statistics) | returns

    def absorb(self, moments: Mapping[str, Moments]) -> None:
        for name, running in self.statistics().items():
            running.absorb(moments[name])

    def _encode(
        self, observations: Mapping[str, tf.Tensor], first: tf.Tensor, state: tf.Tensor
    ) -> Any:
        inputs, history = self.encoder.encode(
            observations, _keep(first), state[:, 2 * self._units :]
        )
        if self.spaces.mask:
            inputs[MASK_KEY] = tf.cast(observations[self.spaces.mask.name], tf.float32)
        return inputs, history

    def _heads(self, inputs: Tensors, keep: tf.Tensor, memory: tf.Tensor) -> Any:
        """Returns parameters `[T * B, size]`, values `[T * B]` and the last memory's parts."""
        features = self.torso({name: x for name, x in inputs.items() if name != MASK_KEY})
        core, last_memory = _fold(features), ()
        if self.lstm is not None:
            outputs, last_memory = self.lstm(features, keep, tuple(tf.split(memory, 2, axis=1)))
            core = _fold(outputs) if self.shortcut is None else _fold(outputs) + self.shortcut(core)
        value_core = core
        if self.value_torso is not None:
            value_core = _fold(
                self.value_torso({name: x for name, x in inputs.items() if name != MASK_KEY})
            )
            if self.lstm is not None:
                value_core = tf.concat([value_core, _fold(outputs)], axis=1)
        parameters = self.policy_head(core)
        if MASK_KEY in inputs:
            parameters = self.distribution.mask(parameters, _fold(inputs[MASK_KEY]))
        return parameters, self.value_head(value_core)[:, 0], last_memory


def build_network(env_spaces: EnvSpaces, config: Config) -> ActorCritic:
    """Builds the network for the model's spaces, with initial weights fixed by `config.seed`."""
    # Keras seeds its initialisers from `random`, whose state belongs to the caller.
    callers_state = random.getstate()
    random.seed(derive_seeds(config.seed, Stream.WEIGHTS, 1)[0])
    try:
        return ActorCritic(env_spaces, config)
    except Exception as error:
        if config.torso in BUILT_IN_TORSOS or isinstance(error, ConfigError):
            raise
        cause = " ".join(str(error).replace("\x1b[1m", "").replace("\x1b[0m", "").split())
        raise ConfigError(
            f"--torso={config.torso} failed: {type(error).__name__}: {cause}"
        ) from error
    finally:
        random.setstate(callers_state)


def _keep(first: tf.Tensor) -> tf.Tensor:
    return 1 - tf.cast(first, tf.float32)[..., None]


def _fold(sequence: tf.Tensor) -> tf.Tensor:
    return tf.reshape(sequence, [-1, sequence.shape[-1]])
