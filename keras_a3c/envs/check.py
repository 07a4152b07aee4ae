"""Plays an environment at random, to find its faults before training does. No TensorFlow."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from keras_a3c.alarm import Overdue, time_limit
from keras_a3c.envs.batch import EnvBatch, Episode
from keras_a3c.envs.repeatability import SEEDS_TO_REPLAY, seeds_repeat
from keras_a3c.envs.spaces import Arrays, EnvSpaces
from keras_a3c.envs.validation import InvalidValueError, Warnings
from keras_a3c.errors import ConfigError, UserCodeError
from keras_a3c.seeds import seeded_globals
from keras_a3c.user_code import one_line, user_traceback

UNUSED_MASK = "unused mask"
_STEPS_OF_A_QUICK_SIMULATOR = 40  # within the time that random play has


class Effort(NamedTuple):
    """How long to play. It plays one step, however long that takes."""

    steps: int
    seconds: float
    # An exception after this many steps is only a warning, since runners that fail are replaced.
    steps_to_prove_itself: float


BEFORE_TRAINING = Effort(steps=2000, seconds=1.0, steps_to_prove_itself=25)
ON_REQUEST = Effort(steps=20_000, seconds=2.5, steps_to_prove_itself=math.inf)


@dataclasses.dataclass
class Findings:
    steps: int = 0
    agent_steps: int = 0  # more than `steps`, where a copy has several rows
    seconds: float = 0.0  # in the environment's steps and resets
    lowest_reward: float = math.inf
    highest_reward: float = -math.inf
    episodes: list[Episode] = dataclasses.field(default_factory=list)
    seed_repeats: bool | None = None  # None: it was too slow to try
    offered_mask: str | None = None
    has_curriculum: bool = False  # the environment has `set_training_step`
    warnings: Warnings = dataclasses.field(default_factory=dict)


def play_at_random(envs: EnvBatch, seed: int, effort: Effort, timeout: float | None) -> Findings:
    """Plays the smallest batch that the environment allows. `timeout` is for one step or reset.

    Raises:
        ConfigError: if the environment cannot be trained on.
    """
    findings, name = Findings(has_curriculum=bool(envs.curriculum_methods)), envs.spec.factory.name
    policy, random = _RandomPolicy(envs.description.spaces), np.random.default_rng(seed)

    def act(*_: object) -> Arrays:
        return policy(envs.observations, len(envs.playing), random)

    try:
        _play(envs, seed, act, effort, timeout, findings)
        if findings.steps >= _STEPS_OF_A_QUICK_SIMULATOR:  # a slow one is not made to replay
            seeds = range(seed, seed + SEEDS_TO_REPLAY)
            findings.seed_repeats = seeds_repeat(envs, seeds, act, timeout)
    except InvalidValueError as error:
        raise ConfigError(f"{error}.") from None
    except ConfigError:
        raise
    except (Exception, Overdue) as error:
        failure = f"{name} failed after {findings.steps:,} steps of random play: {one_line(error)}"
        if isinstance(error, Overdue):
            failure += ", which is --runner_timeout"
        if envs.offered_mask and not envs.description.spaces.masks:
            failure += ". If that move was illegal, pass --action_mask"
        if findings.steps < effort.steps_to_prove_itself:
            raise UserCodeError(f"{failure}.") from error
        findings.warnings["failure"] = f"{failure}.\n{user_traceback(error)}".rstrip()
    findings.offered_mask = envs.offered_mask
    findings.warnings |= envs.warnings | _advice(findings, envs.description.spaces)
    return findings


def _play(
    envs: EnvBatch,
    seed: int,
    act: Callable[[], Arrays],
    effort: Effort,
    timeout: float | None,
    findings: Findings,
) -> None:
    """Adds what it sees to `findings`."""
    with seeded_globals(seed):
        with time_limit(timeout):
            envs.start([seed], endless=True)
            if envs.spec.render:
                envs.render()
        deadline = time.monotonic() + effort.seconds
        while not findings.steps or (findings.steps < effort.steps and time.monotonic() < deadline):
            actions, playing = act(), envs.playing.copy()
            with time_limit(timeout):
                started = time.perf_counter()
                step = envs.step(actions)
                findings.seconds += time.perf_counter() - started
            findings.steps += 1
            findings.agent_steps += int(playing.sum())
            findings.episodes += step.episodes
            rewards = step.rewards[playing]
            findings.lowest_reward = min(findings.lowest_reward, float(rewards.min()))
            findings.highest_reward = max(findings.highest_reward, float(rewards.max()))


def _advice(findings: Findings, env_spaces: EnvSpaces) -> Warnings:
    advice = {}
    if findings.offered_mask and not env_spaces.masks:
        remedy = "Pass --action_mask to use it."
        if not env_spaces.can_be_masked:
            remedy = "--action_mask takes only a Discrete or MultiDiscrete action."
        advice[UNUSED_MASK] = (
            f"The environment has {findings.offered_mask}, which is not used, so illegal moves "
            f"will be played. {remedy}"
        )
    if findings.seed_repeats is False:
        advice["seed"] = (
            "The same seed and actions gave different episodes, so evaluation plays one copy, "
            "an episode at a time. That is right for recorded data. If the environment draws "
            "random numbers, begin reset with super().reset(seed=seed), and draw from "
            "self.np_random."
        )
    return advice


class _RandomPolicy:
    """Uniform over what the mask allows, and over the range that a new policy starts with."""

    def __init__(self, env_spaces: EnvSpaces) -> None:
        self._spaces = env_spaces
        self._ranges = [
            leaf.centre_and_radius() if isinstance(leaf.space, spaces.Box) else leaf.choices()
            for leaf in env_spaces.actions
        ]

    def __call__(self, observations: Arrays, rows: int, random: np.random.Generator) -> Arrays:
        actions = {}
        for leaf, (first, second) in zip(self._spaces.actions, self._ranges, strict=True):
            if isinstance(leaf.space, spaces.Box):
                action = random.uniform(first - second, first + second, (rows, leaf.size))
                action = action if leaf.dtype.kind == "f" else action.round()
                action = np.clip(action, leaf.space.low.ravel(), leaf.space.high.ravel())
            else:
                action = self._choose(first, observations, rows, random) + second
            actions[leaf.name] = action.astype(leaf.dtype).reshape(rows, *leaf.shape)
        return actions

    def _choose(
        self, counts: np.ndarray, observations: Arrays, rows: int, random: np.random.Generator
    ) -> np.ndarray:
        if not self._spaces.masks:
            return random.integers(counts, size=(rows, len(counts)))
        mask = np.concatenate([observations[leaf.name] for leaf in self._spaces.masks], axis=1)
        draws = np.where(mask > 0, random.random(mask.shape), -1)
        parts = np.split(draws, np.cumsum(counts)[:-1], axis=1)
        return np.stack([part.argmax(axis=1) for part in parts], axis=1)
