"""Each role's own score."""

from collections.abc import Mapping, Sequence
from typing import Any

from keras_a3c.console import with_interval
from keras_a3c.envs.batches.episode_tracker import Episode

_MOST_LISTED = 12  # of a team's roles, in a sentence


def episodes_by_role(episodes: Sequence[Episode]) -> dict[str, list[Episode]]:
    """Returns the episodes that the policy played in each role, with that role's score."""
    by_role = {name: list[Episode]() for each in episodes[:1] for name in each.roles.names}
    for episode in episodes:
        if len(by_role) == 1:
            by_role[episode.roles.names[0]].append(episode)
        elif by_role and episode.seat is not None:
            by_role[episode.roles.names[episode.seat]].append(episode)
        elif by_role:
            sides = episode.by_role()
            for own, score, info in zip(by_role.values(), sides.returns, sides.infos, strict=True):
                own += [] if score is None else [episode._replace(score=score, info=info)]
    return {name: own for name, own in by_role.items() if own}


def roles_compete(episodes: Sequence[Episode]) -> bool:
    """Whether different roles played against an opponent, so that their mean is no score."""
    return any(each.seat is not None and each.roles.differ for each in episodes[:1])


def describe_roles(scores: Mapping[str, Any]) -> str:
    """Takes each role's mean and interval. One role, or very many, need no sentence."""
    if not 1 < len(scores) <= _MOST_LISTED:
        return ""
    return f"By role: {'; '.join(f'{name} {with_interval(*x)}' for name, x in scores.items())}."
