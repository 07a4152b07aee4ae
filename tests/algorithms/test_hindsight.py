"""Relabelled targets against hand-derived ones, and goal tasks that need them."""

import collections
import math

import numpy as np
import pytest

from keras_a3c.algorithms.replay.hindsight import lowest_ending_reward
from keras_a3c.envs.goals import GoalMethods
from tests.algorithms.sac_lab import SMALL, minibatch_of
from tests.lab import Lab

pytestmark = pytest.mark.usefixtures("no_xla")

ENDED = None  # in place of the step that a target bootstraps from


def lab_of(env_id, **settings):
    """Returns a lab whose rewards are computed in this process, which is quicker to start."""
    lab = Lab(env_id if ":" in env_id else f"tests.goal_envs:{env_id}", **SMALL | settings)
    if lab.plan.goals:
        envs = lab.batch(1, raw=True)
        lab.learner.algorithm.use_goals(GoalMethods(envs.description.spaces, envs.find_method))
    return lab


def goals_in(batch):
    """Returns the first number of the achieved and of the desired goals, as `[T, B]`."""
    return (
        next(x[..., 0] for name, x in batch.observations.items() if key in name)
        for key in ("achieved", "desired")
    )


def targets_of(task="Walk", settings=None, **env_kwargs):
    """Returns {(place, goal): (2-step return, place to bootstrap from)}, and each pair's count."""
    sizes = {"batch_size": 3000, "return_steps": 2, "gamma": 0.5, "num_local_steps": 30}
    batch = minibatch_of(lab_of(task, env_kwargs=env_kwargs, **sizes, **settings or {}), 20)
    (places, goals), targets, counts = goals_in(batch), {}, collections.Counter()
    for n in np.flatnonzero(batch.weights[0]):
        index, discount = batch.bootstrap_index[0, n], batch.discounts[0, n]
        if discount:
            assert discount == 0.5**index and goals[index, n] == goals[0, n]
        key = int(places[0, n]), int(goals[0, n])
        targets.setdefault(key, collections.Counter())[
            float(batch.returns[0, n]), int(places[index, n]) if discount else ENDED
        ] += 1
        counts[key] += 1
    # The very last stored steps have no future yet, so their targets are rare and shorter.
    assert all(sum(each.values()) - max(each.values()) <= 15 for each in targets.values())
    return {key: each.most_common(1)[0][0] for key, each in targets.items()}, counts


MISSED = {(0, 9): (-1.5, 2), (1, 9): (-1.5, 3), (2, 9): (-1, 3)}
GOAL_GOES_ON = MISSED | {
    (0, 1): (-0.5, 2),
    (0, 2): (-1, 2),
    (0, 3): (-1.5, 2),
    (1, 2): (-0.5, 3),
    (1, 3): (-1, 3),
    (2, 3): (0, 3),
}
GOAL_ENDS = MISSED | {
    (0, 1): (0, ENDED),
    (0, 2): (-1, ENDED),
    (0, 3): (-1.5, 2),
    (1, 2): (0, ENDED),
    (1, 3): (-1, ENDED),
    (2, 3): (0, ENDED),
}


@pytest.mark.parametrize(
    ("task", "env_kwargs", "expected"),
    [
        ("Walk", {"goals": [9, 3]}, GOAL_GOES_ON),
        ("Walk", {"goals": [9, 3], "goal_ends": True}, GOAL_ENDS),
        ("Walk", {"goals": [9], "goal_ends": True}, GOAL_ENDS),
        ("WalkThatTells", {"goals": [9]}, GOAL_GOES_ON),
        ("WalkThatTells", {"goals": [9], "goal_ends": True}, GOAL_ENDS),
        ("WalkThatNeverEnds", {"goals": [9]}, GOAL_GOES_ON),
        ("WalkWithNestedGoals", {"goals": [9, 3], "goal_ends": True}, GOAL_ENDS),
    ],
)
def test_relabelled_returns_and_endings_are_those_of_the_new_goal(task, env_kwargs, expected):
    assert targets_of(task, **env_kwargs)[0] == expected


def test_an_episode_that_ended_at_its_goal_goes_on_for_another_goal():
    # With a core, a goal is drawn once for a sequence, so later steps have a goal that is behind.
    lab = lab_of("Walk", env_kwargs={"goals": [3], "length": 9, "goal_ends": True}, lstm_units=2)
    batch = minibatch_of(lab)
    (places, goals), learned = goals_in(batch), slice(8, 24)
    used = batch.weights > 0
    at_goal = (places[learned] + 1 == goals[learned])[used]
    np.testing.assert_array_equal(batch.discounts[used] == 0, at_goal)
    np.testing.assert_array_equal(batch.returns[used], at_goal - 1.0)
    assert ((places[learned] == 2) & (goals[learned] < 3) & used).any()
    same_episode = ~batch.first[9:]
    np.testing.assert_array_equal(goals[9:][same_episode], goals[8:-1][same_episode])


