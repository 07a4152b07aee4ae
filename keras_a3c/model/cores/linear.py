"""A diagonal complex linear recurrence, after the LRU (Orvieto et al. 2023) and S5.

Each unit has a complex state h, and computes h' = λ h + u. The input u depends on the features x,
but the eigenvalue λ does not. There are two kinds of unit:

- A *filter* is an LRU unit: u = sqrt(1 - |λ|²) W x, and λ rotates the state as it decays. Together,
  the filters encode how long ago something happened, and how often.
- An *average* has a real λ, and u = g (v + i), for a gate g, a value v and the imaginary unit i.
  The real part of h is then a weighted sum of the values, and the imaginary part is the sum of the
  weights, which counts how often the gate has opened. Their ratio is a weighted mean of the values.
  Both parts decay at the same rate, so the mean holds a cue until the gate opens again.
"""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_a3c.model.cores.interface import Core, scan
from keras_a3c.model.torsos import dense

# The ranges of the initial time constants, in steps. A counter is a filter whose angle starts at 0.
_FILTER_TIME_CONSTANTS = (8, 256)
_COUNTER_TIME_CONSTANTS = (64, 4096)
_AVERAGE_TIME_CONSTANTS = (32, 2048)
# Gates start nearly closed and have a steep slope, so that learning can soon make one step outweigh
# hundreds of others.
_GATE_SLOPE, _GATE_OFFSET = 4.0, -4.0
_AVERAGES_GAIN = 4.0  # a mean over many steps varies little, compared with the normalised filters
_EPSILON = 1e-6


class LinearRecurrence(Core):
    """A core of linear recurrent units, half filters and half averages, read by two dense layers.

    Its state is the real parts followed by the imaginary parts. In each, the filters come first.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        self._num_averages = units // 2
        self._num_filters = units - self._num_averages
        self.project = dense(2 * units, gain=1.0)
        self.readout = [dense(units, "relu"), dense(units, "relu")]
        # The query multiplies the readout, so that the current input can select from the memory.
        self.query = dense(units, gain=1.0)

    @property
    def state_size(self) -> int:
        return 2 * self.units

    def build(self, features_shape: tuple[int, ...]) -> None:
        self.project.build((None, features_shape[-1]))
        self.query.build((None, features_shape[-1]))
        self.readout[0].build((None, 2 * self.units + features_shape[-1]))
        self.readout[1].build((None, self.units))
        counters = self._num_filters // 8
        rotating = self._num_filters - counters
        tau = np.concatenate(  # each unit's time constant, so that |λ| = exp(-1 / tau)
            [
                np.geomspace(*_COUNTER_TIME_CONSTANTS, counters),
                np.random.permutation(np.geomspace(*_FILTER_TIME_CONSTANTS, rotating)),
                np.geomspace(*_AVERAGE_TIME_CONSTANTS, self._num_averages),
            ]
        )
        angles = np.concatenate([np.zeros(counters), np.linspace(0, math.pi, rotating)])
        self.log_rate = self.add_weight(tau.shape, keras.initializers.Constant(-np.log(tau)))
        self.angle = self.add_weight(angles.shape, keras.initializers.Constant(angles))

    def step(self, features: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        state = _transition(self._inputs(features), state, *self._eigenvalues())
        return self._outputs(features, state), state

    def unroll(
        self, features: tf.Tensor, first: tf.Tensor, state: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        steps, rows = features.shape[0], tf.reshape(features, [-1, features.shape[-1]])
        inputs = tf.reshape(self._inputs(rows), [steps, -1, self.state_size])
        states = scan(_transition, inputs, first, state, self._eigenvalues())
        outputs = self._outputs(rows, tf.reshape(states, [-1, self.state_size]))
        return tf.reshape(outputs, [steps, -1, self.units]), states[-1]

    def _eigenvalues(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the real and imaginary parts of λ, each `[units]`.

        |λ| = exp(-exp(log_rate)) cannot exceed 1 for any weights, which keeps the state finite.
        """
        moduli = tf.exp(-tf.exp(self.log_rate))
        filters, averages = tf.split(moduli, [self._num_filters, self._num_averages])
        # Concatenating comes last. Otherwise XLA recomputes the sines and cosines for every row.
        return (
            tf.concat([filters * tf.cos(self.angle), averages], axis=0),
            tf.concat([filters * tf.sin(self.angle), 0 * averages], axis=0),
        )

    def _inputs(self, features: tf.Tensor) -> tf.Tensor:
        """Returns u, `[N, state_size]`, laid out like the state."""
        sizes = [self._num_filters, self._num_filters, self._num_averages, self._num_averages]
        real, imaginary, values, gates = tf.split(self.project(features), sizes, axis=1)
        gain = tf.sqrt(1 + _EPSILON - tf.exp(-2 * tf.exp(self.log_rate[: self._num_filters])))
        # The sigmoid is written out, because onnxruntime's is too imprecise for outputs near 0,
        # and an average depends on the ratios between such small gates.
        gates = 1 / (1 + tf.exp(tf.minimum(-_GATE_SLOPE * gates - _GATE_OFFSET, 40.0)))
        return tf.concat([gain * real, gates * values, gain * imaginary, gates], axis=1)

    def _outputs(self, features: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        """Reads the outputs `[N, units]` from the state and the current features."""
        sizes = [self._num_filters, self._num_averages] * 2
        real, weighted_sums, imaginary, gate_sums = tf.split(state, sizes, axis=1)
        filtered = _rms_normalize(tf.concat([real, imaginary], axis=1))
        means = _AVERAGES_GAIN * weighted_sums / (gate_sums + _EPSILON)
        log_counts = tf.math.log(1 + gate_sums)
        hidden = self.readout[0](tf.concat([filtered, means, log_counts, features], axis=1))
        return self.readout[1](_rms_normalize(hidden * (1 + self.query(features))))


def _rms_normalize(rows: tf.Tensor) -> tf.Tensor:
    return rows * tf.math.rsqrt(tf.reduce_mean(tf.square(rows), 1, keepdims=True) + _EPSILON)


def _transition(inputs: tf.Tensor, state: tf.Tensor, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Returns λ h + u for λ = a + ib. It uses real arithmetic, which every export format has."""
    real, imaginary = tf.split(state, 2, axis=1)
    return tf.concat([a * real - b * imaginary, a * imaginary + b * real], axis=1) + inputs
