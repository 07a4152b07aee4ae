"""Plays an environment at random, to find its faults before training does. No TensorFlow."""

import dataclasses
import itertools
import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from keras_a3c.alarm import Overdue, time_limit
from keras_a3c.envs.batch import EnvBatch
from keras_a3c.envs.check_goals import GoalCheck
from keras_a3c.envs.games import OpennessCheck
from keras_a3c.envs.info import numbers_in
from keras_a3c.envs.leaves import Arrays
from keras_a3c.envs.ledger import Episode
from keras_a3c.envs.policies import BatchActor
from keras_a3c.envs.random_policy import RandomPolicy
from keras_a3c.envs.repeatability import SEEDS_TO_REPLAY, copies_interfere, seeds_repeat
from keras_a3c.envs.spaces import EnvSpaces
from keras_a3c.envs.timing import Timing
from keras_a3c.envs.typical_values import Typical, ValueSample
from keras_a3c.envs.validation import InvalidValueError, Warnings
from keras_a3c.errors import ConfigError, UserCodeError
from keras_a3c.seeds import seeded_globals
from keras_a3c.user_code import one_line, user_traceback

UNUSED_MASK, FAILURE = "unused mask", "failure"
ONE_COPY = "Pass --envs_per_runner=1, which gives each copy a process of its own."
# Findings are yielded after each of the first steps, in which a failure is fatal, then less often.
_FIRST_STEPS, _SECONDS_BETWEEN_YIELDS = 25, 0.1
# An environment that plays fewer steps than this in the time allowed is too slow to test its seeds.
_MIN_STEPS_TO_REPLAY = 40
DEAR_SECONDS = 0.005  # above this cost, a step takes longer than learning from it by replay


class Effort(NamedTuple):
    """The limits of random play. At least two steps are played, however long they take."""

    steps: int
    seconds: float
    # A failure within this many steps refuses the environment. A later one is only a warning,
    # because training replaces runners that fail.
    fatal_steps: float
    # Where episodes are short but steps are dear, play may go on this long to find a time limit.
    seconds_for_limit: float = 0.0


BEFORE_TRAINING = Effort(steps=2000, seconds=1.0, fatal_steps=_FIRST_STEPS)
ON_REQUEST = Effort(steps=20_000, seconds=2.5, fatal_steps=math.inf)


@dataclasses.dataclass
class Findings:
    """What random play has found out about an environment.

    Attributes:
        agent_steps: `steps`, counted once for each row that played.
        timing: of the environment's steps and resets. It leaves out the first step, which may
            compile or load something.
        seed_repeats: whether a seed and the same actions repeat an episode. None if the
            environment was too slow to try.
        offered_mask: where the environment offers an action mask outside its observation.
        has_curriculum: whether the environment has `set_training_step`.
        goal_fault: why hindsight cannot use a goal task's `compute_reward`, if it cannot.
        seat_rewards: if there are several agents, what each was paid in the steps that paid any.
        is_open_game: whether it is a turn-based game with no chance and no hidden moves.
        info_names: the names of the numbers that appeared in `info`.
        readings: the typical values of each Box entry of the observation that is not an image.
        set_sizes: the fewest and the most rows that each `Sequence` had.
        episode_limit: the length at which episodes are cut off, if it is declared or was seen.
    """

    steps: int = 0
    agent_steps: int = 0
    timing: Timing = dataclasses.field(default_factory=Timing)
    lowest_reward: float = math.inf
    highest_reward: float = -math.inf
    episodes: list[Episode] = dataclasses.field(default_factory=list)
    seed_repeats: bool | None = None
    offered_mask: str | None = None
    has_curriculum: bool = False
    goal_fault: str | None = None
    seat_rewards: list[list[float]] = dataclasses.field(default_factory=list)
    is_open_game: bool = False
    info_names: set[str] = dataclasses.field(default_factory=set)
    readings: dict[str, Typical] = dataclasses.field(default_factory=dict)
    set_sizes: dict[str, tuple[int, int]] = dataclasses.field(default_factory=dict)
    episode_limit: int | None = None
    warnings: Warnings = dataclasses.field(default_factory=dict)

    @property
    def step_seconds(self) -> float | None:
        """The time that one agent's step takes, or None if none was timed."""
        return self.timing.seconds / self.timing.agent_steps if self.timing.agent_steps else None


