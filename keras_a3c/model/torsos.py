"""The torso, built-in or the user's: the layers between the encoder and the recurrent core."""

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import MASK_KEY, Path, map_structure
from keras_a3c.model import portable
from keras_a3c.model.architecture import Architecture
from keras_a3c.settings.variants import TORSOS, TorsoDesign
from keras_a3c.user_code import import_callable

Shapes = Mapping[str, tuple[int, ...]]

_RMS_EPSILON, _FIRST_BIAS = 1e-5, 0.2
_GRID_FILTERS = 16
_MIN_UNPADDED_SIDE = 5  # without padding, a smaller grid would leave too few features


def dense(
    units: int, activation: str | None = None, gain: float = math.sqrt(2), name: str | None = None
) -> keras.Layer:
    """Returns a dense layer whose kernel starts as an orthogonal matrix times `gain`."""
    initializer = keras.initializers.Orthogonal(gain)
    return keras.layers.Dense(units, activation, kernel_initializer=initializer, name=name)


def make_torso(
    shapes: Shapes, env_spaces: EnvSpaces, architecture: Architecture, name: str
) -> keras.Layer:
    """Returns a layer that maps a dict of inputs `[T, B, ...]` to features `[T, B, F]`."""
    if architecture.built_in_torso:
        grids = {leaf.name for leaf in env_spaces.inputs if leaf.is_grid}
        return FoldedTimeDistributed(BuiltInTorso(shapes, grids, architecture), name=name)
    return FoldedTimeDistributed(UserTorso(shapes, env_spaces, architecture), name=name)


class FoldedTimeDistributed(keras.layers.TimeDistributed):
    """Applies a layer to `[T, B, ...]` in one call, by folding time into the batch.

    Keras's `TimeDistributed` loops over time in Python, which makes an update several times slower.
    """

    def build(self, input_shape: Any) -> None:
        """Does nothing, because the wrapped layer builds itself on its first call.

        The inherited method would not accept nested inputs.
        """

    def call(self, inputs: Any) -> tf.Tensor:
        steps = tf.nest.flatten(inputs)[0].shape[0]
        folded = tf.nest.map_structure(lambda x: tf.reshape(x, [-1, *x.shape[2:]]), inputs)
        # Training mode stays off, because the runners, the trainer and the export must all compute
        # the same function.
        outputs = self.layer(folded, training=False)
        return tf.reshape(outputs, [steps, -1, *outputs.shape[1:]])


