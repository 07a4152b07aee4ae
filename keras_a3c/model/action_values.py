"""The values of all the discrete actions in a state, in a form that needs no list of them.

The discrete side of an action has one or more *parts*, such as the elements of a MultiDiscrete, and
each part picks one of its *choices*. Ten parts of ten choices make 10^10 actions, so a critic
cannot have an output for each action. It has outputs for each choice instead:

    Q(s, a) = base + sum over parts i of advantage[a_i]
                   + sum over pairs of parts i < j of <factor[a_i], factor[a_j]>

The last term lets parts depend on each other, as in a factorisation machine (Rendle 2010). Half of
its inner product is negated, so that it can also say that choices do not go together. With one
part, the formula is a dueling network (Wang et al. 2016). With none, it is a plain Q-function.

Q is linear in each part's one-hot vector. Its mean under a policy with independent parts is
therefore the same formula, with probabilities in place of the one-hot vectors.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_a3c.model.backend import tf

_FACTORS = 8  # for each choice. Advantages alone cannot say that two parts have to agree


class Choices:
    """The layout of an array `[N, size]` that has a column for each choice of each part.

    Attributes:
        size: the number of columns, which includes the distribution's padding.
        parts: the number of parts.
        factors: how many factors each choice has. It is 0 unless there are several parts.
    """

    def __init__(self, shapes: Sequence[tuple[int, ...]]) -> None:
        """Takes `ActionDistribution.discrete_shapes`."""
        self._shapes = [tuple(shape) for shape in shapes]
        self.size = sum(map(math.prod, self._shapes))
        self.parts = sum(parts for parts, _ in self._shapes)
        self.factors = _FACTORS if self.parts > 1 else 0

    def log_softmax(self, logits: tf.Tensor) -> tf.Tensor:
        """Normalises `[N, size]` within each part."""
        leaves = (tf.nn.log_softmax(leaf) for leaf in self._by_leaf(logits))
        return tf.concat([logits[:, :0], *(tf.reshape(x, [x.shape[0], -1]) for x in leaves)], 1)

    def sum_by_part(self, values: tf.Tensor) -> tf.Tensor:
        """Turns `[N, size, ...]` into `[N, parts, ...]`."""
        return tf.concat([tf.reduce_sum(leaf, axis=2) for leaf in self._by_leaf(values)], axis=1)

    def repeat_by_choice(self, values: tf.Tensor) -> tf.Tensor:
        """Turns `[N, parts, ...]` into `[N, size, ...]`."""
        widths = [width for parts, width in self._shapes for _ in range(parts)]
        return tf.gather(values, np.repeat(np.arange(self.parts), widths), axis=1)

    def _by_leaf(self, values: tf.Tensor) -> list[tf.Tensor]:
        """Splits `[N, size, ...]` into an array `[N, parts, choices, ...]` for each leaf."""
        leaves, (rows, _, *rest) = [], values.shape
        for shape in self._shapes:
            leaves.append(tf.reshape(values[:, : math.prod(shape)], [rows, *shape, *rest]))
            values = values[:, math.prod(shape) :]
        return leaves


class ActionValues(NamedTuple):
    """One critic's outputs for `N` states, each with a given continuous action."""

    choices: Choices
    outputs: tf.Tensor  # [N, output_size]: the base, then the advantages, then the factors

    @staticmethod
    def output_size(choices: Choices) -> int:
        return 1 + choices.size * (1 + choices.factors)

    def mean(self, probabilities: tf.Tensor) -> tf.Tensor:
        """Returns the mean value `[N]` under a policy. One-hot vectors give an action's value."""
        value = self.outputs[:, 0] + tf.reduce_sum(probabilities * self._advantages(), axis=1)
        if not self.choices.factors:
            return value
        means = self.choices.sum_by_part(probabilities[..., None] * self._factors())
        # The sum of products over all pairs is half of (the squared sum - the sum of squares).
        pairs = (tf.square(tf.reduce_sum(means, axis=1)) - tf.reduce_sum(tf.square(means), 1)) / 2
        return value + tf.reduce_sum(self._signs() * pairs, axis=1)

    def of_each_choice(self, probabilities: tf.Tensor) -> tf.Tensor:
        """Returns the mean value `[N, size]` of each choice, if the other parts follow a policy.

        It leaves out a term that is the same for all the choices of a part.
        """
        if not self.choices.factors:
            return self._advantages()
        factors = self._factors()
        means = self.choices.sum_by_part(probabilities[..., None] * factors)
        others = self.choices.repeat_by_choice(tf.reduce_sum(means, 1, keepdims=True) - means)
        return self._advantages() + tf.reduce_sum(self._signs() * factors * others, axis=2)

    def _advantages(self) -> tf.Tensor:
        return self.outputs[:, 1 : 1 + self.choices.size]

    def _factors(self) -> tf.Tensor:
        """Returns `[N, size, factors]`, scaled so that many parts do not magnify their product."""
        choices = self.choices
        factors = self.outputs[:, 1 + choices.size :] / math.sqrt(choices.parts)
        return tf.reshape(factors, [-1, choices.size, choices.factors])

    def _signs(self) -> np.ndarray:
        return np.resize(np.array([1, -1], np.float32), self.choices.factors)
