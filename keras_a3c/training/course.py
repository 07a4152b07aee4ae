"""The course of a run: how far along its schedules are, and when it has trained enough.

A run with `num_timesteps` is simple. A run without them goes on until its training scores stop
rising, and then *cools*: its schedules drop to a lower level. Scores often rise again at a lower
learning rate and entropy. If they do, the run goes on at that level, until they stop once more. If
they do not, its schedules fall to 0 and it ends.

Such a run is measured by its *age*: its steps as a share of the algorithm's usual steps or, if that
is more, its time as a share of `USUAL_SECONDS`.
"""

from __future__ import annotations

import collections
import math
import statistics
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.training.plateau import MIN_GROUPS, Shape, gain_of, has_risen_since, shape_of
from keras_a3c.training.selection.league import League
from keras_a3c.training.trend import TrainingScores

if TYPE_CHECKING:
    from keras_a3c.training.planning.plan import Plan

USUAL_SECONDS = 1800.0
MIN_AGE, MAX_AGE = 0.2, 20.0
# A run that has learned nothing yet gets at least this many steps, or `USUAL_SECONDS`.
PATIENT_STEPS = 500_000
_PAUSE_SHARE = 0.6  # the share of that patience which a run with level scores gets
# When a run begins to cool, its schedules are multiplied by `_COOLED`. It then trains for a further
# `_TRIAL` of its steps so far, to see whether that helps. If not, it ends after `COOLING` of them.
_COOLED, _TRIAL, COOLING = 0.4, 0.15, 0.2
_GROWTH_BETWEEN_CHECKS = 1.04
_RECENT_EPISODES = 100
# A task is solved once this share of the episodes tie for the highest score. Where the episodes end
# by themselves, scores that differ by less than `_NEARLY` of the gain count as tied.
_AT_THE_TOP, _NEARLY = 0.9, 0.05
_OFTEN = 0.2  # an agent runs out the clock if this share of its episodes reach their time limit

# The reasons for which a run with no given length ends, each with its explanation.
ENDINGS = {
    "plateau": "its training scores had stopped improving",
    "evenly_matched": "it no longer clearly beat its earlier policies",
    "no_progress": "its training scores had not clearly improved",
    "upper_bound": "it reached the upper bound of a run with no --num_timesteps",
}


