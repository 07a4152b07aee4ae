"""The trainer's loop, on a real runner in the same process."""

import pytest

from tests.training.apprentice import Apprentice


@pytest.mark.parametrize("has_time_to_spare", [False, True])
def test_updates_lead_to_xla_only_while_they_hold_the_runners_up(has_time_to_spare):
    batch = {"num_runners": 1, "envs_per_runner": 2, "num_local_steps": 4}
    lab = Apprentice("CartPole-v1", algorithm="a2c", lstm_units=0, num_timesteps=80, **batch)
    lab.trainer._collector.had_time_to_spare = has_time_to_spare
    before = lab.learner._update._calls_until_compiled
    lab.train_until()
    counted = before - lab.learner._update._calls_until_compiled
    assert lab.learner.updates > 5
    assert counted == (0 if has_time_to_spare else lab.learner.updates)
