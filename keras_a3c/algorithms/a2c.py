"""Advantage actor-critic: one gradient step on a trajectory from every runner."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from keras_a3c.algorithms.interface import Algorithm, SearchSpace
from keras_a3c.algorithms.losses import (
    Metrics,
    actor_critic_loss,
    normalized_advantages,
    policy_gradient_losses,
)
from keras_a3c.algorithms.optimizer import gradient_of
from keras_a3c.algorithms.returns import gae
from keras_a3c.algorithms.trajectory import Trajectory, learning_rewards, step_weights, unroll
from keras_a3c.model.backend import tf
from keras_a3c.settings.config import Config
from keras_a3c.settings.defaults import Defaults, EnvKind

if TYPE_CHECKING:
    from keras_a3c.model.network import ActorCritic, Unrolled


class A2C(Algorithm):
    flags = (
        *Algorithm.flags,
        "gae_lambda",
        "normalize_advantages",
        "value_loss_coef",
        "entropy_coef",
    )
    search_space: ClassVar[SearchSpace] = {
        **Algorithm.search_space,
        "gae_lambda": {"choices": [0.8, 0.9, 0.95, 1.0]},
        "entropy_coef": {"choices": [0.0, 0.001, 0.003, 0.01, 0.03]},
        "num_local_steps": {"choices": [8, 16, 32, 64]},
    }

    @classmethod
    def defaults(cls, kind: EnvKind) -> Defaults:
        # With one step on each batch and no clip on it, standardised advantages mostly magnify
        # noise, and the policy can collapse.
        defaults = {"num_local_steps": 8, "normalize_advantages": False}
        # Short traces lean on a critic that is still wrong, which can pin the agent in a corner.
        atari = {"learning_rate": 7e-4, "num_local_steps": 20, "gae_lambda": 0.97}
        return {**defaults, **(atari if kind.atari else {})}

    def update(self, batch: Trajectory, remaining: tf.Tensor) -> Metrics:
        gradient, metrics = self.gradient(self.network, self.config, batch)
        return metrics | self.optimizer.apply(gradient, remaining)

    @classmethod
    def gradient(
        cls, network: ActorCritic, config: Config, trajectory: Trajectory
    ) -> tuple[tf.Tensor, Metrics]:
        rewards, weights = learning_rewards(network, trajectory), step_weights(trajectory)
        with tf.GradientTape() as tape:
            now = unroll(network, trajectory)
            with tape.stop_recording():
                advantages, targets = cls.advantages(rewards, trajectory, now, config.gae_lambda)
                if config.normalize_advantages:
                    advantages = normalized_advantages(advantages, weights)
            metrics = actor_critic_loss(
                policy_gradient_losses(now.log_probs, advantages),
                now,
                targets,
                trajectory.log_probs,
                config.value_loss_coef,
                config.entropy_coef,
                weights,
            )
        return gradient_of(network.named_trainable_weights(), tape, metrics["loss"]), metrics

    @staticmethod
    def advantages(
        rewards: tf.Tensor, trajectory: Trajectory, now: Unrolled, lambda_: float
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the advantages, and the targets for the values."""
        return gae(rewards, trajectory.discounts, now.values, trajectory.bootstrap_value, lambda_)