def play_at_random(
    envs: EnvBatch, seed: int, effort: Effort, timeout: float | None, findings: Findings
) -> Iterator[Findings]:
    """Plays random actions, and fills in `findings`.

    It yields `findings` from time to time. If it runs in a child process that crashes, the parent
    then still has most of them.

    Args:
        envs: the smallest batch that the environment allows.
        timeout: the seconds that one step or reset may take.

    Raises:
        ConfigError: if the environment cannot be trained on.
    """
    findings.has_curriculum, act = bool(envs.curriculum_methods), _random_actor(envs, seed)
    try:
        yield from _play(envs, seed, act, effort, timeout, findings)
        findings.episode_limit = envs.description.episode_limit or _cut_off_at(findings.episodes)
        is_dear = (findings.step_seconds or 0) > DEAR_SECONDS
        if is_dear and findings.episodes and not findings.episode_limit:
            findings.episode_limit = _find_time_limit(envs, act, effort.seconds_for_limit, timeout)
        if findings.steps >= _MIN_STEPS_TO_REPLAY:
            seeds = range(seed, seed + SEEDS_TO_REPLAY)
            findings.seed_repeats = seeds_repeat(envs, seeds, act, timeout)
    except InvalidValueError as error:
        raise ConfigError(f"{error}.") from None
    except ConfigError:
        raise
    except (Exception, Overdue) as error:
        cause = one_line(error)
        if isinstance(error, Overdue):
            cause += ", which is --runner_timeout"
        if envs.offered_mask and not envs.description.spaces.masks:
            cause += ". If that move was illegal, pass --action_mask"
        if (found := envs.description.spaces).picking_action and not found.picked:
            for each in found.sequences[:1]:
                cause += f". If choice i means row i of {each.name}, pass --pick_from={each.name}"
        name = envs.spec.factory.name
        failure = f"{name} failed after {findings.steps:,} steps of random play: {cause}."
        if findings.steps < effort.fatal_steps:
            raise UserCodeError(failure) from error
        findings.warnings[FAILURE] = f"{failure}\n{user_traceback(error)}".rstrip()
    findings.offered_mask = envs.offered_mask
    findings.warnings |= envs.warnings | _advice(findings, envs.description.spaces)
    yield findings


def check_copies_are_independent(envs: EnvBatch, seed: int, timeout: float | None) -> None:
    """Raises `ConfigError` if the two copies in `envs` cannot share a process."""
    name, seeds = envs.spec.factory.name, range(seed, seed + SEEDS_TO_REPLAY)
    for is_last_try in (False, True):  # the first failure may be unrelated to the second copy
        try:
            if copies_interfere(envs, seeds, _random_actor(envs, seed), timeout and 2 * timeout):
                break
            return
        except (Exception, Overdue) as error:
            if is_last_try:
                raise UserCodeError(
                    f"{name} fails where two copies share a process: {one_line(error)}. {ONE_COPY}"
                ) from error
    raise ConfigError(
        f"Copies of {name} in one process affect each other: they are one object, or share a "
        f"simulator or a class attribute. {ONE_COPY}"
    )


def _random_actor(envs: EnvBatch, seed: int) -> BatchActor:
    """Returns an actor whose actions differ between episodes, even those with the same seed."""
    seeds = itertools.count(seed)
    return BatchActor(RandomPolicy(envs.description.spaces), envs, lambda _: next(seeds))


