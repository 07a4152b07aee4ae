"""Advantage actor-critic: one gradient step on a trajectory from every runner."""

import tensorflow as tf

from keras_a3c.algorithms.losses import Metrics, policy_gradient_loss, policy_weights, total_loss
from keras_a3c.algorithms.optimizer import Optimizer, gradient_of
from keras_a3c.algorithms.returns import gae
from keras_a3c.algorithms.trajectory import Trajectory, assess, learning_rewards
from keras_a3c.model.network import ActorCritic
from keras_a3c.settings.config import Config


def gradient(
    network: ActorCritic, config: Config, trajectory: Trajectory
) -> tuple[tf.Tensor, Metrics]:
    with tf.GradientTape() as tape:
        now = assess(network, trajectory)
        with tape.stop_recording():
            advantages, targets = gae(
                learning_rewards(network, trajectory),
                trajectory.discounts,
                now.values,
                trajectory.bootstrap_value,
                config.gae_lambda,
            )
        policy_loss = policy_gradient_loss(now.log_probs, policy_weights(advantages, config))
        metrics = total_loss(policy_loss, now, targets, trajectory.log_probs, config)
    return gradient_of(network, tape, metrics["loss"]), metrics


def update(
    network: ActorCritic,
    optimizer: Optimizer,
    config: Config,
    trajectory: Trajectory,
    remaining: tf.Tensor,
) -> Metrics:
    vector, metrics = gradient(network, config, trajectory)
    return metrics | optimizer.apply(vector, remaining)
