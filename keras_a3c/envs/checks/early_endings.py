"""Recognises a task in which a crash scores more than surviving, because every step costs.

A score is an undiscounted sum, so a long episode of small costs can total more than the penalty for
a crash. The agent learns from discounted returns, by which the crash is far worse.
"""

import statistics
from collections.abc import Sequence

import numpy as np

from keras_a3c.console import figure
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.estimates import Estimate

_STANDARD_ERRORS = 3  # by which an ending has to pay less than other steps, to count as a penalty
_MIN_ENDINGS = 10  # of random play, before its rewards are judged
_USUAL_TIME_LIMIT = 1000  # steps, which stands in where the environment's own is not known


def discounted_returns(episodes: Sequence[Episode], gamma: float) -> np.ndarray:
    """Approximates each episode's discounted return, as if all steps but its last paid alike."""
    steps_before_last = np.array([each.length - 1 for each in episodes])
    last_discounts = gamma**steps_before_last
    discount_sums = (1 - last_discounts) / (1 - gamma) if gamma < 1 else steps_before_last
    last_rewards = np.array([each.last_reward for each in episodes])
    return np.asarray(discount_sums * _running_rewards(episodes) + last_discounts * last_rewards)


def leads_only_by_crashing(
    leading: Sequence[Episode], other: Sequence[Episode], gamma: float
) -> bool:
    """Whether `leading` has the higher score only because its episodes end sooner, by a penalty.

    That holds if `other` would not be behind without the costs of its further steps, and has the
    higher discounted return. Reaching a goal sooner is no crash, since a goal is not punished.
    """
    (score, length), (others_score, others_length) = (
        np.mean([(each.score, each.length) for each in side], axis=0) for side in (leading, other)
    )
    if not (score > others_score and length < others_length and _ends_by_penalty(leading)):
        return False
    further_steps = (others_length - length) * _running_rewards(other).mean()
    returns, others = (discounted_returns(side, gamma).mean() for side in (leading, other))
    return bool(others_score - further_steps >= score and others > returns)


def crash_warning(episodes: Sequence[Episode], time_limit: int | None) -> str | None:
    """Takes episodes of random play in which no reward was above 0."""
    ended = [each for each in episodes if not each.truncated and each.length > 1]
    if len(ended) < _MIN_ENDINGS or len({each.length for each in ended}) == 1:
        return None
    step_cost = -_running_rewards(ended).mean()
    penalty = -statistics.fmean(each.last_reward for each in ended)
    if not _ends_by_penalty(ended) or step_cost * (time_limit or _USUAL_TIME_LIMIT) <= penalty:
        return None
    return (
        f"Every step costs, about {figure(step_cost)} in random play, and an episode can end early "
        f"for a penalty of {figure(penalty)}. So crashing at once may score more than surviving "
        f"for {penalty / step_cost:,.0f} steps. Add a constant to each step's reward, or raise the "
        "penalty."
    )


def _running_rewards(episodes: Sequence[Episode]) -> np.ndarray:
    """Returns each episode's mean reward over the steps before its last, or 0 if it has none."""
    return np.array([(e.score - e.last_reward) / max(1, e.length - 1) for e in episodes])


def _ends_by_penalty(episodes: Sequence[Episode]) -> bool:
    """Whether the steps that terminated episodes paid clearly less than the steps before them."""
    if not (ended := [each for each in episodes if not each.truncated]):
        return False
    last, running = [each.last_reward for each in ended], _running_rewards(ended)
    drop = Estimate.of_mean(np.where(np.isclose(last, running), 0, running - last))
    return drop.value > _STANDARD_ERRORS * drop.standard_error
