"""Advantage actor-critic: one gradient step on a trajectory from every runner."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from keras_a3c.algorithms.interface import Algorithm, SearchSpace
from keras_a3c.algorithms.on_policy import learning_rewards, step_weights, unroll
from keras_a3c.algorithms.on_policy.policy_gradient import (
    CONTINUOUS_DEFAULTS,
    PolicyGradientSettings,
    actor_critic_loss,
    normalized_advantages,
    policy_gradient_losses,
)
from keras_a3c.algorithms.optimizer import Metrics, gradient_of
from keras_a3c.algorithms.returns import gae
from keras_a3c.algorithms.steps import Steps
from keras_a3c.model.backend import tf
from keras_a3c.settings.defaults import Defaults, EnvKind

if TYPE_CHECKING:
    from keras_a3c.model.network import ActorCritic, Unrolled

# With shorter returns the agent relies on a value estimate that is still wrong, and can get stuck.
_ATARI = {"learning_rate": 7e-4, "num_local_steps": 20, "gae_lambda": 0.97}


class A2C(Algorithm):
    """The policy gradient with GAE. A3C and IMPALA are variations on it."""

    Settings = PolicyGradientSettings
    input_settings = ("gae_lambda", "entropy_coef", "value_loss_coef")
    search_space: ClassVar[SearchSpace] = {
        **Algorithm.search_space,
        "gae_lambda": {"choices": [0.8, 0.9, 0.95, 1.0]},
        "entropy_coef": {"choices": [0.0, 0.001, 0.003, 0.01, 0.03]},
        "num_local_steps": {"choices": [8, 16, 32, 64]},
    }

    @classmethod
    def defaults(cls, kind: EnvKind) -> Defaults:
        return {
            **(CONTINUOUS_DEFAULTS if kind.continuous else {}),
            **(_ATARI if kind.atari else {}),
        }

    def update(self, batch: Steps, remaining: tf.Tensor) -> Metrics:
        gradients, metrics = self.gradient(self.network, self.inputs, batch)
        return metrics | self.optimizer.apply(gradients, remaining)

    @classmethod
    def gradient(
        cls, network: ActorCritic, settings: PolicyGradientSettings, steps: Steps
    ) -> tuple[list[tf.Tensor], Metrics]:
        """Returns the loss's gradient for each weight, and the loss's terms."""
        rewards, weights = learning_rewards(network, steps), step_weights(steps)
        with tf.GradientTape() as tape:
            outputs = unroll(network, steps)
            with tape.stop_recording():
                advantages, targets = cls.advantages(rewards, steps, outputs, settings.gae_lambda)
                if settings.normalize_advantages:
                    advantages = normalized_advantages(advantages, weights)
            metrics = actor_critic_loss(
                policy_gradient_losses(outputs.log_probs, advantages),
                outputs,
                targets,
                steps.log_probs,
                settings.value_loss_coef,
                settings.entropy_coef,
                weights,
            )
        return gradient_of(network.named_trainable_weights(), tape, metrics["loss"]), metrics

    @staticmethod
    def advantages(
        rewards: tf.Tensor, steps: Steps, outputs: Unrolled, lambda_: float
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the advantages, and the targets for the values."""
        return gae(rewards, steps.discounts, outputs.values, steps.bootstrap_value[0], lambda_)
