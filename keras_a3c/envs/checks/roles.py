"""What random play shows of a team's roles: what they see, and whether they compete."""

import itertools
from collections.abc import Sequence

import numpy as np

from keras_a3c.envs.batches.interface import EnvBatch
from keras_a3c.envs.batches.team_batch import TeamBatch
from keras_a3c.envs.checks.games import digest
from keras_a3c.envs.spaces.privileged import team_state
from keras_a3c.envs.spaces.team import Roles
from keras_a3c.envs.spaces.validation import LeafChecker

_MIN_STEPS = 40
# Two roles compete if the changes in their rewards are correlated below this. Independent rewards
# seldom come within half of it.
_OPPOSED = -0.3


class ViewCheck:
    """Finds agents that act at once on the same changing observations, as in front of one screen.

    One policy would have to treat them alike, though their actions may mean different things.
    """

    def __init__(self, envs: EnvBatch) -> None:
        """Takes a batch of one copy."""
        self._envs, described = envs, envs.description
        watched = 0 if described.takes_turns or described.agents == 1 else described.agents
        self._views = [list[int | None]() for _ in range(watched)]

    def add(self) -> None:
        envs = self._envs
        for row, view in enumerate(self._views):
            view.append(digest(envs.observations, row) if envs.playing[row] else None)

    @property
    def are_the_same(self) -> bool:
        changing = [tuple(view) for view in self._views if len(set(view) - {None}) > 1]
        return len(set(changing)) < len(changing)


def has_working_state(envs: EnvBatch) -> bool:
    """Takes a batch that has been started. Many teams declare a state, but do not compute it."""
    if not (isinstance(envs, TeamBatch) and (state := team_state(envs.description.spaces))):
        return False
    try:
        envs.states([0], LeafChecker(state))
    except Exception:
        return False
    return True


def roles_compete(step_rewards: Sequence[Sequence[float]], roles: Roles) -> bool:
    """Whether one role tends to lose when another gains, though their sum need not be constant.

    It compares changes from step to step, because rewards that drift slowly correlate by chance.

    Args:
        step_rewards: `[steps, agents]`, with NaN for an agent that is absent.
    """
    rewards = np.ma.masked_invalid(np.reshape(step_rewards, (-1, len(roles.of_agents))))
    means = (rewards[:, roles.indices == role].mean(axis=1) for role in range(len(roles.names)))
    for pair in itertools.combinations([each.filled(np.nan) for each in means], 2):
        changes = np.diff(pair)
        changes = changes[:, np.isfinite(changes).all(axis=0)]  # while both roles are there
        both_vary = changes.shape[1] >= _MIN_STEPS and changes.std(axis=1).all()
        if both_vary and np.corrcoef(changes)[0, 1] < _OPPOSED:
            return True
    return False
