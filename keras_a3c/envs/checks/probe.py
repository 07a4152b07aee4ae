"""Plays an environment at random, to find its faults before training does. No TensorFlow."""

import dataclasses
import itertools
import math
import random
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from keras_a3c.alarm import Overdue, time_limit
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.batches.interface import Description, EnvBatch
from keras_a3c.envs.checks.clock import ClockCheck, missing_clock_warning
from keras_a3c.envs.checks.early_endings import crash_warning
from keras_a3c.envs.checks.fingerprint import Fingerprint
from keras_a3c.envs.checks.games import OpennessCheck
from keras_a3c.envs.checks.goals import GoalCheck
from keras_a3c.envs.checks.repeatability import SEEDS_TO_REPLAY, copies_interfere, seeds_repeat
from keras_a3c.envs.checks.timing import Timing
from keras_a3c.envs.info import checked_numbers
from keras_a3c.envs.policies import BatchActor
from keras_a3c.envs.random_policy import RandomPolicy
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.envs.spaces.sets.advice import Sizes, failure_hint, order_warnings, widened
from keras_a3c.envs.spaces.typical_values import Typical, ValueSample
from keras_a3c.envs.spaces.validation import InvalidValueError, Warnings
from keras_a3c.errors import ConfigError, UserCodeError
from keras_a3c.seeds import seeded_globals
from keras_a3c.settings.option import AUTO
from keras_a3c.user_code import one_line, user_traceback

UNUSED_MASK, FAILURE = "unused mask", "failure"
ONE_COPY = "Pass --envs_per_runner=1, which gives each copy a process of its own."
# The result is yielded after each of the first steps, in which a failure is fatal, then less often.
_FIRST_STEPS, _SECONDS_BETWEEN_YIELDS = 25, 0.1
# An environment that plays fewer steps than this in the time allowed is too slow to test its seeds.
_MIN_STEPS_TO_REPLAY = 40
_MAX_STARTS = 200
# Some settings follow from what several agents' play shows, so it has a fixed number of steps,
# whatever the clock says. It has more while it is not known whether a game hides anything.
_STEPS_WITH_SEATS, _STEPS_IN_TURNS, _SLOW_STEPS_WITH_SEATS = 500, 2000, 50
_FACTOR_FOR_LONG_GAMES = 10
SLOW_SECONDS = 0.005  # above this cost, a step takes longer than learning from it by replay


class ProbeBudget(NamedTuple):
    """The limits of random play. At least two steps are played, however long they take."""

    steps: int
    seconds: float
    # A failure within this many steps refuses the environment. A later one is only a warning,
    # because training replaces runners that fail.
    fatal_steps: float
    costs: tuple[str, ...] = ()  # the names in `info` that have limits, and so have to be finite
    elapsed: Any = AUTO  # the value of that flag


BEFORE_TRAINING = ProbeBudget(steps=2000, seconds=1.0, fatal_steps=_FIRST_STEPS)
ON_REQUEST = ProbeBudget(steps=20_000, seconds=2.5, fatal_steps=math.inf)


@dataclasses.dataclass
class ProbeResult:
    """What random play has found out about an environment.

    Attributes:
        agent_steps: `steps`, counted once for each row that played.
        timing: of the environment's steps and resets. It leaves out the first step, which may
            compile or load something.
        seed_repeats: whether a seed and the same actions repeat an episode. None if the
            environment was too slow to try.
        offered_mask: where the environment offers an action mask outside its observation.
        has_curriculum: whether the environment has `set_training_step`.
        uses_global_random: whether it draws from `random` or `np.random`. None if unknown.
        goal_fault: why hindsight cannot use a goal task's `compute_reward`, if it cannot.
        goal_info: the numbers of `info` that `compute_reward` reads.
        seat_rewards: if there are several agents, what each was paid in each step, or NaN if
            it was not in the game.
        is_open_game: whether it is a turn-based game with no chance and no hidden moves. None
            if too few games ended to tell.
        info_names: the names of the numbers that appeared in `info`.
        readings: the typical values of each Box entry of the observation that is not an image.
        starts: of the same entries, some of the observations that began episodes.
        set_sizes: the fewest and the most rows that each `Sequence` had.
        first_set_sizes: the same in the first observation.
        episode_limit: the length at which episodes are cut off, if it is declared or was seen.
        clock: how long steps take in the environment's own time, if it says so.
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
    uses_global_random: bool | None = None
    goal_fault: str | None = None
    goal_info: tuple[str, ...] = ()
    seat_rewards: list[list[float]] = dataclasses.field(default_factory=list)
    is_open_game: bool | None = False
    info_names: set[str] = dataclasses.field(default_factory=set)
    readings: dict[str, Typical] = dataclasses.field(default_factory=dict)
    starts: Arrays = dataclasses.field(default_factory=dict)
    set_sizes: Sizes = dataclasses.field(default_factory=dict)
    first_set_sizes: Sizes = dataclasses.field(default_factory=dict)
    episode_limit: int | None = None
    fingerprint: Fingerprint = dataclasses.field(default_factory=Fingerprint)
    clock: ClockCheck = dataclasses.field(default_factory=ClockCheck)
    warnings: Warnings = dataclasses.field(default_factory=dict)

    @property
    def step_seconds(self) -> float | None:
        """The time that one agent's step takes, or None if none was timed."""
        return self.timing.seconds / self.timing.agent_steps if self.timing.agent_steps else None


