"""Plugs matches and ratings into a run, whose scores against itself would say nothing."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from keras_a3c.algorithms.interface import Workload
from keras_a3c.envs.batches.interface import Description
from keras_a3c.envs.checks.probe import ProbeResult
from keras_a3c.errors import ConfigError
from keras_a3c.evaluation.outcomes import Outcomes, count_outcomes, describe_outcomes
from keras_a3c.extensions.self_play.game_settings import (
    SettingsByReason,
    game_settings,
    game_warnings,
)
from keras_a3c.extensions.self_play.ladder import EloLadder, Member, Rating
from keras_a3c.extensions.self_play.selector import GameSelector
from keras_a3c.policies.source import PolicySource
from keras_a3c.runtime.interface import JobSpec
from keras_a3c.settings.config import Config
from keras_a3c.settings.defaults import ONE_SEAT, EnvKind
from keras_a3c.settings.policy_names import RANDOM
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.training.demands import Demands
from keras_a3c.training.extension import Extension, Metrics, Session, Summary
from keras_a3c.training.facts import RunFacts
from keras_a3c.training.policy_checks import checked_policy
from keras_a3c.training.selection.best import Tested
from keras_a3c.training.selection.selector import Candidate, Selector

# An evaluation has two matches besides its episodes.
_DEMANDS = Demands(evaluation_effort=4, patience=True, hides_scores=True, skips_sampling=True)


class SelfPlay(Extension):
    """Scores the policy against an opponent, and rates it against its earlier versions."""

    name = "self_play"
    plateau = "evenly_matched"

    def __init__(self, facts: RunFacts, opponent: PolicySource) -> None:
        self._facts, self._opponent = facts, opponent
        sides = len(set(facts.preprocessor.spaces.roles.sides))
        self.ladder = EloLadder(sides, facts.stored_state(self.name))
        facts.probed.warnings |= game_warnings(facts)

    @classmethod
    def check(cls, config: ResolvedConfig, kind: EnvKind, workload: Workload) -> None:
        if config.opponent and kind.agents == 1:
            raise ConfigError(ONE_SEAT)

    @classmethod
    def choose_settings(
        cls, asked: Config, description: Description, probed: ProbeResult
    ) -> SettingsByReason:
        return game_settings(asked, description, probed)

    @classmethod
    def for_run(cls, facts: RunFacts, info_names: Sequence[str]) -> Self | None:
        opponent = checked_policy("opponent", facts)
        return cls(facts, opponent) if opponent else None

    def announcement(self) -> str:
        seats = self._facts.kind.agents
        return f"self-play in all {seats} seats, scored against {self._opponent.name}"

    def evaluator(self) -> JobSpec:
        return JobSpec(f"{__package__}.evaluator:GameEvaluator", {"opponent": self._opponent})

    def start(self, session: Session) -> None:
        from keras_a3c.model.weights import arrays_to_vector  # it needs TensorFlow

        self._network, resumed = session.learner.network, session.facts.resumed
        if not (resumed and session.state):
            self.ladder.members = [Member(session.facts.first_step, 0.0, session.learner.weights)]
            return
        for step, rating in session.state["members"]:
            prefix, stored = f"earlier/{step}/", resumed.extension_arrays
            weights = {k.removeprefix(prefix): x for k, x in stored.items() if k.startswith(prefix)}
            self.ladder.members.append(
                Member(step, rating, arrays_to_vector(self._network, weights))
            )

    def selector(self, best: Candidate | None) -> Selector:
        self._selector = GameSelector(self._facts.config, best, self.ladder)
        return self._selector

    def demands(self) -> Demands:
        # Random play had only itself as an opponent.
        return _DEMANDS._replace(hides_random_play=self._facts.config.opponent != RANDOM)

    def progress_note(self) -> str:
        return "self-play" if self.ladder.rating is None else f"rating {self.ladder.rating:.0f}"

    def add_evaluation(self, candidate: Candidate) -> Metrics:
        rating = self._selector.ratings[candidate]
        self.ladder.add(candidate.weights.step, candidate.weights.vector, rating)
        return _game_scalars(rating, count_outcomes(candidate.episodes))

    def state(self) -> Any:
        return self.ladder.to_json()

    def arrays(self) -> dict[str, np.ndarray]:
        from keras_a3c.model.weights import vector_to_arrays

        return {
            f"earlier/{member.step}/{name}": array
            for member in self.ladder.members
            for name, array in vector_to_arrays(self._network, member.vector).items()
        }

    def summary(self, tested: Tested | None) -> Summary:
        if tested is None:
            return Summary()
        seats, lengths = tested.result.seats, tested.result.lengths
        outcomes = describe_outcomes(seats, lengths, self._opponent.name) if seats else ""
        return Summary(after=[outcomes, _rating(self.ladder) or ""])


def _rating(ladder: EloLadder) -> str | None:
    if ladder.rating is None or (points := ladder.points) is None:
        return None
    interval = (
        ""
        if points.interval is None
        else " (95% interval {:.0%} to {:.0%})".format(*points.interval)
    )
    return (
        f"The last rating was {ladder.rating:,.0f} Elo, where the run began at 0. The last "
        f"policies took {points.value:.0%} of the points from earlier ones{interval}."
    )


def _game_scalars(rating: Rating, seats: Sequence[Outcomes]) -> dict[str, float]:
    scalars = {
        "evaluation/rating": rating.elo,
        "evaluation/points_from_earlier": rating.points.value,
    }
    for seat, outcomes in enumerate(seats, start=1):
        for name, count in dataclasses.asdict(outcomes).items() if outcomes.games else ():
            scalars[f"evaluation_seat_{seat}/{name}"] = count / outcomes.games
    return scalars
