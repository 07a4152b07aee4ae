"""Twin action-value networks, for an algorithm that learns from replay. Runners never see them."""

import keras
import tensorflow as tf

from keras_a3c.model.architecture import Architecture
from keras_a3c.model.encoder import Tensors
from keras_a3c.model.network import ActorCritic, StoredModel, building, make_core
from keras_a3c.model.torsos import dense, make_torso
from keras_a3c.seeds import Stream, derive_seeds
from keras_a3c.settings.resolved import ResolvedConfig

_WITHOUT_HIDDEN_UNITS = (128, 128)  # as behind the user's torso


class TwinCritics(StoredModel):
    """Two stacks of dense layers on the action and on features, which the two share.

    The features are the network's inputs, through convolutions or the user's torso of the critics'
    own. Where the network has a core, so do they.
    """

    def __init__(self, network: ActorCritic, architecture: Architecture) -> None:
        super().__init__(name="critics")
        shapes, units = dict(network.input_shapes), architecture.lstm_units
        without_dense = architecture._replace(hidden_units=())
        self.torso = make_torso(shapes, network.spaces, without_dense, "torso")
        self.embedding = dense(units, "relu", name="embedding") if units else None
        self.core = make_core(architecture.core, units) if units else None
        sizes = architecture.hidden_units or _WITHOUT_HIDDEN_UNITS
        self.stacks = [
            [dense(size, name=f"q{twin}_{layer}") for layer, size in enumerate(sizes)]
            for twin in (1, 2)
        ]
        self.heads = [dense(1, gain=0.1, name=f"q{twin}_head") for twin in (1, 2)]
        blank = {name: tf.zeros((1, 1, *shape)) for name, shape in shapes.items()}
        features = self.features(blank, tf.ones((1, 1), tf.bool))
        self.values(features, tf.zeros((1, 1, network.distribution.size)))
        self.built = True

    def features(self, inputs: Tensors, first: tf.Tensor) -> tf.Tensor:
        """Returns `[T, B, F]`. The core starts from zeros."""
        features = self.torso(inputs)
        if self.core is None or self.embedding is None:
            return features
        state = tf.zeros((first.shape[1], self.core.state_size))
        return tf.concat([features, self.core(self.embedding(features), first, state)[0]], axis=2)

    def values(self, features: tf.Tensor, actions: tf.Tensor) -> list[tf.Tensor]:
        """Takes actions `[T, B, A]` in [-1, 1]. Returns each critic's values `[T, B]`."""
        joined = tf.concat([features, actions], axis=2)
        joined = tf.reshape(joined, [-1, joined.shape[2]])
        return [
            tf.reshape(head(_hidden(stack, joined)), features.shape[:2])
            for stack, head in zip(self.stacks, self.heads, strict=True)
        ]


def _hidden(stack: list[keras.Layer], x: tf.Tensor) -> tf.Tensor:
    """Normalising each layer bounds the values of actions that replay has not seen."""
    for layer in stack:
        x = layer(x)
        x = tf.nn.relu(x * tf.math.rsqrt(tf.reduce_mean(x * x, axis=1, keepdims=True) + 1e-5))
    return x


def build_critics(network: ActorCritic, config: ResolvedConfig) -> TwinCritics:
    architecture = Architecture.of(config)
    with building(architecture, derive_seeds(config.seed, Stream.CRITICS, 1)[0]):
        return TwinCritics(network, architecture)
