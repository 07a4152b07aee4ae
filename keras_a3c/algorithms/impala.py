"""IMPALA (Espeholt et al. 2018): A2C's loss, with V-trace correcting the runners' lag."""

from __future__ import annotations

from typing import TYPE_CHECKING

from keras_a3c.algorithms.a2c import A2C
from keras_a3c.algorithms.returns import vtrace
from keras_a3c.algorithms.trajectory import Trajectory
from keras_a3c.model.backend import tf

if TYPE_CHECKING:
    from keras_a3c.model.network import Unrolled


class IMPALA(A2C):
    waits_for_every_runner = False

    @staticmethod
    def advantages(
        rewards: tf.Tensor, trajectory: Trajectory, now: Unrolled, lambda_: float
    ) -> tuple[tf.Tensor, tf.Tensor]:
        log_ratios = now.log_probs - trajectory.log_probs
        return vtrace(
            rewards,
            trajectory.discounts,
            now.values,
            trajectory.bootstrap_value,
            log_ratios,
            lambda_,
        )
