"""Each seat's trajectory in a turn-based game, against answers that were worked out by hand."""

import numpy as np
import pytest

from keras_a3c.algorithms.on_policy import unroll
from keras_a3c.envs.spaces.validation import InvalidValueError
from tests.games import TIC_TAC_TOE
from tests.lab import Lab
from tests.runtime.test_rollout import value_targets

PLAIN = {"normalize_observations": False, "normalize_rewards": False, "gamma": 0.5}
# For each seat of `Scripted`: the moves that are its own, and all that it is paid after each.
MOVES = [[0, 1, 4], [2], [3, 5, 6]]
REWARDS = [[1, 2 + 4, 64], [8 + 32], [16, 0, -128]]
RETURNS = [[1 + 6 / 2 + 64 / 4, 6 + 64 / 2, 64], [40], [16 - 128 / 4, -128 / 2, -128]]


def scripted(**settings):
    """A network whose value is 10 times the number of the move."""
    settings = PLAIN | {"envs_per_runner": 1, "lstm_units": 0, "hidden_units": ()} | settings
    lab = Lab("tests.games:Scripted", num_minibatches=1, **settings)
    kernel = lab.network.value_head.kernel
    kernel.assign(10 * np.eye(*kernel.shape))
    return lab


def of_seat(trajectories, seat, column):
    return [
        x for steps in trajectories for x in column(steps)[steps.playing[:, seat], seat].tolist()
    ]


def test_each_seat_returns_what_it_was_paid_after_its_moves_whoever_moved():
    lab = scripted(num_local_steps=3)
    played = lab.rollout.play()
    for seat, expected in enumerate(RETURNS):
        assert of_seat([played.steps], seat, lambda steps: value_targets(lab, steps)) == expected
    # What a seat is paid before its first move counts for its score alone.
    assert [(each.returns, each.length) for each in played.episodes] == [((71, 2040, 888), 7)]


@pytest.mark.parametrize("length", [1, 2, 5])
def test_no_move_or_reward_is_lost_or_repeated_between_trajectories(length):
    # PPO would stagger the copies, which cuts a game short.
    lab = scripted(algorithm="a2c", num_local_steps=length, envs_per_runner=2, previous_reward=True)
    played = [lab.rollout.play().steps for _ in range(20)]
    for row in range(6):
        moves, rewards = MOVES[row % 3], REWARDS[row % 3]
        columns = {
            "time": (lambda steps: steps.observations["observation"][..., 0], moves),
            "rewards": (lambda steps: steps.rewards, rewards),
            "seen": (lambda steps: steps.observations["reward"], [0, *rewards[:-1]]),
            "first": (lambda steps: steps.first, [move == moves[0] for move in moves]),
            "ends": (lambda steps: steps.terminated, [move == moves[-1] for move in moves]),
        }
        for name, (column, expected) in columns.items():
            assert of_seat(played, row, column)[: 3 * len(moves)] == 3 * expected, name


def test_a_trajectory_that_ends_in_mid_game_bootstraps_from_the_seats_own_next_move():
    lab = scripted(num_local_steps=2)
    steps = lab.rollout.play().steps  # it ends with move 4, at which the second seat leaves
    targets = [of_seat([steps], seat, lambda s: value_targets(lab, s)) for seat in range(3)]
    assert targets == [[1 + 6 / 2 + 40 / 4, 6 + 40 / 2], [40], []]


def test_a_time_limit_bootstraps_each_seat_from_a_position_in_which_it_had_the_turn():
    lab = scripted(num_local_steps=2, max_episode_length=3)
    steps = lab.rollout.play().steps
    targets = [of_seat([steps], seat, lambda s: value_targets(lab, s)) for seat in range(3)]
    assert targets == [[1 + 2 / 2 + 10 / 4, 2 + 10 / 2], [20 / 2], []]


def test_each_seat_has_its_own_memory_and_the_trainer_sees_what_the_runner_did():
    settings = {"lstm_units": 8, "previous_action": True, "frame_stack": 2, "previous_reward": True}
    lab = Lab(TIC_TAC_TOE, envs_per_runner=3, num_local_steps=3, **settings).scramble()
    lab.rollout.play()  # this begins with moves that earlier weights made
    for steps in (lab.rollout.play().steps for _ in range(4)):
        outputs, playing = unroll(lab.network, steps), steps.playing
        assert np.isfinite(outputs.log_probs).all()
        np.testing.assert_allclose(outputs.values[playing], steps.state_values[playing], atol=1e-4)
        np.testing.assert_allclose(outputs.log_probs[playing], steps.log_probs[playing], atol=1e-4)


def test_a_move_has_the_info_that_came_straight_after_it():
    steps = (
        scripted(num_local_steps=3, opponent="none", constraints={"time": 9}).rollout.play().steps
    )
    assert [of_seat([steps], seat, lambda s: s.info["time"]) for seat in range(3)] == MOVES


def test_a_seat_may_be_paid_after_it_has_ended_and_another_may_join_as_the_last_leaves():
    lab = Lab("tests.games:Relay", envs_per_runner=1, num_local_steps=1, num_minibatches=1, **PLAIN)
    played = lab.rollout.play()
    assert [(each.returns, each.length) for each in played.episodes] == [((3, 4, 8), 3)]
    assert played.steps.rewards.tolist() == [[3, 4, 8]] and played.steps.terminated.all()


def test_a_seat_that_has_ended_and_keeps_its_turn_is_named():
    with pytest.raises(InvalidValueError, match=r"'b' has ended, but keeps its turn.*_was_dead"):
        Lab("tests.games:Stubborn", lstm_units=0).rollout.play()
