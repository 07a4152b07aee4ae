"""Chooses a game's best policy by matches, since every good one may beat the run's opponent."""

import weakref

import numpy as np

from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.estimates import Estimate
from keras_a3c.extensions.self_play.ladder import EloLadder, Rating, points_of
from keras_a3c.seeds import Stream
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.training.selection.requests import Procedure, next_total
from keras_a3c.training.selection.selector import Candidate, Selector

_FIRST_GAMES_IN_EACH_SEAT = 8  # of a match, which are played whatever they cost
_MOST_GAMES_FOR_SCORE = 100
_LEAST_ELO_GAIN = 60  # of an improvement
# The incumbent stays the best below this two-sided p-value. It is small, because a later policy
# that is as good in a match is usually harder to exploit.
_P_WORSE = 0.02


class GameSelector(Selector):
    """A candidate plays the opponent for a score, its rival for a rating, then the incumbent."""

    def __init__(self, config: ResolvedConfig, best: Candidate | None, ladder: EloLadder) -> None:
        super().__init__(config, best)
        self._first_episodes, self._decides_the_end = self._full_evaluation, False
        self.ratings = weakref.WeakKeyDictionary[Candidate, Rating]()
        self._ladder, self._budget.group = ladder, ladder.seats

    def reconsider(self, max_steps: float) -> Procedure[None]:
        """Does nothing, because the best policy has already had its match with the incumbent."""
        self._budget.left = max_steps
        yield from ()

    def _is_not_worse(self, candidate: Candidate) -> Procedure[bool]:
        if candidate in self.ratings:  # the run's last weights may have been evaluated already
            return candidate is self.best
        budget, incumbent, max_steps = self._budget, self._incumbent, self._budget.left
        weights, episodes = candidate.weights, candidate.episodes
        yield from budget.play(weights, Stream.EVALUATION, episodes, self._first_episodes)
        if self._is_adaptive:
            total = min(_MOST_GAMES_FOR_SCORE, budget.affordable_episodes() // 5)
            yield from budget.play(weights, Stream.EVALUATION, episodes, total)
        rival = self._ladder.rival_at(weights.step)
        games = yield from self._match(candidate, rival.vector, keep=0.4 * max_steps)
        self.ratings[candidate] = Rating.of(rival, games)
        if incumbent is None:
            self._incumbent = candidate
            return True
        lead = _lead((yield from self._match(candidate, incumbent.weights.vector, keep=0.0)))
        if lead.lower_bound >= 0:
            self._incumbent = candidate
        return lead.value >= 0 or lead.p_value > _P_WORSE

    def _clearly_beats(self, candidate: Candidate, earlier: Candidate) -> bool:
        rating = self.ratings[candidate]
        # A policy from before a resume has no rating of its own, so the latest stands in.
        earliers = self.ratings.setdefault(earlier, rating._replace(elo=self._ladder.rating or 0.0))
        return rating.elo > earliers.elo + _LEAST_ELO_GAIN

    def _match(
        self, candidate: Candidate, other: np.ndarray, *, keep: float
    ) -> Procedure[list[Episode]]:
        """Plays against `other` weights until only `keep` of the budget is left."""
        budget, games = self._budget, list[Episode]()
        both = candidate.weights._replace(vector=np.concatenate([candidate.weights.vector, other]))
        budget.left -= keep
        total: int | None = _FIRST_GAMES_IN_EACH_SEAT * self._ladder.seats
        while total:
            yield from budget.play(both, Stream.MATCHES, games, total)
            total = next_total(total, budget.affordable_episodes())
        budget.left += keep
        return games


def _lead(games: list[Episode]) -> Estimate:
    points = points_of(games)
    return points._replace(value=points.value - 0.5)
