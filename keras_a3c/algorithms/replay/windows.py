"""Runs networks over a minibatch's windows, inside a traced update."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_a3c.algorithms.replay.batches import WindowLayout
from keras_a3c.algorithms.steps import Steps
from keras_a3c.model.backend import tf

if TYPE_CHECKING:
    from keras_a3c.model.network import ActorCritic


class Windows:
    """A minibatch's encoded inputs. Its methods pick `[N, ...]` of the steps after the history."""

    def __init__(self, network: ActorCritic, layout: WindowLayout, steps: Steps) -> None:
        self._layout, self._has_core = layout, network.core is not None
        self._bootstrap_index, self._distribution = steps.bootstrap_index, network.distribution
        blank_state = tf.zeros((steps.first.shape[1], network.state_size))
        inputs = network.encode(
            steps.observations, steps.clears_history, blank_state, steps.samples
        )
        self._inputs = tf.nest.map_structure(lambda x: x[layout.history :], (inputs, steps.first))

    def learned(self, x: tf.Tensor) -> tf.Tensor:
        return fold(x[self._layout.burn_in : self._layout.burn_in + self._layout.learned])

    def bootstrap(self, x: tf.Tensor) -> tf.Tensor:
        """Picks the step that each learned step's target bootstraps from."""
        windows = x.shape[1]
        rows = fold(self._bootstrap_index * windows + np.arange(windows, dtype=np.int32))
        return tf.stop_gradient(tf.gather(fold(x), rows))

    def actions(self, steps: Steps) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the learned steps' actions: the continuous side, and the choices one-hot."""
        samples, is_discrete = steps.samples[self._layout.history :], self._distribution.is_discrete
        stored = self._distribution.encode_sample(self.learned(samples))
        boxes, chosen = (np.flatnonzero(x) for x in (~is_discrete, is_discrete))
        return tf.gather(stored, boxes, axis=1), tf.gather(stored, chosen, axis=1)

    def run(self, model: Callable[..., Any], pick: Any, *state: tf.Tensor) -> Any:
        """Returns a model's outputs at the picked steps. Only with a core are all computed."""
        if self._has_core:
            return tf.nest.map_structure(pick, model(*self._inputs, *state))
        picked = tf.nest.map_structure(lambda x: pick(x)[None], self._inputs)
        return tf.nest.map_structure(fold, model(*picked, *state))


def fold(x: tf.Tensor) -> tf.Tensor:
    """Folds time into the batch: `[T, B, ...]` becomes `[T * B, ...]`."""
    return tf.reshape(x, [x.shape[0] * x.shape[1], *x.shape[2:]])
