"""Clones a log before any runner plays, until its held-back steps fit no better."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from keras_a3c.extensions.imitation.phases import Phases

if TYPE_CHECKING:
    from keras_a3c.algorithms.learner import Learner
    from keras_a3c.extensions.imitation.cloning import Cloner, Fit

# If the held-back steps fit no better in `_PATIENCE` measurements, the learning rate is halved.
_STEPS_AT_ONCE, _CALLS_BETWEEN_MEASUREMENTS, _MAX_CALLS = 10, 15, 2250
_PATIENCE, _HALVINGS, _LEAST_GAIN = 2, 5, 1e-3


class LogCloning:
    """`best` has the best fit so far, and its weights."""

    def __init__(self, cloner: Cloner, learner: Learner, phases: Phases) -> None:
        self._cloner, self._learner, self._phases = cloner, learner, phases
        self._calls = self._without_gain = 0
        self.best: tuple[Fit, np.ndarray] | None = None

    def advance(self, *, is_out_of_time: bool) -> None:
        """Takes only a few gradient steps, so that the trainer can still answer a signal."""
        self._cloner.train(_STEPS_AT_ONCE, 0.5 ** (self._phases.done * _HALVINGS))
        self._learner.read_network()
        self._calls += 1
        if self._calls % _CALLS_BETWEEN_MEASUREMENTS and not is_out_of_time:
            return
        fit, least = self._cloner.measure(), self.best[0].loss if self.best else np.inf
        self._without_gain = self._without_gain + 1 if fit.loss > least - _LEAST_GAIN else 0
        if not self.best or fit.loss < least:
            self.best = fit, self._learner.weights
        if is_out_of_time or self._calls >= _MAX_CALLS:
            self._phases.advance(1.0)
        elif self._without_gain >= _PATIENCE:
            self._without_gain = 0
            self._phases.advance(1 / _HALVINGS + 1e-9)