class BuiltInTorso(keras.layers.Layer):
    """Convolves each image and grid, joins them with the vectors, and applies dense layers."""

    def __init__(
        self, shapes: Shapes, grids: Collection[str], architecture: Architecture, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._names = tuple(shapes)
        design = TORSOS[architecture.torso]
        self.convolutions = {
            name: _grid_layers(shape)
            if name in grids
            else _conv_layers(design, architecture.conv_filters)
            for name, shape in shapes.items()
            if len(shape) == 3
        }
        self._rms_norm = design.rms_norm
        is_tanh = design.separate_value and not (design.rms_norm or self.convolutions)
        activation = "tanh" if is_tanh else "relu"
        self.hidden = [dense(units, activation) for units in architecture.hidden_units]
        if design.rms_norm and self.hidden:  # with no bias, it would hide how large the input is
            self.hidden[0].bias_initializer = keras.initializers.RandomNormal(stddev=_FIRST_BIAS)
        self.built = True

    def call(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        parts = [
            _apply_conv_layers(inputs[name], self.convolutions[name])
            if name in self.convolutions
            else inputs[name]
            for name in self._names
        ]
        features = tf.concat(parts, axis=-1)
        for layer in self.hidden:
            features = layer(features)
            if self._rms_norm:
                mean_square = tf.reduce_mean(features * features, axis=1, keepdims=True)
                features *= tf.math.rsqrt(mean_square + _RMS_EPSILON)
        return features


def _apply_conv_layers(images: tf.Tensor, layers: Sequence[keras.Layer]) -> tf.Tensor:
    return _avoiding_batch_of_one(
        lambda batch: functools.reduce(lambda x, layer: layer(x), layers, batch), images
    )


def _avoiding_batch_of_one(convolve: Callable[[Any], tf.Tensor], inputs: Any) -> tf.Tensor:
    """Returns `convolve(inputs)`, for which a batch of one is duplicated into a batch of two.

    On CPUs without AVX-512, oneDNN convolves a batch of exactly one with its reference code, which
    is ten times slower. The batch size may be unknown until the graph runs.
    """
    first = tf.nest.flatten(inputs)[0]
    if first.shape[0] not in (None, 1) or portable.is_tracing():
        return convolve(inputs)
    size = tf.shape(first)[0]
    added = tf.cast(size == 1, tf.int32)
    return convolve(tf.nest.map_structure(lambda x: tf.concat([x, x[:added]], 0), inputs))[:size]


@tf.custom_gradient
def _elu(x: tf.Tensor) -> Any:
    """Applies ELU, with a gradient that is computed from the output alone.

    Nothing else then reads the input, so TensorFlow can fuse the ELU with the convolution.
    """
    y = tf.nn.elu(x)
    return y, lambda upstream: tf.raw_ops.EluGrad(gradients=upstream, outputs=y)


def _grid_layers(shape: tuple[int, ...]) -> list[keras.Layer]:
    """Returns the one 3x3 convolution of Young and Tian 2019, "MinAtar", and flattens it."""
    convolution = keras.layers.Conv2D(
        _GRID_FILTERS,
        3,
        padding="valid" if min(shape[:2]) >= _MIN_UNPADDED_SIDE else "same",
        data_format="channels_last",
        activation="relu",
        kernel_initializer=keras.initializers.Orthogonal(math.sqrt(2)),
    )
    return [convolution, keras.layers.Flatten(data_format="channels_last")]


def _conv_layers(design: TorsoDesign, conv_filters: Sequence[int]) -> list[keras.Layer]:
    """Returns the layers that turn one image input into a flat vector."""
    layers = []
    for index, filters in enumerate(conv_filters):
        kernel, stride = design.window(index)
        layers.append(
            keras.layers.Conv2D(
                filters,
                kernel,
                stride,
                design.padding,
                data_format="channels_last",
                activation=_elu if design.activation == "elu" else design.activation,
                kernel_initializer=keras.initializers.Orthogonal(math.sqrt(2)),
            )
        )
    layers.append(keras.layers.Flatten(data_format="channels_last"))
    return [*layers, keras.layers.LayerNormalization(epsilon=1e-5)] if design.layer_norm else layers


class UserTorso(keras.layers.Layer):
    """Wraps the layer from `--torso=module:function`, and nests its inputs like the space."""

    def __init__(
        self, shapes: Shapes, env_spaces: EnvSpaces, architecture: Architecture, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._paths_and_names = tuple((leaf.path, leaf.name) for leaf in env_spaces.inputs)
        names = dict(self._paths_and_names)
        # Inputs from outside the observation bypass the user's layer, and join its output.
        self._extra_names = tuple(name for name in shapes if name not in names.values())
        space = env_spaces.observation_space
        if env_spaces.masks and isinstance(space, spaces.Dict):
            space = spaces.Dict([(key, part) for key, part in space.items() if key != MASK_KEY])
        if architecture.frame_stack > 1:
            space = _stacked(space, {path: shapes[name] for path, name in names.items()})
        self._space = space
        self._has_images = any(len(shapes[name]) == 3 for name in names.values())
        make_layer = import_callable("torso", architecture.torso)
        self.layer = make_layer(space, **architecture.torso_kwargs)
        if not isinstance(self.layer, keras.Layer):
            raise TypeError(f"it returned {type(self.layer).__name__}, not a Keras layer")
        self.built = True

    def call(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        names = dict(self._paths_and_names)
        nested = map_structure(lambda path, _: inputs[names[path]], self._space)
        if self._has_images:
            features = _avoiding_batch_of_one(self._features, nested)
        else:
            features = self._features(nested)
        extras = [tf.cast(inputs[name], features.dtype) for name in self._extra_names]
        return tf.concat([features, *extras], axis=1)

    def _features(self, observations: Any) -> tf.Tensor:
        features = self.layer(observations, training=False)
        if len(features.shape) != 2:
            raise ValueError(f"its layer returned shape {features.shape}, not [N, features]")
        return features


def _stacked(space: spaces.Space, shapes: Mapping[Path, tuple[int, ...]], path: Path = ()) -> Any:
    """Returns `space` with each leaf replaced by an unbounded Box of its frame-stacked shape."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict(
            [(key, _stacked(part, shapes, (*path, key))) for key, part in space.items()]
        )
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(_stacked(part, shapes, (*path, i)) for i, part in enumerate(space))
    return spaces.Box(-np.inf, np.inf, shapes[path])
