"""Plays whole episodes with a trained policy."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from keras_a3c.envs.observations import blaming, checked_reward, keep, stack_for_acting
from keras_a3c.serving.policy import Stepper
from keras_a3c.settings.config import Config

# 30 minutes of Atari. It ends an episode that nothing else would.
STEP_CAP = 27_000
MAX_ENVS = 10


class Outcome(NamedTuple):
    episode: int
    score: float
    length: int
    truncated: bool  # it ended at a limit on its length


@dataclasses.dataclass
class _Game:
    episode: int
    env: gymnasium.Env
    observation: Any
    state: np.ndarray
    random: np.random.Generator | None
    score: float = 0.0
    length: int = 0


def play_episodes(
    stepper: Stepper,
    envs: Sequence[gymnasium.Env],
    seeds: Sequence[int],
    config: Config,
    after_step: Callable[[], None] = lambda: None,
) -> Iterator[Outcome]:
    """Plays one episode for each seed, and yields them as they end.

    A seed fixes both the environment and the sampling, and every episode that starts is
    finished. So the number of environments changes nothing, and short episodes get no favour.
    """
    own_limit = config.max_episode_length or getattr(envs[0].spec, "max_episode_steps", None)
    cap = own_limit or STEP_CAP
    name = config.env_id or "env_fn"
    waiting, idle = list(enumerate(seeds))[::-1], list(envs)
    games: list[_Game] = []
    while waiting or games:
        while waiting and idle:
            (episode, seed), env = waiting.pop(), idle.pop()
            random = None if config.greedy else np.random.default_rng([seed, 1])
            start = keep(env.reset(seed=seed)[0])
            games.append(
                _Game(episode, env, start, np.zeros(stepper.state_size, np.float32), random)
            )
            after_step()
        with blaming(name, games[0].length):
            observations = stack_for_acting(stepper.spaces, [game.observation for game in games])
        noise = np.stack([stepper.noise(game.random) for game in games])
        actions, states = stepper(observations, np.stack([game.state for game in games]), noise)
        playing, games = games, []
        for row, game in enumerate(playing):
            observation, reward, terminated, truncated, _ = game.env.step(
                stepper.spaces.action_at(actions, row)
            )
            game.observation, game.state, game.length = (
                keep(observation),
                states[row],
                game.length + 1,
            )
            with blaming(name, game.length):
                game.score += checked_reward(reward)
            after_step()
            if terminated or truncated or game.length >= cap:
                idle.append(game.env)
                yield Outcome(game.episode, game.score, game.length, not terminated)
            else:
                games.append(game)
