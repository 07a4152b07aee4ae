"""SAC with small networks, for tests that look inside it."""

import math

import numpy as np

from tests.lab import Lab

SMALL = {"algorithm": "sac", "hidden_units": (32, 32), "batch_size": 64}


def minibatch_of(lab, trajectories=12):
    """Plays trajectories into replay, and returns one minibatch drawn from it."""
    sac = lab.learner.algorithm
    for _ in range(trajectories):
        sac.make_batch([lab.make_payload(lab.rollout.play().steps)])
    return sac.draw_minibatches(1).map(lambda column: column[0])


def scrambled(env_id, **settings):
    """Returns a SAC lab whose policy, critics and targets all have random weights."""
    plain = {"normalize_observations": False, "normalize_rewards": False}
    lab = Lab(env_id, **SMALL | plain | settings).scramble()
    sac, random = lab.learner.algorithm.soft_update, np.random.default_rng(1)
    for weight in [*sac.critics.trainable_weights, *sac.targets.trainable_weights]:
        weight.assign_add(random.normal(0, 0.3, weight.shape).astype(np.float32))
    sac.log_temperature.assign(math.log(0.7))
    sac.log_discrete_temperature.assign(math.log(0.4))
    return lab
