"""Twin action-value networks, for an algorithm that learns from replay. Runners never see them."""

import keras
import numpy as np
import tensorflow as tf

from keras_a3c.envs.spaces import MASK_KEY
from keras_a3c.model.action_values import ActionValues, Choices
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.encoder import Tensors
from keras_a3c.model.network import ActorCritic, StoredModel, make_core, seeded_build
from keras_a3c.model.torsos import dense, make_torso
from keras_a3c.seeds import Stream, derive_seeds
from keras_a3c.settings.resolved import ResolvedConfig

_DEFAULT_UNITS = (128, 128)  # if the network has no `hidden_units`, as with a user's torso


class TwinCritics(StoredModel):
    """Two Q-functions: two stacks of dense layers that read shared features.

    The continuous side of an action is an input to the stacks. The discrete side is in their
    outputs, as `ActionValues` describes.

    The features come from the network's encoded inputs, through the critics' own convolutions or
    their own copy of the user's torso. If the network has a recurrent core, the critics have one.
    """

    def __init__(self, network: ActorCritic, architecture: Architecture) -> None:
        super().__init__(name="critics")
        shapes, units = dict(network.input_shapes), architecture.lstm_units
        without_dense = architecture._replace(hidden_units=())
        self.torso = make_torso(shapes, network.spaces, without_dense, "torso")
        self.embedding = dense(units, "relu", name="embedding") if units else None
        self.core = make_core(architecture.core, units) if units else None
        sizes = architecture.hidden_units or _DEFAULT_UNITS
        self.stacks = [
            [dense(size, name=f"q{twin}_{layer}") for layer, size in enumerate(sizes)]
            for twin in (1, 2)
        ]
        self.choices = Choices(network.distribution.discrete_shapes)
        outputs = ActionValues.output_size(self.choices)
        self.heads = [dense(outputs, gain=0.1, name=f"q{twin}_head") for twin in (1, 2)]
        blank = {name: tf.zeros((1, 1, *shape)) for name, shape in shapes.items()}
        features = self.features(blank, tf.ones((1, 1), tf.bool))
        self.values(features[0], tf.zeros((1, np.count_nonzero(~network.distribution.is_discrete))))
        self.built = True

    def features(self, inputs: Tensors, first: tf.Tensor) -> tf.Tensor:
        """Returns the shared features `[T, B, F]`. The core's state starts from zeros."""
        features = self.torso({name: x for name, x in inputs.items() if name != MASK_KEY})
        if self.core is None or self.embedding is None:
            return features
        state = tf.zeros((first.shape[1], self.core.state_size))
        return tf.concat([features, self.core(self.embedding(features), first, state)[0]], axis=2)

    def values(self, features: tf.Tensor, boxes: tf.Tensor) -> list[ActionValues]:
        """Runs each critic on features `[N, F]` and continuous actions `[N, A]` in [-1, 1]."""
        joined = tf.concat([features, boxes], axis=1)
        return [
            ActionValues(self.choices, head(_hidden(stack, joined)))
            for stack, head in zip(self.stacks, self.heads, strict=True)
        ]


def _hidden(stack: list[keras.Layer], x: tf.Tensor) -> tf.Tensor:
    """Applies dense layers with RMS normalisation, which bounds the values of unseen actions."""
    for layer in stack:
        x = layer(x)
        x = tf.nn.relu(x * tf.math.rsqrt(tf.reduce_mean(x * x, axis=1, keepdims=True) + 1e-5))
    return x


def build_critics(network: ActorCritic, config: ResolvedConfig) -> TwinCritics:
    """Builds the critics, with initial weights fixed by the run's seed."""
    architecture = Architecture.of(config)
    with seeded_build(architecture, derive_seeds(config.seed, Stream.CRITICS, 1)[0]):
        return TwinCritics(network, architecture)
