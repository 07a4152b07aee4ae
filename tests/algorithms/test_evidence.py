"""Which batches may move the policy, while rewards are rare."""

import numpy as np
import pytest

from keras_a3c.algorithms.on_policy.evidence import Evidence
from keras_a3c.algorithms.steps import Steps


def batch(rewards=(-1, -1), terminated=(False, False), playing=(True, True)):
    return Steps(
        rewards=np.float32([rewards]),
        terminated=np.array([terminated]),
        playing=np.array([playing]),
    )


@pytest.mark.parametrize(
    ("steps", "weight"),
    [
        (batch(), 0),
        (batch(rewards=(0, 0)), 0),
        (batch(rewards=(-1, 0), playing=(True, False)), 0),
        (batch(rewards=(-1, 0)), 1),
        (batch(rewards=(1, 1)), 1),
        (batch(terminated=(False, True)), 1),
    ],
)
def test_a_first_batch_counts_only_if_something_happened_in_it(steps, weight):
    assert Evidence().weight_of(steps) == weight


def test_values_are_trusted_after_several_events_and_until_a_long_drought():
    evidence, event = Evidence(), batch(terminated=(True, False))

    def quiet_weight_after(steps, count):
        for _ in range(count):
            evidence.weight_of(steps)
        return evidence.weight_of(batch())

    assert quiet_weight_after(event, 3) == 0
    assert quiet_weight_after(event, 10) == 1
    assert quiet_weight_after(batch(), 30) == 1
    assert quiet_weight_after(batch(), 100) == 0