def test_a_crash_keeps_its_ending_and_its_penalty():
    targets, _ = targets_of(goals=[9, 1], crash_at=2)
    assert targets == {
        (0, 9): (-4, ENDED),
        (1, 9): (-6, ENDED),
        (0, 1): (-3, ENDED),
        (1, 1): (-6, ENDED),
        (0, 2): (-3.5, ENDED),
        (1, 2): (-5, ENDED),
    }


def test_relabelled_rewards_are_clipped_like_real_ones():
    targets, _ = targets_of(settings={"clip_rewards": True}, goals=[9, 1], crash_at=2)
    assert (targets[1, 9], targets[0, 1]) == ((-1, ENDED), (-0.5, ENDED))


def test_four_goals_in_five_come_evenly_from_the_rest_of_the_episode():
    _, counts = targets_of()
    shares = np.array([counts[0, goal] for goal in (1, 2, 3, 9)], float)
    np.testing.assert_allclose(shares / shares.sum(), [0.8 / 3] * 3 + [0.2], atol=0.05)


def test_the_previous_reward_that_the_network_reads_is_relabelled_too():
    lab = lab_of("Walk", env_kwargs={"goals": [1]}, previous_reward=True, batch_size=300)
    batch = minibatch_of(lab)
    (places, goals), used = goals_in(batch), batch.weights[0] > 0
    expected = np.where(places == 0, 0, (places == goals) - 1.0)
    # After one step of history come the step that is learned from, and the next one.
    np.testing.assert_array_equal(batch.observations["reward"][1:, used], expected[1:, used])
    assert ((places[1] == 1) & (goals[1] != 1) & used).any()


def test_the_normaliser_does_not_blank_a_goal_that_never_varies():
    lab = lab_of("Walk", num_local_steps=100)
    lab.learner.warm_up([lab.rollout.play().moments])
    scaler = lab.network.encoder.scalers["observation_desired_goal"]
    assert np.ptp(scaler.standardize(np.float32([[1], [2]]))) > 0.1


def test_rewards_stay_in_range_while_real_episodes_have_earned_nothing():
    lab = lab_of("Reach", num_local_steps=10)
    batch = minibatch_of(lab, 3)
    lab.network.return_statistics.count.assign(1e6)
    lab.network.return_statistics.variance.assign(0)
    assert np.max(
        lab.network.scale_rewards(batch.returns, batch.min_reward_scale)
    ) == pytest.approx(2)


@pytest.mark.parametrize(
    ("going_on", "ended", "expected"),
    [
        ([-1, -1], [], -1),  # sparse, and never reached
        ([-1, 0], [], math.inf),  # reached, and went on
        ([-1, -1], [0, -6], 0),
        ([-3, -0.5], [-0.1, -0.2, -7], -0.2),  # dense, with a crash
        ([-3, -0.5], [-7], math.inf),
        ([], [0, -1], math.inf),
    ],
)
def test_which_rewards_end_an_episode_is_inferred_from_real_steps(going_on, ended, expected):
    rewards = np.float32([*going_on, *ended, 0])
    playing = np.arange(len(rewards)) < len(rewards) - 1  # the last is a final observation
    terminated = playing & (np.arange(len(rewards)) >= len(going_on))
    found = lowest_ending_reward(rewards, playing, terminated)
    assert found == pytest.approx(expected, abs=1e-3) and found > max(going_on, default=0)


def test_a_relabelled_reward_has_the_info_of_its_own_step():
    targets, _ = targets_of("WalkUphill", {"hindsight_info": "effort"})
    efforts = {0: 1 + 0.5 * 2, 1: 2 + 0.5 * 3, 2: 3}
    assert targets == {key: (x - efforts[key[0]], at) for key, (x, at) in GOAL_GOES_ON.items()}


def test_rewards_that_are_equal_only_for_being_clipped_do_not_make_a_task_sparse():
    rewards, playing = np.float32([-1, -1]), np.ones(2, bool)
    assert lowest_ending_reward(rewards, playing, ~playing, clipped=True) == math.inf


@pytest.mark.parametrize(("task", "warnings"), [("WalkWithABonus", 1), ("Walk", 0)])
def test_a_disagreement_that_random_play_missed_gets_one_warning(task, warnings, capsys):
    lab = lab_of(task, env_kwargs={"goals": [2, 9], "goal_ends": True, "crash_at": 3})
    minibatch_of(lab), minibatch_of(lab)
    assert capsys.readouterr().err.count("paid 10 where compute_reward gives 0") == warnings


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("Reach", {"num_timesteps": 6000}),
        ("benchmarks.tasks:BitFlip", {"num_timesteps": 12_000, "env_kwargs": {"bits": 10}}),
    ],
)
def test_a_sparse_task_is_learned(task, settings, monkeypatch):
    monkeypatch.setattr("keras_a3c.algorithms.learner.GRADIENTS_BEFORE_XLA", 0)
    lab = lab_of(task, hidden_units=(64, 64), learning_rate=0.003, **settings).train()
    assert 1 - np.mean(lab.evaluate().truncated) > 0.8  # random play reaches under 2% of goals
