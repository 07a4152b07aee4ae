"""Keeps a policy from following its advantages while no reward tells its actions apart.

If every step has had the same reward, the advantages are only the errors of the values. A policy
that followed them would soon settle on some arbitrary behaviour, and never find a reward.
"""

from __future__ import annotations

from keras_a3c.algorithms.steps import Steps
from keras_a3c.model.backend import tf

# The count of eventful batches is multiplied by `_FADING` at each batch. From `_ENOUGH` on, the
# values are trusted. Trusting them a little before that does harm, as their errors are consistent.
_FADING, _ENOUGH = 0.99, 6.0


class Evidence:
    """Counts the recent batches in which something happened.

    That is a termination, a positive reward, or rewards that differ. Checkpoints leave the count
    out, because a few batches restore it.
    """

    def __init__(self) -> None:
        self._eventful_batches = tf.Variable(0.0)

    def weight_of(self, steps: Steps) -> tf.Tensor:
        """Takes note of a batch, and returns the factor for its advantages: 0 or 1."""
        lowest = tf.reduce_min(tf.where(steps.playing, steps.rewards, float("inf")))
        highest = tf.reduce_max(tf.where(steps.playing, steps.rewards, -float("inf")))
        is_eventful = (highest > tf.minimum(lowest, 0.0)) | tf.reduce_any(steps.terminated)
        count = _FADING * self._eventful_batches + tf.cast(is_eventful, tf.float32)
        self._eventful_batches.assign(count)
        return tf.cast(is_eventful | (count >= _ENOUGH), tf.float32)
