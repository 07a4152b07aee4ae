import numpy as np
import pytest

from keras_a3c.algorithms.on_policy import learning_rewards
from keras_a3c.algorithms.returns import gae
from keras_a3c.envs.spaces.validation import InvalidValueError
from tests.lab import Lab
from tests.tasks import Counter, ThreeLives

PLAIN = {"normalize_observations": False, "normalize_rewards": False, "gamma": 0.9}


def value_targets(lab, steps):
    """Returns the discounted returns `[T, B]` that the value head would be trained towards."""
    rewards = learning_rewards(lab.network, steps)
    _, returns = gae(rewards, steps.discounts, steps.state_values, steps.bootstrap_value[0], 1.0)
    return returns.numpy()


@pytest.mark.parametrize("clip_rewards", [False, True])
def test_truncation_bootstraps_from_the_final_observation_and_termination_from_zero(clip_rewards):
    envs = [Counter(2, truncate=True), Counter(2)]
    settings = {
        "lstm_units": 0,
        "hidden_units": (),
        "num_local_steps": 5,
        "clip_rewards": clip_rewards,
    }
    lab = Lab("tests.tasks:Counter", envs, **PLAIN, **settings)
    lab.network.value_head.kernel.assign([[5.0]])  # so the final observation, 2, is worth 10
    np.testing.assert_allclose(
        value_targets(lab, lab.rollout.play().steps)[1], [1 + 0.9 * 10, 1], rtol=1e-6
    )


def test_scaling_rewards_leaves_the_truncation_value_alone():
    settings = PLAIN | {
        "normalize_rewards": True,
        "lstm_units": 0,
        "hidden_units": (),
        "num_local_steps": 2,
    }
    lab = Lab("tests.tasks:Counter", [Counter(2, truncate=True)], **settings)
    lab.network.value_head.kernel.assign([[5.0]])
    lab.network.return_statistics.variance.assign(16.0)
    assert value_targets(lab, lab.rollout.play().steps)[1, 0] == pytest.approx(1 / 4 + 0.9 * 10)


def test_bootstraps_use_the_state_from_before_the_reset_and_do_not_advance_it():
    lab = Lab(
        "tests.tasks:Counter", [Counter(3, truncate=True), Counter(99)], num_local_steps=2, **PLAIN
    )
    played = [lab.rollout.play().steps for _ in range(2)]
    # The long episode shows what the observation 3 is worth after 0, 1 and 2.
    assert played[1].truncation_values[0, 0] == pytest.approx(
        0.9 * played[1].state_values[1, 1], abs=1e-6
    )
    np.testing.assert_allclose(played[0].bootstrap_value[0], played[1].state_values[0], atol=1e-6)


def test_a_lost_life_cuts_the_return_but_not_the_game_or_the_score():
    settings = {"clip_rewards": True, "life_loss_ends_return": True, "num_local_steps": 4}
    played = Lab("tests.tasks:ThreeLives", [ThreeLives()], **PLAIN, **settings).rollout.play()
    assert [(episode.score, episode.length) for episode in played.episodes] == [(21, 3)]
    assert played.steps.rewards[:, 0].tolist() == [1, 1, 1, 1]
    assert played.steps.discounts[:, 0].tolist() == [0, 0, 0, 0]
    assert played.steps.first[:, 0].tolist() == [True, False, False, True]


def test_the_table_has_each_endings_final_observation_and_each_steps_episode():
    envs = [Counter(2, truncate=True), Counter(3)]
    rollout = Lab("tests.tasks:Counter", envs, num_local_steps=4, lstm_units=0).rollout
    steps, next_steps = rollout.play().steps, rollout.play().steps
    assert steps.truncated.T.tolist() == [[0, 1, 0, 1], [0, 0, 0, 0]]
    assert steps.terminated.T.tolist() == [[0, 0, 0, 0], [0, 0, 1, 0]]
    assert steps.final_observations["observation"][..., 0].T.tolist() == [
        [0, 2, 0, 2],
        [0, 0, 3, 0],
    ]
    assert steps.episode.T.tolist() == [[0, 0, 2, 2], [1, 1, 1, 3]]
    assert steps.stream.tolist() == next_steps.stream.tolist() and len(set(steps.stream[0])) == 2


