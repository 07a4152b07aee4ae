"""Twin action-value networks, for an algorithm that learns from replay. Runners never see them."""

import itertools
import math

import keras
import numpy as np
import tensorflow as tf
from gymnasium.spaces import Box

from keras_a3c.envs.spaces.leaves import MASK_KEY
from keras_a3c.model.action_values import ActionValues, Choices
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.encoder import Tensors
from keras_a3c.model.network import ActorCritic, StoredModel, make_core, seeded_build
from keras_a3c.model.sets import RowLayer, SetLayers, on_each_row, with_row_outputs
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
        self.sets = SetLayers(shapes, network.spaces, architecture.row_units, name="sets")
        summarized = dict(self.sets.output_shapes)
        self.torso = make_torso(summarized, network.spaces, without_dense, "torso")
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
        distribution = network.distribution
        first, rows, self._width = (
            distribution.row_blocks[0] if distribution.row_blocks else (0, 0, 0)
        )
        self._rows_shape = (rows, architecture.row_units)
        if rows:
            # Where the rows' columns begin: among the choices, or among the Box's numbers.
            self._rows_choose = bool(distribution.is_logit[first])
            picking = network.spaces.picking.action
            earlier = itertools.takewhile(lambda leaf: leaf is not picking, network.spaces.actions)
            boxes_before = sum(leaf.size for leaf in earlier if isinstance(leaf.space, Box))
            self._first_row = (
                int(distribution.is_logit[:first].sum()) if self._rows_choose else boxes_before
            )
            self.row_layers = [RowLayer(architecture.row_units, name=f"q{n}_rows") for n in (1, 2)]
            for_a_row = self._width * (1 + self.choices.factors) if self._rows_choose else 1
            self.heads += [dense(for_a_row, gain=0.1, name=f"q{n}_row_head") for n in (1, 2)]
        blank = {name: tf.zeros((1, 1, *shape)) for name, shape in shapes.items()}
        features = self.features(blank, tf.ones((1, 1), tf.bool))
        self.values(features[0], tf.zeros((1, np.count_nonzero(~network.distribution.is_discrete))))
        self.built = True

    def features(self, inputs: Tensors, first: tf.Tensor) -> tf.Tensor:
        """Returns the shared features `[T, B, F]`. The core's state starts from zeros.

        Under `--pick_from`, they end with the features of each row of the set.
        """
        summarized, rows = self.sets.apply({k: x for k, x in inputs.items() if k != MASK_KEY})
        parts = [self.torso(summarized)]
        if self.core is not None and self.embedding is not None:
            state = tf.zeros((first.shape[1], self.core.state_size))
            parts.append(self.core(self.embedding(parts[0]), first, state)[0])
        if rows is not None:
            parts.append(tf.reshape(rows, [*first.shape, -1]))
        return tf.concat(parts, axis=2)

    def values(self, features: tf.Tensor, boxes: tf.Tensor) -> list[ActionValues]:
        """Runs each critic on features `[N, F]` and continuous actions `[N, A]` in [-1, 1]."""
        rows = None
        if size := math.prod(self._rows_shape):
            features, rows = tf.split(features, [features.shape[1] - size, size], axis=1)
        joined, values = tf.concat([features, boxes], axis=1), []
        for twin, stack in enumerate(self.stacks):
            outputs = self.heads[twin](hidden := _hidden(stack, joined))
            if rows is not None:
                outputs = self._with_rows(twin, outputs, hidden, rows, boxes)
            values.append(ActionValues(self.choices, outputs))
        return values

    def _with_rows(
        self, twin: int, outputs: tf.Tensor, hidden: tf.Tensor, rows: tf.Tensor, boxes: tf.Tensor
    ) -> tf.Tensor:
        """Gives the choices of each row their own advantages, and their own factors if any.

        A row with a part of a Box sees that part, and adds a term of its own to the base.
        """
        count, width, first = self._rows_shape[0], self._width, self._first_row
        rows = tf.reshape(rows, [-1, *self._rows_shape])
        if not self._rows_choose:
            parts = tf.reshape(boxes[:, first : first + count * width], [-1, count, width])
            rows = tf.concat([rows, parts], axis=2)
        of_rows = on_each_row(self.heads[2 + twin], self.row_layers[twin].apply(rows, hidden))
        if not self._rows_choose:
            return tf.concat([outputs[:, :1] + tf.reduce_sum(of_rows, 1), outputs[:, 1:]], axis=1)
        outputs = with_row_outputs(outputs, 1 + first, count, of_rows[..., :width])
        if not (factors := self.choices.factors):
            return outputs
        start = 1 + self.choices.size + factors * first
        return with_row_outputs(outputs, start, count, of_rows[..., width:])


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
