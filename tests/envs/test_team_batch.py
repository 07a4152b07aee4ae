import json

import numpy as np
import pytest

from keras_a3c.algorithms.on_policy import learning_rewards
from keras_a3c.algorithms.returns import gae
from keras_a3c.cli.main import main
from keras_a3c.envs.checks import probe as check
from keras_a3c.evaluation.episodes import play_episodes
from keras_a3c.runtime.interface import Weights
from keras_a3c.seeds import Stream
from keras_a3c.training.selection.requests import Budget, EvaluationResult
from tests.batched_envs import Shifts
from tests.lab import FEW_STEPS, Lab

PLAIN = {"normalize_observations": False, "normalize_rewards": False, "gamma": 0.5}
PLAIN |= {"lstm_units": 0, "hidden_units": (), "num_local_steps": 8}


def test_agents_that_leave_early_and_join_late_get_their_own_returns():
    env = Shifts()
    lab = Lab("tests.batched_envs:Shifts", [env], action_mask=True, **PLAIN)
    lab.network.value_head.kernel.assign([[4.0]])  # so the final observation, 4, is worth 16
    played = lab.rollout.play()
    steps = played.steps
    rewards = learning_rewards(lab.network, steps)
    returns = gae(rewards, steps.discounts, steps.state_values, steps.bootstrap_value[0], 1.0)[
        1
    ].numpy()
    # Working backwards, each return is the agent's wage plus half of the next return.
    by_hand = [[1.5, 1, 0, 0], [19.75, 19.5, 19, 18], [0, 177, 154, 108], [0, 0, 0, 0]]
    np.testing.assert_allclose(returns.T, np.tile(by_hand, 2))
    np.testing.assert_array_equal(steps.playing, returns > 0)
    assert np.argwhere(steps.first[:4]).tolist() == [[0, 0], [0, 1], [1, 2]]
    assert [episode[1:5] for episode in played.episodes] == [
        ((2 + 40 + 300) / 3, 4, True, {"time": pytest.approx((2 + 4 + 4) / 3)})
    ] * 2
    assert played.reward_per_step == (2 + 40 + 300) / 9
    assert lab.rollout.envs.step({"action": np.arange(4)}) and env.actions == [
        {"early": 0, "all day": 1}
    ]
    np.testing.assert_array_equal(
        steps.samples[..., 0][steps.playing], np.nonzero(steps.playing)[1]
    )


def test_evaluation_pays_for_each_agents_action_as_training_does():
    lab, budget = Lab("tests.batched_envs:Shifts", **PLAIN), Budget()
    episodes = list(play_episodes(lab.policy(), lab.batch(2), range(3)))
    next(procedure := budget.play(Weights(0, 0, np.zeros(0)), Stream.TEST, [], 3))
    with pytest.raises(StopIteration):
        procedure.send(EvaluationResult(episodes))
    assert budget.spent == 3 * (2 + 4 + 3)  # the three agents' shifts


def test_a_limit_on_the_length_truncates_every_living_agent():
    played = Lab(
        "tests.batched_envs:Shifts", [Shifts()], max_episode_length=3, **PLAIN
    ).rollout.play()
    assert np.argwhere(played.steps.truncated[:3]).tolist() == [[2, 1], [2, 2]]
    assert played.episodes[0][1:4] == ((2 + 30 + 200) / 3, 3, True)


@pytest.mark.slow
def test_each_agent_has_its_own_memory():
    assert (
        Lab("tests.batched_envs:Recallers", num_timesteps=35_000, **FEW_STEPS).train().score() == 1
    )


@pytest.mark.slow
def test_sac_keeps_only_the_steps_of_living_agents():
    kwargs = {"continuous_actions": True, "max_cycles": 4}
    settings = {"algorithm": "sac", "hidden_units": (4,), "batch_size": 4, "num_timesteps": 72}
    lab = Lab("mpe2.simple_spread_v4:parallel_env", env_kwargs=kwargs, **settings).train()
    stored = lab.learner.algorithm.replay.since(0)
    assert stored["playing"].tolist() == [True, True, True, True, False] * 12
    assert int(lab.learner.algorithm.soft_update.critic_steps) == 48


def test_check_counts_each_living_agents_action_as_a_step(capsys, monkeypatch):
    monkeypatch.setattr(check, "ON_REQUEST", check.ON_REQUEST._replace(steps=100, seconds=60))
    assert main(["check", "tests.batched_envs:Shifts", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["agents"], report["random_score"], report["mask"]) == (
        4,
        114,
        "info['action_mask']",
    )
    assert report["reward_range"] == [1, 100] and report["steps"] // report["episodes"] == 9
