"""The bookkeeping of a batch, driven by hand and without any environment."""

import math

import numpy as np
import pytest

from keras_a3c.envs.ledger import Episode, Ledger


def play_step(ledger, rewards, *, playing_next=None, terminated=(), infos=None):
    ledger.begin_step()
    ledger.rewards[:], ledger.infos = rewards, infos or {}
    ledger.terminated[list(terminated)] = True
    if playing_next is not None:
        ledger.playing[:] = playing_next
    return ledger.end_step()


def test_a_waiting_row_keeps_its_episode_and_its_return_and_is_paid_meanwhile():
    """Two copies of a game for two. In the second copy, rows 2 and 3 take turns."""
    ledger = Ledger(2, 2, [10, 11, 12], endless=False, step_cap=math.inf)
    for copy in range(2):
        ledger.begin_episode(copy)
        ledger.join(2 * copy)
        ledger.join(2 * copy + 1)

    # The first copy finishes at once. It begins episode 2 while row 3 is waiting.
    step = play_step(ledger, [1, 3, 1, 10], playing_next=[1, 1, 1, 0], terminated=[0, 1])
    assert [each[:5] for each in step.episodes] == [(0, (1 + 3) / 2, 1, False, {})]
    assert ledger.next_seed() == 12
    ledger.begin_episode(0)
    ledger.join(0)
    assert ledger.playing.tolist() == [True, False, True, False]
    assert ledger.first.tolist() == [True, False, False, False]

    step = play_step(ledger, [0, 0, 2, 20])
    assert step.rewards[3] == 20 and not ledger.playing[3] and not step.episodes

    # Row 3 comes back without `first`. Row 2 waits from now on, and the game ends meanwhile.
    play_step(ledger, [0, 0, 4, 0], playing_next=[1, 0, 0, 1])
    assert ledger.playing[3] and not ledger.first.any()
    assert ledger.episode_numbers[[0, 2, 3]].tolist() == [2, 1, 1]
    step = play_step(ledger, [0, 0, 8, 40], terminated=[2, 3], infos={2: {"x": 1}, 3: {"x": 4}})
    score = ((1 + 2 + 4 + 8) + (10 + 20 + 0 + 40)) / 2
    assert [each[:5] for each in step.episodes] == [(1, score, 4, False, {"x": (1 + 4) / 2})]
    assert step.rewards.tolist() == [0, 0, 8, 40] and ledger.ended_copies == [1]
    assert not ledger.has_episodes_left()


def test_an_episode_lasts_while_a_row_waits_and_the_step_cap_truncates_that_row():
    ledger = Ledger(1, 3, [0], endless=True, step_cap=3)
    ledger.begin_episode(0)
    ledger.join(0)
    ledger.join(1)
    assert not play_step(ledger, [1, 2, 0], playing_next=[1, 0, 0], terminated=[0]).episodes
    assert not play_step(ledger, [0, 4, 0]).truncated.any()
    step = play_step(ledger, [0, 8, 0])
    assert step.truncated.tolist() == [False, True, False]
    # Row 2 never took part, so it does not count in the mean.
    assert [each[:5] for each in step.episodes] == [(0, (1 + (2 + 4 + 8)) / 2, 3, True, {})]
    assert step.episodes[0].returns == (1, 14, None)
    assert ledger.has_episodes_left() and ledger.next_seed() is None


def test_termination_takes_precedence_over_the_step_cap():
    ledger = Ledger(1, 1, [0], endless=False, step_cap=1)
    ledger.begin_episode(0)
    ledger.join(0)
    step = play_step(ledger, [0.1], terminated=[0])
    assert step.terminated[0] and not step.truncated[0]
    assert step.episodes == [Episode(0, 0.1, 1, False, {}, last_reward=0.1)]
    assert step.rewards.dtype == np.float32


def test_lives_are_counted_only_for_a_row_that_joined_with_an_info():
    ledger = Ledger(1, 2, [0], endless=False, step_cap=math.inf)
    ledger.begin_episode(0)
    ledger.join(0, {"lives": 3})
    ledger.join(1)
    steps = [
        play_step(ledger, 0, infos={0: {"lives": lives}, 1: {"lives": lives}})
        for lives in (2, 2, 4, 3)
    ]
    assert [step.life_lost[0] for step in steps] == [True, False, False, True]
    assert not any(step.life_lost[1] for step in steps)


@pytest.mark.parametrize(
    ("longer_than", "ends"),
    [(4, [[8, 16, 24], [8, 18], [8, 20], [8, 22]]), (8, [[8, 16, 24]] * 4)],
)
def test_copies_that_end_together_are_staggered_and_cut_episodes_are_not_reported(
    longer_than, ends
):
    ledger, reported = Ledger(4, 1, [], endless=True, step_cap=math.inf), [[], [], [], []]
    ledger.stagger_copies(longer_than)
    ages = np.zeros(4, int)
    for time in range(1, 25):
        for copy in np.flatnonzero(ages == 0):
            ledger.begin_episode(copy)
            ledger.join(copy)
        ages += 1
        step = play_step(ledger, 1, terminated=np.flatnonzero(ages == 8))
        assert [(each.score, each.length) for each in step.episodes] == [(8, 8)] * sum(ages == 8)
        for copy in np.flatnonzero(step.terminated):
            reported[copy].append(time)
        ages[step.terminated | step.truncated] = 0
    assert reported == ends