class Course:
    """Follows the training scores. It is told the step and the seconds, and reads no clock.

    Attributes:
        ending: why the run is cooling, which is a key of `ENDINGS`. None if it is not.
        league: in a game, the ratings. They take the place of the training scores.
        limits_bind: returns whether some limit has been broken in the run so far.
    """

    def __init__(self, config: ResolvedConfig, usual_steps: int, first_step: int = 0) -> None:
        self._config, self._usual_steps = config, usual_steps
        self._scores, self._rewards = TrainingScores(first_step), TrainingScores(first_step)
        self._recent: collections.deque[Episode] = collections.deque(maxlen=_RECENT_EPISODES)
        self._has_terminated = False
        self._step, self._age, self._next_check = first_step, 0.0, 0.0
        self._level, self._cooling_from = 1.0, 0
        self.ending: str | None = None
        self.league: League | None = None
        self.limits_bind: Callable[[], bool] = bool

    @classmethod
    def of(cls, plan: Plan) -> Self:
        """Returns a new run's course, or a resumed run's as its checkpoint has it."""
        course = cls(plan.config, plan.usual_steps, plan.first_step)
        if stored := plan.resumed and plan.resumed.course:
            course.restore(stored)
        return course

    def add(
        self, step: int, seconds: float, episodes: Sequence[Episode], reward_per_step: float
    ) -> None:
        """Takes in a trajectory that ended at the run's `step`, after `seconds` of the run."""
        self._scores.add(step, [episode.score for episode in episodes])
        self._rewards.add(step, [reward_per_step])
        self._recent.extend(episodes)
        self._has_terminated = self._has_terminated or any(not e.truncated for e in episodes)
        # Nothing in a synchronous run may depend on the clock.
        time_used = 0.0 if self._config.synchronous else seconds / USUAL_SECONDS
        self._step, self._age = step, max(step / self._usual_steps, time_used)
        if self._config.num_timesteps or step < self._next_check:
            return
        self._next_check = step * _GROWTH_BETWEEN_CHECKS
        if not self.ending:
            patience_used = max(step / max(self._usual_steps, PATIENT_STEPS), time_used)
            self.ending, self._cooling_from = self._reason_to_end(patience_used), step
            if self.ending:
                self._level, self._next_check = self._level * _COOLED, step * (1 + _TRIAL)
        elif self._may_go_on() and has_risen_since(self._scores, self._cooling_from):
            self.ending = None
        else:
            self._next_check = step * (1 + COOLING)  # that is after the run's end

    def remaining(self) -> float:
        """Returns the number that schedules follow, which falls from 1 to 0.

        With no given length it falls as one over the square root of the age, which needs no end,
        and further whenever the run cools.
        """
        if steps := self._config.num_timesteps:
            return max(0.0, 1 - self._step / steps)
        growth = self._step / self._cooling_from - 1 if self.ending else 0.0
        last_decay = min(1.0, max(0.0, (COOLING - growth) / (COOLING - _TRIAL)))
        return self._level * last_decay / math.sqrt(1 + self._age / MIN_AGE)

    def reason(self) -> str | None:
        """Returns why the run has trained enough, or None if it has not."""
        if self.remaining() > 0:
            return None
        return "num_timesteps" if self._config.num_timesteps else self.ending

    def episode_length(self) -> float | None:
        """Returns the mean length of the latest episodes, if any has ended."""
        return statistics.fmean(e.length for e in self._recent) if self._recent else None

    def to_json(self) -> dict[str, Any]:
        # A run that goes on with a given length has stopped cooling.
        ending = None if self._config.num_timesteps else self.ending
        return {
            "scores": self._scores.to_json(),
            "rewards": self._rewards.to_json(),
            "age": self._age,
            "has_terminated": self._has_terminated,
            "next_check": self._next_check,
            "ending": ending,
            "level": self._level,
            "cooling_from": self._cooling_from,
        }

    def restore(self, stored: dict[str, Any]) -> None:
        """Goes on from what `to_json` returned."""
        self._scores = TrainingScores.from_json(stored["scores"])
        self._rewards = TrainingScores.from_json(stored["rewards"])
        self._age, self._level = stored["age"], stored["level"]
        self._cooling_from, self._has_terminated = stored["cooling_from"], stored["has_terminated"]
        self.ending, self._next_check = stored["ending"], stored["next_check"]

    def _spread(self) -> float:
        return statistics.pstdev(episode.score for episode in self._recent) if self._recent else 0.0

    def _may_go_on(self) -> bool:
        """Whether a rise in the scores may call off this cooling, as it may only the first.

        Cooling makes the policy explore less, which nearly always raises its training scores.
        """
        return self.ending in ("plateau", "no_progress") and self._level >= _COOLED

    def _reason_to_end(self, patience_used: float) -> str | None:
        """`patience_used` is the run's share of the time that one which learns nothing gets."""
        if self._age * (1 + COOLING) * _GROWTH_BETWEEN_CHECKS >= MAX_AGE:
            return "upper_bound"
        if self._age < MIN_AGE:
            return None
        if self.league:
            return None if patience_used < 1 or self.league.is_gaining else "evenly_matched"
        shape = shape_of(self._scores, self._spread())
        if shape == Shape.LEVEL and patience_used >= self._patience_needed():
            return "plateau"
        if patience_used < 1:
            return None
        # If episodes are endless or very long, the reward for each step stands in for the score.
        shape = shape or shape_of(self._rewards)
        return {Shape.LEVEL: "plateau", Shape.FLAT: "no_progress"}.get(shape or Shape.RISING)

    def _patience_needed(self) -> float:
        """Returns the share of its patience that a run with level scores has to have used.

        Level scores are often only a pause in the learning.
        """
        has_aim = self._config.stop_at_score is not None or self.limits_bind()
        if has_aim or len(self._recent) < MIN_GROUPS:
            return 1.0
        scores = [episode.score for episode in self._recent]
        runs_out_the_clock = statistics.fmean(e.truncated for e in self._recent) >= _OFTEN
        top = max(scores)
        margin = 0.0 if runs_out_the_clock else _NEARLY * min(top, gain_of(self._scores))
        if top > 0 and sum(score >= top - margin for score in scores) >= _AT_THE_TOP * len(scores):
            return 0.0  # that is the most that the task pays
        # An agent that runs out the clock, although its episodes could end, has often learned only
        # to be safe, in all of the task or in a part: it hovers, stands, or avoids every penalty.
        return 1.0 if runs_out_the_clock and self._has_terminated else _PAUSE_SHARE