def play_at_random(
    envs: EnvBatch, seed: int, budget: ProbeBudget, timeout: float | None, probed: ProbeResult
) -> Iterator[ProbeResult]:
    """Plays random actions, and fills in `probed`.

    It yields `probed` from time to time. If it runs in a child process that crashes, the parent
    then still has most of them.

    Args:
        envs: the smallest batch that the environment allows.
        timeout: the seconds that one step or reset may take.

    Raises:
        ConfigError: if the environment cannot be trained on.
    """
    probed.clock = ClockCheck.of(envs, budget.elapsed)
    seed = probed.clock.seed_for(seed)
    probed.has_curriculum, act = bool(envs.curriculum_methods), _random_actor(envs, seed)
    try:
        yield from _play(envs, seed, act, budget, timeout, probed)
        probed.episode_limit = envs.description.episode_limit or _cut_off_at(probed.episodes)
        if probed.steps >= _MIN_STEPS_TO_REPLAY:
            seeds = range(seed, seed + SEEDS_TO_REPLAY)
            probed.seed_repeats = seeds_repeat(envs, seeds, act, timeout)
        is_unclocked = budget.elapsed is AUTO and not probed.clock.name and probed.seed_repeats
        if is_unclocked and (
            hint := missing_clock_warning(envs, probed.episodes, seed, act, timeout)
        ):
            probed.warnings["clock"] = hint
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
        cause += failure_hint(envs.description.spaces.sequences, envs.description.spaces.picking)
        name = envs.spec.factory.name
        failure = f"{name} failed after {probed.steps:,} steps of random play: {cause}."
        if probed.steps < budget.fatal_steps:
            raise UserCodeError(failure) from error
        probed.warnings[FAILURE] = f"{failure}\n{user_traceback(error)}".rstrip()
    probed.offered_mask = envs.offered_mask
    probed.warnings |= envs.warnings | _advice(probed, envs.description.spaces)
    yield probed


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
    budget: ProbeBudget,
    timeout: float | None,
    probed: ProbeResult,
) -> Iterator[ProbeResult]:
    """Steps the batch until `budget` is used up, and records what happens in `probed`."""
    env_spaces = envs.description.spaces
    samples = {
        leaf.name: ValueSample(leaf.size)
        for leaf in env_spaces.read_leaves
        if isinstance(leaf.space, spaces.Box) and leaf.size and not leaf.looks_like_picture
    }
    seen: list[Arrays] = []  # buffered, as adding in bulk is cheaper
    starts: list[Arrays] = []

    goal_check = GoalCheck(envs) if envs.description.goals else None
    openness = OpennessCheck(envs) if envs.description.takes_turns else None

    def add_to_samples() -> None:
        for name, sample in samples.items() if seen else ():
            sample.add(np.concatenate([values[name] for values in seen]))
        seen.clear()

    with seeded_globals(seed):
        random_state = _global_random_state()
        with time_limit(timeout):
            envs.start([seed], endless=True)
            if envs.spec.render:
                envs.render()
        started, next_yield = time.monotonic(), 0.0
        last_rewards = np.zeros(len(envs.first), np.float32)
        while _goes_on(probed, budget, time.monotonic() - started, envs.description):
            actions, playing = act(last_rewards), envs.playing.copy()
            before, seated = envs.observations, envs.seated
            seen.append(env_spaces.chosen_values(before, playing, samples))
            if len(starts) < _MAX_STARTS and (first := envs.first & playing).any():
                starts.append(env_spaces.chosen_values(before, first, samples))
            probed.set_sizes = widened(probed.set_sizes, env_spaces.sequences, before, playing)
            probed.first_set_sizes = probed.first_set_sizes or probed.set_sizes
            if openness:
                actions = openness.choose(actions)
                probed.is_open_game = openness.is_open
            timing = probed.timing if probed.steps else Timing()
            with time_limit(timeout), timing.adding(int(playing.sum())):
                step = envs.step(actions)
            if goal_check:
                goal_check.add(before, playing, step)
            probed.clock.add(step, playing)
            probed.steps += 1
            probed.agent_steps += int(playing.sum())
            probed.episodes += step.episodes
            if envs.description.agents > 1:
                probed.seat_rewards.append(np.where(seated, step.rewards, np.nan).tolist())
            probed.fingerprint.add(step, envs.observations)
            for info in step.infos.values():
                probed.info_names.update(checked_numbers(info, budget.costs))
            last_rewards, rewards = step.rewards, step.rewards[playing | (step.rewards != 0)]
            probed.lowest_reward = min(probed.lowest_reward, float(rewards.min()))
            probed.highest_reward = max(probed.highest_reward, float(rewards.max()))
            if probed.steps <= _FIRST_STEPS or time.monotonic() >= next_yield:
                add_to_samples()
                yield probed
                # Sending a large result may itself take that long, so the wait begins after it.
                next_yield = time.monotonic() + _SECONDS_BETWEEN_YIELDS
        probed.uses_global_random = _global_random_state() != random_state
    add_to_samples()
    probed.starts = {name: np.concatenate([each[name] for each in starts]) for name in samples}
    probed.readings = {name: sample.typical() for name, sample in samples.items() if sample.count}
    with time_limit(timeout):
        probed.goal_fault = goal_check.fault() if goal_check else None
    probed.goal_info = goal_check.info_names if goal_check else ()


