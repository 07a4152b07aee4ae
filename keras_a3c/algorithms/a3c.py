"""A3C (Mnih et al. 2016): runners compute A2C's gradient, and one optimizer applies each."""

import tensorflow as tf

from keras_a3c.algorithms.losses import Metrics
from keras_a3c.algorithms.optimizer import Optimizer
from keras_a3c.model.network import ActorCritic
from keras_a3c.settings.config import Config


def update(
    network: ActorCritic,
    optimizer: Optimizer,
    config: Config,
    from_runner: tuple[tf.Tensor, Metrics],
    remaining: tf.Tensor,
) -> Metrics:
    vector, metrics = from_runner
    return metrics | optimizer.apply(vector, remaining)
