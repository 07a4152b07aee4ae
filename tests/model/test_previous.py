"""The inputs that `--previous_action` and `--previous_reward` add to the network."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest

import keras_a3c
from keras_a3c.algorithms.on_policy import unroll
from keras_a3c.serving.export import export_policy
from tests.lab import FEW_STEPS, Lab
from tests.tasks import SPACES, Counter

BOTH = {"previous_action": True, "previous_reward": True}


class Bandit(gymnasium.Env):
    """A two-armed bandit with six pulls per episode, in which one random arm always pays 5.

    An agent that sees its previous action and reward needs at most one pull to find that arm.
    """

    observation_space = gymnasium.spaces.Discrete(1)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.arm, self.pulls_left = self.np_random.integers(2), 6
        return 0, {}

    def step(self, action):
        self.pulls_left -= 1
        return 0, 5.0 * (action == self.arm), self.pulls_left == 0, False, {}


@pytest.mark.parametrize(
    ("kind", "torso"),
    [("two_axes", "default"), ("box", "default"), ("nested", "tests.tasks:dense_torso")],
)
def test_the_trainers_unroll_reproduces_the_runners_log_probs_and_values(kind, torso):
    settings = {"envs_per_runner": 4, "num_local_steps": 8, "torso": torso} | SPACES[kind][2]
    lab = Lab("tests.tasks:Spaced", env_kwargs={"kind": kind}, **settings, **BOTH).scramble()
    trajectory = lab.rollout.play().steps
    assert not trajectory.first[0].all() and trajectory.first[1:].any()
    unrolled = unroll(lab.network, trajectory)
    np.testing.assert_allclose(unrolled.log_probs, trajectory.log_probs, rtol=2e-5, atol=1e-5)
    np.testing.assert_allclose(unrolled.values, trajectory.state_values, rtol=2e-5, atol=1e-4)


def test_the_previous_step_is_seen_unclipped_and_only_within_an_episode():
    envs = [Counter(3, reward=7.0, truncate=True)]
    lab = Lab("tests.tasks:Counter", envs, num_local_steps=4, clip_rewards=True, **BOTH).scramble()
    before, played = (lab.rollout.play().steps for _ in range(2))
    inputs = lab.network.encode(
        before.observations, before.first, before.initial_state[0], before.samples
    )
    continues = ~before.first[1:, 0]
    expected = np.eye(2)[before.samples[:-1, 0, 0].astype(int)] * continues[:, None]
    np.testing.assert_array_equal(inputs["previous_action"][1:, 0], expected)
    np.testing.assert_array_equal(played.observations["reward"][:, 0], [0, 7, 7, 0])

    # A truncated episode bootstraps from its final observation, its last reward and last action.
    state = np.zeros((1, lab.network.state_size), np.float32)
    for count, reward in enumerate([0, 7, 7, 7]):
        observations = {"observation": np.float32([[count]]), "reward": np.float32([reward])}
        noise = np.float32(np.eye(2)[played.samples[count, :, 0].astype(int)])  # forces the action
        decision = lab.network.decide(observations, np.array([False]), state, noise)
        state = decision.state
    assert played.truncation_values[2, 0] == pytest.approx(
        lab.config.gamma * float(decision.value[0]), abs=1e-5
    )


@pytest.mark.slow
def test_a_bandit_is_solved_in_evaluation_and_through_act():
    settings = {"torso": "rms", "lstm_units": 0, "num_timesteps": 20_000}
    lab = Lab(f"{__name__}:Bandit", **settings, **BOTH, **FEW_STEPS).train()
    export = export_policy(lab.network, lab.checkpoint().info, Path("export"))
    assert min(keras_a3c.evaluate(export).scores) == 25
    policy, env, state, reward, rewards = keras_a3c.load(export), Bandit(), None, None, []
    env.reset(seed=0)
    for _ in range(6):
        action, state = policy.act(0, state, reward=reward)
        rewards.append(reward := env.step(action)[1])
    assert rewards[1:] == [5] * 5
    for wrong, message in [(None, "act needs reward="), (np.nan, "reward")]:
        with pytest.raises(keras_a3c.ConfigError, match=message):
            policy.act(0, state, reward=wrong)


def test_a_policy_that_does_not_see_rewards_refuses_one(cartpole):
    with pytest.raises(keras_a3c.ConfigError, match="trained without --previous_reward"):
        keras_a3c.load(cartpole[1]).act(np.zeros(4), reward=1)