class Costly(Counter):
    """Reports a cost in the `info` of each episode's second step only."""

    def __init__(self, cost=0.5):
        super().__init__(3)
        self.cost = cost

    def step(self, action):
        observation, *outcome, _ = super().step(action)
        return observation, *outcome, {"cost": self.cost} if observation[0] == 2 else {}


@pytest.mark.parametrize("cost", [0.5, float("nan"), "high"])
def test_a_number_of_info_that_is_asked_for_is_a_column_and_has_to_be_finite(cost, monkeypatch):
    monkeypatch.setattr("keras_a3c.algorithms.on_policy.ppo.PPO.info_names", ("cost",))
    envs = [Costly(7), Costly(cost)]
    rollout = Lab("tests.tasks:Counter", envs, num_local_steps=3, lstm_units=0).rollout
    if cost == 0.5:
        assert rollout.play().steps.info["cost"].tolist() == [[0, 0], [7, 0.5], [0, 0]]
    else:
        with pytest.raises(InvalidValueError, match=r"info\['cost'\] is .* not a finite number"):
            rollout.play()


class Gauged(Counter):
    """Reports `readings` in turn, through one nested dictionary that it changes in place."""

    def __init__(self, readings):
        super().__init__(99)
        self.readings, self.gauges = iter(readings), {}

    def step(self, action):
        self.gauges["heat"] = next(self.readings)
        return *super().step(action)[:4], {"gauges": self.gauges}


def test_a_nested_number_of_info_is_read_at_its_own_step_and_has_to_be_finite(monkeypatch):
    monkeypatch.setattr("keras_a3c.algorithms.on_policy.ppo.PPO.info_names", ("gauges/heat",))
    envs = [Gauged([1, 2, 6, float("nan"), 0, 0])]
    rollout = Lab("tests.tasks:Counter", envs, num_local_steps=3, lstm_units=0).rollout
    played = rollout.play()
    assert played.steps.info["gauges/heat"][:, 0].tolist() == [1, 2, 6]
    assert played.info_means.result() == {"gauges/heat": (1 + 2 + 6) / 3}
    with pytest.raises(InvalidValueError, match=r"info\['gauges/heat'\] is nan"):
        rollout.play()


@pytest.fixture(scope="module")
def played():
    """Five steps of episodes that last three, with a reward of 1 for each step."""
    lab = Lab("tests.tasks:Counter", [Counter(3)], num_local_steps=5, gamma=0.5, lstm_units=0)
    return lab.rollout.play()


def test_observations_stay_distinct_when_the_environment_reuses_its_array(played):
    assert played.steps.observations["observation"].ravel().tolist() == [0, 1, 2, 0, 1]
    assert played.episodes[0].info == {"is_success": 1, "<b>odd key</b>": 2}


def test_reward_statistics_are_those_of_the_discounted_return(played):
    assert played.moments["returns"].total == (1 + 1.5 + 1.75) + (1 + 1.5)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["Breakout-v0", "BreakoutDeterministic-v4", "Asteroids-ram-v0"])
def test_a_retired_atari_id_trains(env_id):
    lab = Lab(
        env_id,
        algorithm="a2c",
        lstm_units=0,
        envs_per_runner=1,
        num_local_steps=4,
        num_timesteps=12,
    )
    before = lab.network.policy_head.kernel.numpy()
    assert lab.train().rollout.play().steps.observations["observation"].dtype == np.uint8
    assert 0 < np.abs(lab.network.policy_head.kernel.numpy() - before).max() < 1
