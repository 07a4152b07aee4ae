"""Counts the games that a policy has won, drawn and lost against an opponent."""

import collections
import dataclasses
from collections.abc import Sequence

from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.checks.games import is_unfinished

_MIN_REPEATS = 5  # before it is pointed out that players who never sample may repeat a game


@dataclasses.dataclass(frozen=True)
class Outcomes:
    """How a policy's games in one seat ended. An `unfinished` one was truncated with no winner."""

    wins: int = 0
    draws: int = 0
    losses: int = 0
    unfinished: int = 0

    @property
    def games(self) -> int:
        return self.wins + self.draws + self.losses + self.unfinished


def outcome_of(episode: Episode) -> str:
    """Names a field of `Outcomes`. The highest return wins, unless every seat has it."""
    if is_unfinished(episode):
        return "unfinished"
    returns = [each for each in episode.returns if each is not None]
    if episode.score < max(returns):
        return "losses"
    return "wins" if episode.score > min(returns) else "draws"


def count_outcomes(episodes: Sequence[Episode]) -> list[Outcomes]:
    """Returns the outcomes in each seat, or nothing if the episodes had no opponent.

    Different roles have no winner, because their returns have no common scale.
    """
    if not episodes or episodes[0].seat is None or episodes[0].roles.differ:
        return []
    return [
        Outcomes(**collections.Counter(outcome_of(each) for each in episodes if each.seat == seat))
        for seat in range(len(episodes[0].returns))
    ]


def describe_outcomes(seats: Sequence[Outcomes], lengths: Sequence[int], opponent: str) -> str:
    """`lengths` are those of the games, in which the policy took each seat in turn."""
    counts = (
        f"in seat {seat} it won {each.wins:,}, drew {each.draws:,} and lost {each.losses:,}"
        for seat, each in enumerate(seats, start=1)
        if each.games
    )
    sentence = f"Against {opponent}, {'; '.join(counts)}."
    if unfinished := sum(each.unfinished for each in seats):
        sentence += f" {unfinished:,} games were truncated with no winner, and are no draws."
    is_alike = not unfinished and all(
        each.games in dataclasses.astuple(each) and len(set(lengths[seat :: len(seats)])) == 1
        for seat, each in enumerate(seats)
    )
    if is_alike and len(lengths) >= _MIN_REPEATS * len(seats):
        sentence += " In each seat, all games had one length and one result, and may be one game."
    return sentence
