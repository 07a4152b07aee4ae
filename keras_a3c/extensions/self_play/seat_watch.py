"""Warns if training shows a team to be a game, or a game to be a team."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from keras_a3c.console import warn
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.checks.games import seats_compete
from keras_a3c.envs.checks.probe import ProbeResult
from keras_a3c.runtime.report import Report
from keras_a3c.training.extension import Extension
from keras_a3c.training.facts import RunFacts

_GAMES_TO_WATCH = 50


class SeatWatch(Extension):
    """Judges on training episodes whether the seats compete, which random play may not show."""

    def __init__(self, probed: ProbeResult, *, has_opponent: bool) -> None:
        self._step_rewards, self._has_opponent = probed.seat_rewards, has_opponent
        self._games: list[Episode] = []
        self._first: Episode | None = None

    @classmethod
    def for_run(cls, facts: RunFacts, info_names: Sequence[str]) -> Self | None:
        has_opponent = bool(facts.config.opponent)
        # The returns of different roles have no common scale, so their sum shows nothing.
        applies = facts.kind.agents > 1 and not (
            has_opponent and facts.preprocessor.spaces.roles.differ
        )
        return cls(facts.probed, has_opponent=has_opponent) if applies else None

    def before_update(self, reports: Sequence[Report], elapsed: float) -> None:
        if warning := self.warning([each for report in reports for each in report.episodes]):
            warn(warning)

    def warning(self, episodes: Sequence[Episode]) -> str | None:
        """Takes in the latest episodes. It returns a warning at most once."""
        if len(self._games) >= _GAMES_TO_WATCH or not (episodes and episodes[0].returns):
            return None
        # Until some seat earns something else than the first did, the games show nothing.
        first = self._first = self._first or episodes[0]
        self._games += [x for x in episodes if set(x.returns) - {None, first.score}]
        if len(self._games) < _GAMES_TO_WATCH:
            return None
        compete = seats_compete(
            [first, *self._games], self._step_rewards, takes_turns=self._has_opponent
        )
        if self._has_opponent and not compete:
            return "The seats win and lose together. To score them as a team, pass --opponent=none."
        if compete and not self._has_opponent:
            return (
                "The seats' returns have a constant sum, so every score is the same. Pass "
                "--opponent=random."
            )
        return None
