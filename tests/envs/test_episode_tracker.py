"""The bookkeeping of a batch, driven by hand and without any environment."""

import math

import numpy as np
import pytest

from keras_a3c.envs.batches.episode_tracker import Episode, EpisodeTracker


def play_step(tracker, rewards, *, playing_next=None, terminated=(), infos=None):
    tracker.begin_step()
    tracker.rewards[:], tracker.infos = rewards, infos or {}
    tracker.terminated[list(terminated)] = True
    if playing_next is not None:
        tracker.playing[:] = playing_next
    return tracker.end_step()


def test_a_waiting_row_keeps_its_episode_and_its_return_and_is_paid_meanwhile():
    """Two copies of a game for two. In the second copy, rows 2 and 3 take turns."""
    tracker = EpisodeTracker(2, 2, [10, 11, 12], endless=False, step_cap=math.inf)
    for copy in range(2):
        tracker.begin_episode(copy)
        tracker.join(2 * copy)
        tracker.join(2 * copy + 1)

    # The first copy finishes at once. It begins episode 2 while row 3 is waiting.
    step = play_step(tracker, [1, 3, 1, 10], playing_next=[1, 1, 1, 0], terminated=[0, 1])
    assert [each[:5] for each in step.episodes] == [(0, (1 + 3) / 2, 1, False, {})]
    assert tracker.next_seed() == 12
    tracker.begin_episode(0)
    tracker.join(0)
    assert tracker.playing.tolist() == [True, False, True, False]
    assert tracker.first.tolist() == [True, False, False, False]

    step = play_step(tracker, [0, 0, 2, 20])
    assert step.rewards[3] == 20 and not tracker.playing[3] and not step.episodes

    # Row 3 comes back without `first`. Row 2 waits from now on, and the game ends meanwhile.
    play_step(tracker, [0, 0, 4, 0], playing_next=[1, 0, 0, 1])
    assert tracker.playing[3] and not tracker.first.any()
    assert tracker.episode_numbers[[0, 2, 3]].tolist() == [2, 1, 1]
    step = play_step(tracker, [0, 0, 8, 40], terminated=[2, 3], infos={2: {"x": 1}, 3: {"x": 4}})
    score = ((1 + 2 + 4 + 8) + (10 + 20 + 0 + 40)) / 2
    assert [each[:5] for each in step.episodes] == [(1, score, 4, False, {"x": (1 + 4) / 2})]
    assert step.rewards.tolist() == [0, 0, 8, 40] and tracker.ended_copies == [1]
    assert not tracker.has_episodes_left()


def test_an_episode_lasts_while_a_row_waits_and_the_step_cap_truncates_that_row():
    tracker = EpisodeTracker(1, 3, [0], endless=True, step_cap=3)
    tracker.begin_episode(0)
    tracker.join(0)
    tracker.join(1)
    assert not play_step(tracker, [1, 2, 0], playing_next=[1, 0, 0], terminated=[0]).episodes
    assert not play_step(tracker, [0, 4, 0]).truncated.any()
    step = play_step(tracker, [0, 8, 0])
    assert step.truncated.tolist() == [False, True, False]
    # Row 2 never took part, so it does not count in the mean.
    assert [each[:5] for each in step.episodes] == [(0, (1 + (2 + 4 + 8)) / 2, 3, True, {})]
    assert step.episodes[0].returns == (1, 14, None)
    assert tracker.has_episodes_left() and tracker.next_seed() is None


def test_termination_takes_precedence_over_the_step_cap():
    tracker = EpisodeTracker(1, 1, [0], endless=False, step_cap=1)
    tracker.begin_episode(0)
    tracker.join(0)
    step = play_step(tracker, [0.1], terminated=[0])
    assert step.terminated[0] and not step.truncated[0]
    assert step.episodes == [Episode(0, 0.1, 1, False, {}, last_reward=0.1)]
    assert step.rewards.dtype == np.float32


def test_lives_are_counted_only_for_a_row_that_joined_with_an_info():
    tracker = EpisodeTracker(1, 2, [0], endless=False, step_cap=math.inf)
    tracker.begin_episode(0)
    tracker.join(0, {"lives": 3})
    tracker.join(1)
    steps = [
        play_step(tracker, 0, infos={0: {"lives": lives}, 1: {"lives": lives}})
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
    tracker, reported = EpisodeTracker(4, 1, [], endless=True, step_cap=math.inf), [[], [], [], []]
    tracker.stagger_copies(longer_than)
    ages = np.zeros(4, int)
    for time in range(1, 25):
        for copy in np.flatnonzero(ages == 0):
            tracker.begin_episode(copy)
            tracker.join(copy)
        ages += 1
        step = play_step(tracker, 1, terminated=np.flatnonzero(ages == 8))
        assert [(each.score, each.length) for each in step.episodes] == [(8, 8)] * sum(ages == 8)
        for copy in np.flatnonzero(step.terminated):
            reported[copy].append(time)
        ages[step.terminated | step.truncated] = 0
    assert reported == ends
