"""Chooses how a team's roles are told apart, and reports on each of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.batches.interface import Description
from keras_a3c.envs.checks.games import seats_compete
from keras_a3c.envs.checks.probe import ProbeResult
from keras_a3c.envs.checks.roles import roles_compete
from keras_a3c.envs.spaces.leaves import TEAM_STATE
from keras_a3c.errors import ConfigError
from keras_a3c.evaluation.roles import episodes_by_role
from keras_a3c.evaluation.scores import collect
from keras_a3c.runtime.report import Report
from keras_a3c.settings.config import Config, chosen_settings
from keras_a3c.settings.policy_names import RANDOM
from keras_a3c.training.demands import Demands
from keras_a3c.training.extension import Extension, Metrics, Summary
from keras_a3c.training.facts import RunFacts
from keras_a3c.training.selection.best import Tested
from keras_a3c.training.selection.selector import Candidate
from keras_a3c.training.verdict import against_random_play


class TeamRoles(Extension):
    """Adds each role's curves and verdict to a run whose policy is told its role."""

    name = "roles"

    def __init__(self, facts: RunFacts) -> None:
        self._facts, self._roles = facts, facts.preprocessor.spaces.roles
        self._compete = self._roles.differ and bool(facts.config.opponent)
        self._ended: list[Episode] = []
        if self._compete and facts.config.stop_at_score is not None:
            raise ConfigError("--stop_at_score needs one score, but roles that compete have none.")

    @classmethod
    def choose_settings(
        cls, asked: Config, description: Description, probed: ProbeResult
    ) -> dict[str, dict[str, Any]]:
        chosen, choices = chosen_settings(asked), dict[str, dict[str, Any]]()
        roles, rewards = description.spaces.roles, probed.seat_rewards
        if "roles" not in chosen and description.agents > 1 and not description.takes_turns:
            if probed.agents_see_the_same:
                choices["some agents saw the same in random play"] = {"roles": "agents"}
            elif (
                not roles.are_told_apart
                and roles_compete(rewards, roles)
                and not seats_compete(probed.episodes, rewards, takes_turns=False)
            ):
                choices["the roles were paid for different things"] = {"roles": "names"}
        if "privileged" not in chosen and roles.differ and probed.has_state:
            choices["its roles each see a part of state()"] = {"privileged": TEAM_STATE}
        return choices

    @classmethod
    def for_run(cls, facts: RunFacts, info_names: Sequence[str]) -> Self | None:
        return cls(facts) if facts.preprocessor.spaces.roles.are_told_apart else None

    def announcement(self) -> str:
        return f"roles: {', '.join(self._roles.names):.300}"

    def demands(self) -> Demands:
        """Roles may do their best alone for long, before they learn to work together."""
        compete = self._compete
        return Demands(
            patience=self._roles.differ, hides_random_play=compete, has_no_one_score=compete
        )

    def before_update(self, reports: Sequence[Report], elapsed: float) -> None:
        self._ended = self._with_roles([x for report in reports for x in report.episodes])

    def after_update(self, steps: int, elapsed: float, *, has_learned: bool) -> Metrics:
        return {f"role_score/{name}": x for name, x in collect(self._ended).roles.items()}

    def add_evaluation(self, candidate: Candidate) -> Metrics:
        scores = collect(candidate.episodes).roles
        return {f"evaluation_role_score/{name}": mean for name, mean in scores.items()}

    def summary(self, tested: Tested | None) -> Summary:
        facts = self._facts
        if (
            not (tested and self._compete and facts.config.opponent == RANDOM)
            or tested.result.baseline
        ):
            return Summary()
        at_random, lines = episodes_by_role(self._with_roles(facts.random_episodes)), []
        for name, own in episodes_by_role(tested.episodes).items():
            if line := against_random_play(Tested(collect(own), own), at_random.get(name, []), 1.0):
                lines.append(f"As {name}: {line}")
        return Summary(after=lines)

    def _with_roles(self, episodes: Sequence[Episode]) -> list[Episode]:
        return [episode._replace(roles=self._roles) for episode in episodes]
