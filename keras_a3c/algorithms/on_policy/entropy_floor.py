"""Keeps a policy's entropy above a floor, by dual ascent on the entropy bonus's weight.

This is SAC's automatic temperature (Haarnoja et al. 2018, "Soft Actor-Critic Algorithms and
Applications"). With a fixed weight, a choice that is mostly punished stops being tried before the
policy has met the rare states that need it.
"""

from __future__ import annotations

from keras_a3c.algorithms.hooks import Restraint
from keras_a3c.model.backend import tf

_RATE = 0.02  # in an update, the weight moves by this much of the error in the entropy's share
# A nearly deterministic policy hardly answers to the weight. Without a limit, the weight would wind
# up until the policy collapsed.
_MOST = 0.25


class EntropyFloor:
    """`coef` is what it adds to the bonus's weight. That is 0 while the entropy is high enough."""

    def __init__(self) -> None:
        self.coef, self._rate = tf.Variable(0.0), tf.Variable(_RATE)

    def restrain(self, restraint: Restraint) -> None:
        """A held or imitating policy cannot answer to the weight, which would run away."""
        self._rate.assign(_RATE * (not (restraint.holds_policy or restraint.steers_policy)))

    def follow(self, share: tf.Tensor, entropy: tf.Tensor, max_entropy: tf.Tensor) -> None:
        """Takes the floor, as a share of `max_entropy`, and the mean entropies of an update."""
        error = share - entropy / max_entropy
        # It is not finite if the masks left nothing to choose, or if the update failed.
        step = tf.where(tf.math.is_finite(error), self._rate * error, 0.0)
        self.coef.assign(tf.clip_by_value(self.coef + step, 0.0, _MOST))
