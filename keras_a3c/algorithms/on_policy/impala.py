"""IMPALA (Espeholt et al. 2018): A2C's loss, with V-trace to correct for policy lag."""

from __future__ import annotations

from typing import TYPE_CHECKING

from keras_a3c.algorithms.interface import Workload
from keras_a3c.algorithms.on_policy.a2c import A2C
from keras_a3c.algorithms.returns import vtrace
from keras_a3c.algorithms.steps import Steps
from keras_a3c.model.backend import tf
from keras_a3c.settings.defaults import EnvKind
from keras_a3c.settings.resolved import ResolvedConfig

if TYPE_CHECKING:
    from keras_a3c.model.network import Unrolled


class IMPALA(A2C):
    """Learns from whichever runners are ready, so a slow runner holds up no update."""

    @classmethod
    def workload(cls, config: ResolvedConfig, kind: EnvKind) -> Workload:
        return super().workload(config, kind)._replace(waits_for_every_runner=False)

    @staticmethod
    def advantages(
        rewards: tf.Tensor, steps: Steps, outputs: Unrolled, lambda_: float
    ) -> tuple[tf.Tensor, tf.Tensor]:
        log_ratios, bootstrap = outputs.log_probs - steps.log_probs, steps.bootstrap_value[0]
        return vtrace(rewards, steps.discounts, outputs.values, bootstrap, log_ratios, lambda_)
