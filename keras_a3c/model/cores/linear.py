"""A diagonal complex linear recurrence, after the LRU (Orvieto et al. 2023) and S5.

Each unit is h' = λ h + u, where only u depends on the features. There are two kinds:

- A filter has u = sqrt(1 - |λ|²) W x, and λ turns as it decays. Together, filters tell how long
  ago something happened, and how often.
- An average has a real λ, and u = g (v + i) for a gate g and a value v. The ratio of its two parts
  is then a weighted mean of the values. It does not fade, so it holds a cue until a gate opens.
  Its imaginary part counts how often the gate has opened.
"""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_a3c.model.cores.interface import Core, keep_mask
from keras_a3c.model.torsos import dense

# The ranges of the first time constants, in steps. Counters are filters that do not turn.
_FILTERS, _COUNTERS, _AVERAGES = (8, 256), (64, 4096), (32, 2048)
# Gates begin nearly shut, and steep, so that one step can soon outweigh hundreds.
_GATE_SLOPE, _GATE_OFFSET = 4.0, -4.0
_AVERAGES_GAIN = 4.0  # a mean of many steps varies little, beside the normalised filters
_EPSILON = 1e-6


class LinearRecurrence(Core):
    """Its state is the real parts, then the imaginary ones. In each, half are filters."""

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        self._averages = units // 2
        self._filters = units - self._averages
        self.project = dense(2 * units, gain=1.0)
        self.read = [dense(units, "relu"), dense(units, "relu")]
        # It scales what was read, so that a question asked now can pick from the memory.
        self.pick = dense(units, gain=1.0)

    @property
    def state_size(self) -> int:
        return 2 * self.units

    def build(self, features_shape: tuple[int, ...]) -> None:
        self.project.build((None, features_shape[-1]))
        self.pick.build((None, features_shape[-1]))
        self.read[0].build((None, 2 * self.units + features_shape[-1]))
        self.read[1].build((None, self.units))
        counters = self._filters // 8
        turning = self._filters - counters
        steps = np.concatenate(
            [
                np.geomspace(*_COUNTERS, counters),
                np.random.permutation(np.geomspace(*_FILTERS, turning)),
                np.geomspace(*_AVERAGES, self._averages),
            ]
        )
        angles = np.concatenate([np.zeros(counters), np.linspace(0, math.pi, turning)])
        self.log_rate = self.add_weight(steps.shape, keras.initializers.Constant(-np.log(steps)))
        self.angle = self.add_weight(angles.shape, keras.initializers.Constant(angles))

    def step(self, features: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        real, imaginary = tf.split(state, 2, axis=1)
        (a, b), (u, v) = self._eigenvalues(), self._inputs(features)
        real, imaginary = a * real - b * imaginary + u, a * imaginary + b * real + v
        return self._outputs(features, real, imaginary), tf.concat([real, imaginary], axis=1)

    def unroll(
        self, features: tf.Tensor, first: tf.Tensor, state: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        shape = [features.shape[0], -1, self.units]
        features = tf.reshape(features, [-1, features.shape[-1]])
        inputs = tf.complex(*self._inputs(features))
        states = linear_scan(
            tf.complex(*self._eigenvalues()),
            tf.reshape(inputs, shape),
            keep_mask(first),
            tf.complex(*tf.split(state, 2, axis=1)),
        )
        real, imaginary = tf.math.real(states), tf.math.imag(states)
        outputs = self._outputs(features, *(tf.reshape(x, shape[1:]) for x in (real, imaginary)))
        return tf.reshape(outputs, shape), tf.concat([real[-1], imaginary[-1]], axis=1)

    def _eigenvalues(self) -> tuple[tf.Tensor, tf.Tensor]:
        """|λ| is under 1 for any weights, which is what keeps the state finite."""
        turning, still = tf.split(tf.exp(-tf.exp(self.log_rate)), [self._filters, self._averages])
        # Joined last, or XLA works out the sines and cosines again for every row of the batch.
        return (
            tf.concat([turning * tf.cos(self.angle), still], axis=0),
            tf.concat([turning * tf.sin(self.angle), 0 * still], axis=0),
        )

    def _inputs(self, features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        sizes = [self._filters, self._filters, self._averages, self._averages]
        real, imaginary, values, gates = tf.split(self.project(features), sizes, axis=1)
        gain = tf.sqrt(1 + _EPSILON - tf.exp(-2 * tf.exp(self.log_rate[: self._filters])))
        # A sigmoid. That of onnxruntime is too coarse near 0 for the ratio of two gates.
        gates = 1 / (1 + tf.exp(tf.minimum(-_GATE_SLOPE * gates - _GATE_OFFSET, 40.0)))
        return tf.concat([gain * real, gates * values], 1), tf.concat([gain * imaginary, gates], 1)

    def _outputs(self, features: tf.Tensor, real: tf.Tensor, imaginary: tf.Tensor) -> tf.Tensor:
        (real, totals), (imaginary, weights) = (
            tf.split(x, [self._filters, self._averages], axis=1) for x in (real, imaginary)
        )
        filtered = _normalized(tf.concat([real, imaginary], axis=1))
        averaged, counts = _AVERAGES_GAIN * totals / (weights + _EPSILON), tf.math.log(1 + weights)
        read = self.read[0](tf.concat([filtered, averaged, counts, features], axis=1))
        return self.read[1](_normalized(read * (1 + self.pick(features))))


def _normalized(rows: tf.Tensor) -> tf.Tensor:
    return rows * tf.math.rsqrt(tf.reduce_mean(tf.square(rows), 1, keepdims=True) + _EPSILON)


def linear_scan(
    factor: tf.Tensor, inputs: tf.Tensor, keep: tf.Tensor, initial: tf.Tensor
) -> tf.Tensor:
    """Returns every h_t = keep_t factor h_{t-1} + inputs_t, complex `[T, B, U]`."""
    keep = tf.complex(keep, 0.0)

    @tf.custom_gradient
    def scanned(factor: tf.Tensor, inputs: tf.Tensor, initial: tf.Tensor) -> Any:
        start = inputs[:1] + keep[:1] * factor * initial
        states = _by_halving(factor, tf.concat([start, inputs[1:]], axis=0), keep)

        def gradient(d_states: tf.Tensor) -> Any:
            """The same recurrence, backwards in time and with the conjugate factor."""
            back = tf.math.conj(factor)
            d_inputs = _by_halving(back, d_states[::-1], tf.roll(keep, -1, 0)[::-1])[::-1]
            before, d_kept = tf.concat([initial[None], states[:-1]], axis=0), d_inputs * keep
            return tf.reduce_sum(d_kept * tf.math.conj(before), [0, 1]), d_inputs, back * d_kept[0]

        return states, gradient

    return scanned(factor, inputs, initial)


def _by_halving(factor: tf.Tensor, inputs: tf.Tensor, keep: tf.Tensor) -> tf.Tensor:
    """Scans pairs of steps as a sequence of half the length, and then fills in the others."""
    if (steps := inputs.shape[0]) == 1:
        return inputs
    even, odd, keep_even, keep_odd = inputs[::2], inputs[1::2], keep[::2], keep[1::2]
    pairs, rest = steps // 2, (steps - 1) // 2
    joined = odd + keep_odd * (factor * even[:pairs])
    odd = _by_halving(factor * factor, joined, keep_odd * keep_even[:pairs])
    even = tf.concat([even[:1], even[1:] + keep_even[1:] * (factor * odd[:rest])], axis=0)
    woven = tf.reshape(tf.stack([even[:pairs], odd], axis=1), [2 * pairs, *inputs.shape[1:]])
    return tf.concat([woven, even[pairs:]], axis=0) if steps % 2 else woven
