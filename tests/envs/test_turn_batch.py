"""A turn-based game pays what PettingZoo's own loop would, however it keeps its books."""

import collections

import pytest
from pettingzoo.utils.wrappers import BaseWrapper, MultiEpisodeEnv

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.training.planning.plan import make_plan
from tests.games import Nim, Scripted, perfect_nim, take_one


class ClearsAtOnce(Nim):
    def step(self, action):
        super().step(action)
        self._clear_rewards()


class NeverClears(Nim):
    """Each move pays the mover 10. `rewards` keeps that, but only the mover's is added up."""

    def _clear_rewards(self):
        pass

    def _accumulate_rewards(self):
        for agent in [self.mover] if self.stones else self.agents:
            self._cumulative_rewards[agent] += self.rewards[agent]

    def move(self, agent, action):
        self.mover, self.rewards[agent] = agent, 10
        super().move(agent, action)


class EmptySeats(Nim):
    possible_agents = ("a", "b", "c", "d")

    def begin(self):
        self.agents = ["a", "b"]
        super().begin()


class Shaped(BaseWrapper):
    def last(self, observe=True):
        observation, reward, *rest = super().last(observe)
        return observation, 5 * reward + 0.25, *rest


class NeverAccumulates(Nim):
    def _accumulate_rewards(self):
        pass


def returns_by_the_loop(env):
    returns = collections.defaultdict(float)
    env.reset(seed=0)
    for agent in env.agent_iter():
        _, reward, terminated, truncated, _ = env.last()
        returns[agent] += reward
        env.step(None if terminated or truncated else 0)
    return [returns[agent] for agent in env.possible_agents if agent in returns]


@pytest.mark.parametrize(
    "make",
    [
        Nim,
        Scripted,
        ClearsAtOnce,
        NeverClears,
        EmptySeats,
        lambda: Shaped(Nim()),
        lambda: MultiEpisodeEnv(Nim(), 3),
    ],
)
def test_each_seat_scores_what_the_loop_pays_it(make):
    expected = returns_by_the_loop(make())
    games = {"opponent": take_one, "episodes": len(expected)}
    assert keras_a3c.evaluate(take_one, env_fn=make, **games).scores == expected


def test_a_seat_that_nobody_takes_has_no_games():
    result = keras_a3c.evaluate(perfect_nim, env_fn=EmptySeats, opponent=take_one, episodes=8)
    assert result.scores == [1] * 8 and sum(seat.losses for seat in result.seats) == 0


def test_rewards_that_the_loop_would_never_pay_are_refused():
    with pytest.raises(ConfigError, match=r"never reach last.*_accumulate_rewards"):
        keras_a3c.evaluate("random", env_fn=NeverAccumulates)


def test_an_id_of_pettingzoos_registry_is_made():
    plan = make_plan(Config(env_id="classic/tictactoe-v3"), None, None, None)
    assert plan.kind.takes_turns and plan.env_spaces.action_space.n == 9