def _play(
    envs: EnvBatch,
    seed: int,
    act: BatchActor,
    effort: Effort,
    timeout: float | None,
    findings: Findings,
) -> Iterator[Findings]:
    """Steps the batch until `effort` is used up, and records what happens in `findings`."""
    env_spaces = envs.description.spaces
    samples = {
        leaf.name: ValueSample(leaf.size)
        for leaf in env_spaces.read_leaves
        if isinstance(leaf.space, spaces.Box) and leaf.size and not leaf.looks_like_picture
    }
    seen: list[Arrays] = []  # buffered, as adding in bulk is cheaper
    sets = env_spaces.sets

    goal_check = GoalCheck(envs) if envs.description.goals else None
    openness = OpennessCheck(envs) if envs.description.takes_turns else None

    def add_to_samples() -> None:
        for name, sample in samples.items() if seen else ():
            sample.add(np.concatenate([values[name] for values in seen]))
        seen.clear()

    with seeded_globals(seed):
        with time_limit(timeout):
            envs.start([seed], endless=True)
            if envs.spec.render:
                envs.render()
        deadline, next_yield = time.monotonic() + effort.seconds, 0.0
        last_rewards = np.zeros(len(envs.first), np.float32)
        while findings.steps < 2 or (findings.steps < effort.steps and time.monotonic() < deadline):
            actions, playing = act(last_rewards), envs.playing.copy()
            before = envs.observations
            seen.append({name: before[name][playing] for name in samples})
            for each in sets:
                seen[-1] |= each.real_rows(before, playing)
            for each in env_spaces.sequences:
                sizes = [*findings.set_sizes.get(each.name, ()), *before[each.length.name][playing]]
                findings.set_sizes[each.name] = (int(min(sizes)), int(max(sizes)))
            if openness:
                openness.add(actions)
                findings.is_open_game = openness.is_open
            timing = findings.timing if findings.steps else Timing()
            with time_limit(timeout), timing.adding(int(playing.sum())):
                step = envs.step(actions)
            if goal_check:
                goal_check.add(before, playing, step)
            findings.steps += 1
            findings.agent_steps += int(playing.sum())
            findings.episodes += step.episodes
            if envs.description.agents > 1 and step.rewards.any():
                findings.seat_rewards.append(step.rewards.tolist())
            findings.info_names.update(*map(numbers_in, step.infos.values()))
            last_rewards, rewards = step.rewards, step.rewards[playing | (step.rewards != 0)]
            findings.lowest_reward = min(findings.lowest_reward, float(rewards.min()))
            findings.highest_reward = max(findings.highest_reward, float(rewards.max()))
            if findings.steps <= _FIRST_STEPS or time.monotonic() >= next_yield:
                add_to_samples()
                next_yield = time.monotonic() + _SECONDS_BETWEEN_YIELDS
                yield findings
    add_to_samples()
    findings.readings = {name: sample.typical() for name, sample in samples.items() if sample.count}
    with time_limit(timeout):
        findings.goal_fault = goal_check.fault() if goal_check else None


def _cut_off_at(episodes: list[Episode]) -> int | None:
    return max((each.length for each in episodes if each.truncated), default=None)


def _find_time_limit(
    envs: EnvBatch, act: BatchActor, seconds: float, timeout: float | None
) -> int | None:
    """Plays until an episode is cut off, or for `seconds`.

    Each episode holds one random action where it may, as that often lasts longer than dithering.
    """
    deadline, actions = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        if actions is None or envs.description.spaces.restricts_choices:
            actions = act(np.zeros(len(envs.first), np.float32))
        with time_limit(timeout):
            ended = envs.step(actions).episodes
        if length := _cut_off_at(ended):
            return length
        actions = None if envs.first.any() else actions
    return None


def _advice(findings: Findings, env_spaces: EnvSpaces) -> Warnings:
    """Returns the warnings about an unused mask, and about seeds that do not repeat."""
    advice = {}
    if findings.offered_mask and not env_spaces.masks:
        remedy = "Pass --action_mask to use it."
        if not env_spaces.maskable_actions:
            remedy = "--action_mask needs an action with a Discrete or MultiDiscrete part."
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
