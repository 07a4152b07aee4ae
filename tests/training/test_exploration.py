"""The bonus for new states: its counts, its weight, and what it may and may not reach."""

import collections
import csv
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import keras_a3c
from keras_a3c import Config
from keras_a3c.algorithms.replay.batches import WindowLayout, as_minibatches
from keras_a3c.algorithms.steps import Steps
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.errors import ConfigError
from keras_a3c.extensions.exploration.counts import StateCounts
from keras_a3c.extensions.exploration.weight import BonusWeight, guides_from_the_start
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.planning.plan import make_plan


class Lock(gymnasium.Env):
    """Pays 1 for 12 right choices in a row, each of which costs a little. A wrong one ends it."""

    observation_space, action_space = spaces.Box(0, 1, (13,)), spaces.Discrete(3)
    code = (2, 0, 0, 1, 2, 1, 1, 0, 2, 2, 0, 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return np.eye(13, dtype=np.float32)[0], {}

    def step(self, action):
        is_right = bool(action == self.code[self.place])
        self.place += is_right
        is_open = self.place == len(self.code)
        observation = np.eye(13, dtype=np.float32)[self.place]
        return observation, is_open - is_right / 1024, is_open or not is_right, False, {}


@given(st.lists(st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=1, max_size=30), max_size=4))
def test_novelty_is_one_over_the_root_of_the_visits_at_an_episodes_first_visit(batches):
    counts, visits, seen = StateCounts({}), collections.Counter(), set()
    for batch in batches:
        table = np.array(batch)
        novelty = counts.novelty(counts.add(table[:, 1:], table[:, 0]))
        visits.update(step[1:] for step in batch)
        for step, found in zip(batch, novelty, strict=True):
            assert found == pytest.approx((step not in seen) / np.sqrt(visits[step[1:]]))
            seen.add(step)


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-4, 0), (300, 1e6)])
def test_numbers_that_are_not_whole_share_bins_of_half_a_deviation(unit, offset):
    numbers = offset + unit * np.random.default_rng(0).uniform(size=(2000, 1))
    states = StateCounts({}).add(numbers, np.arange(2000))
    assert len(set(states)) == 8  # the range is 3.46 deviations, around the edge of a bin


def test_stored_counts_go_on_as_they_would_have():
    first, second = np.random.default_rng(0).normal(size=(2, 300, 2))
    (counts := StateCounts({})).add(first, np.arange(300))
    own, restored = (
        each.novelty(each.add(second, 300 + np.arange(300)))
        for each in (counts, StateCounts(counts.arrays()))
    )
    assert np.array_equal(own, restored) and own.min() < 0.3


def factors(*periods, truncated=False):
    weight, found = BonusWeight(), []
    for scores in periods:
        episodes = [Episode(0, score, 9, truncated, {}) for score in scores]
        weight.add(episodes, 0.0, weight.period_end - weight.age + 1e-9)
        found.append(weight.factor)
    return found


NOTHING, RARE, OFTEN, VARIED = [0] * 20, [0] * 19 + [1], [0] * 15 + [1] * 5, range(-20, 0)


def test_the_weight_rises_while_nothing_is_found_and_gives_way_once_rewards_are_common():
    found = factors(OFTEN, NOTHING, NOTHING, VARIED, NOTHING, NOTHING, RARE, *[OFTEN] * 6)
    assert found[:8] == [0.45, 1, 2, 4, 8, 8, 1, 0.45] and found[-1] == 0


def test_the_weight_gives_way_to_a_reward_that_is_rare_but_has_been_found_many_times():
    assert factors(*[RARE] * 8)[-1] == 1
    assert factors(*[RARE * 30] * 8)[-1] == 0


@pytest.mark.parametrize(("truncated", "last"), [(True, 8), (False, 0)])
def test_a_constant_cost_is_nothing_only_if_time_ran_out(truncated, last):
    assert factors(*[[-13] * 20] * 8, truncated=truncated)[-1] == last


def test_a_search_for_more_than_a_perfect_score_of_0_ends():
    assert factors(*[NOTHING] * 30)[-1] == 0
    assert factors(VARIED, *[NOTHING] * 5) == [0.45, 1, 2, 4, 8, 0.45]  # the policy had learned it


def test_only_rare_gains_and_costs_that_the_state_does_not_explain_need_the_bonus_at_once():
    noise = np.random.default_rng(0).normal(size=(64, 8))
    assert guides_from_the_start(np.ones((64, 8)))
    assert guides_from_the_start(-(noise.cumsum(axis=0) ** 2))
    assert not any(
        map(guides_from_the_start, (-(noise**2), 1.0 * (noise > 2), 0 * noise, 0 * noise - 1))
    )


def test_replay_discounts_bonuses_as_it_does_rewards_and_keeps_them_apart():
    ones = np.ones((3, 1), bool)
    windows = Steps(observations={}, first=~ones, samples=ones, core_state=ones[:1], stored=ones)
    windows |= {"playing": ones, "terminated": ~ones, "rewards": 1.0 * ones, "elapsed": 1.0 * ones}
    plan = make_plan(Config(env_id="CartPole-v1"), None, None)
    windows["bonuses"] = np.array([[4.0], [2.0], [9.0]])
    batch = as_minibatches(windows, WindowLayout(0, 0, 1, 2), 1, 0.5, plan.env_spaces)
    assert (batch.returns.item(), batch.bonuses.item()) == (1.5, 5.0)


def test_an_algorithm_whose_runners_learn_cannot_have_it():
    with pytest.raises(ConfigError, match="counts states in the trainer"):
        make_plan(Config(env_id="CartPole-v1", algorithm="a3c", exploration_bonus=1), None, None)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"num_timesteps": 60_000},
        {"algorithm": "sac", "num_timesteps": 24_000, "exploration_bonus": 4}
        | {"batch_size": 64, "hidden_units": (32,), "envs_per_runner": 4},
    ],
)
def test_only_the_bonus_opens_a_lock_and_it_reaches_no_score(settings):
    settings = {"env_id": f"{__name__}:Lock", "eval_episodes": 1} | settings
    run = keras_a3c.train(Config(run_dir="run", **settings))
    assert run.best_score == 1 - 12 / 1024
    episodes = csv.DictReader(Path("run/episodes.csv").read_text().splitlines())
    assert all(round(1024 * float(each["score"]), 6).is_integer() for each in episodes)
    if "algorithm" not in settings:  # the quicker algorithm shows that chance does not open it
        assert keras_a3c.train(Config(**settings | {"exploration_bonus": 0})).best_score <= 0


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["ppo", "sac"])
def test_a_resumed_run_keeps_its_counts_and_its_weight(algorithm):
    def train_to(steps, **settings):
        run = keras_a3c.train(Config(run_dir="run", num_timesteps=steps, **settings))
        stored = RunFolder("run").latest(pytest.fail)
        counted = stored.extension_arrays["exploration/counts"].sum()
        return run.steps, counted, stored.extensions["exploration"]["weight"]["age"]

    steps, _, age = train_to(
        2000, env_id=f"{__name__}:Lock", algorithm=algorithm, eval_episodes=0, exploration_bonus=1
    )
    all_steps, counted, later_age = train_to(3000)
    assert counted == all_steps and later_age == pytest.approx(age + (all_steps - steps) / 6000)