def _goes_on(
    probed: ProbeResult, budget: ProbeBudget, seconds: float, description: Description
) -> bool:
    if probed.clock.needs_steps() and (
        probed.clock.needs_steps(is_slow=True) or probed.timing.cost <= SLOW_SECONDS
    ):
        return True
    if description.agents == 1:
        return probed.steps < 2 or (probed.steps < budget.steps and seconds < budget.seconds)
    steps = _STEPS_IN_TURNS if description.takes_turns else _STEPS_WITH_SEATS
    if probed.steps == _SLOW_STEPS_WITH_SEATS and probed.timing.cost > SLOW_SECONDS:
        steps = _SLOW_STEPS_WITH_SEATS
    elif probed.is_open_game is None:
        steps *= _FACTOR_FOR_LONG_GAMES
    return probed.steps < steps


def _global_random_state() -> tuple[object, ...]:
    _, key, position, *_ = np.random.get_state()
    return random.getstate(), np.asarray(key).tobytes(), position


def _cut_off_at(episodes: list[Episode]) -> int | None:
    return max((each.length for each in episodes if each.truncated), default=None)


def _advice(probed: ProbeResult, env_spaces: EnvSpaces) -> Warnings:
    """Returns the warnings about the rewards, an unused mask, and seeds that do not repeat."""
    advice = {}
    if probed.highest_reward <= 0 and (
        about_crashes := crash_warning(probed.episodes, probed.episode_limit)
    ):
        advice["crashes"] = about_crashes
    if probed.offered_mask and not env_spaces.masks:
        remedy = "Pass --action_mask to use it."
        if not env_spaces.maskable_actions:
            remedy = "--action_mask needs an action with a Discrete or MultiDiscrete part."
        advice[UNUSED_MASK] = (
            f"The environment has {probed.offered_mask}, which is not used, so illegal moves "
            f"will be played. {remedy}"
        )
    advice |= order_warnings(env_spaces.sets, env_spaces.picking, probed.set_sizes)
    if probed.seed_repeats is False:
        advice["seed"] = (
            "The same seed and actions gave different episodes, so evaluation plays one copy, "
            "an episode at a time. That is right for recorded data. If the environment draws "
            "random numbers, begin reset with super().reset(seed=seed), and draw from "
            "self.np_random."
        )
    return advice
