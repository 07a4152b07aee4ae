"""IMPALA (Espeholt et al. 2018): one gradient step, with V-trace correcting the runners' lag."""

import tensorflow as tf

from keras_a3c.algorithms.losses import Metrics, policy_gradient_loss, policy_weights, total_loss
from keras_a3c.algorithms.optimizer import Optimizer, gradient_of
from keras_a3c.algorithms.returns import vtrace
from keras_a3c.algorithms.trajectory import Trajectory, assess, learning_rewards
from keras_a3c.model.network import ActorCritic
from keras_a3c.settings.config import Config


def update(
    network: ActorCritic,
    optimizer: Optimizer,
    config: Config,
    trajectory: Trajectory,
    remaining: tf.Tensor,
) -> Metrics:
    with tf.GradientTape() as tape:
        now = assess(network, trajectory)
        with tape.stop_recording():
            advantages, targets = vtrace(
                learning_rewards(network, trajectory),
                trajectory.discounts,
                now.values,
                trajectory.bootstrap_value,
                now.log_probs - trajectory.log_probs,
                config.gae_lambda,
            )
        policy_loss = policy_gradient_loss(now.log_probs, policy_weights(advantages, config))
        metrics = total_loss(policy_loss, now, targets, trajectory.log_probs, config)
    return metrics | optimizer.apply(gradient_of(network, tape, metrics["loss"]), remaining)
