"""The verdict: the summary that a run prints at its end. Each line states a measured fact."""

import math
import statistics
from collections.abc import Sequence

import numpy as np

from keras_a3c.console import figure
from keras_a3c.datasets.comparing import clone_warning
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.checks.early_endings import leads_only_by_crashing
from keras_a3c.estimates import p_value_of_difference
from keras_a3c.evaluation.baseline import describe_baseline, describe_faults
from keras_a3c.evaluation.limits import describe_limit
from keras_a3c.evaluation.outcomes import describe_outcomes
from keras_a3c.evaluation.scores import (
    Evaluation,
    describe_lengths,
    describe_repeats,
    describe_score,
)
from keras_a3c.settings.limits import limits_of
from keras_a3c.settings.policy_names import RANDOM
from keras_a3c.storage.checkpoint import Score
from keras_a3c.training.planning.plan import Plan
from keras_a3c.training.selection.best import Tested
from keras_a3c.training.selection.league import League
from keras_a3c.training.trend import TrainingCurves, TrainingScores, Trend

NEVER_ENDS = (
    "If episodes never end, pass --max_episode_length, so that there are scores and evaluations "
    "are short."
)
_P_CLEAR = 0.01  # a difference is called clear below this p-value
# A score is reported as dominant if this share of the training episodes had it, of at least ten.
_DOMINANT_SHARE, _MIN_EPISODES = 0.9, 10
_MIN_RANDOM = 5  # fewer episodes of random play than this are too few to estimate their noise
# A gap between the training and test scores is wide if it exceeds this share of the larger of their
# distances from random play.
_WIDE_GAP = 0.5
# A change in the training scores is no trend below this share of both their size and their range.
_NEGLIGIBLE_CHANGE = 0.01


def verdict(
    plan: Plan,
    training: TrainingCurves,
    score: Score | None,
    tested: Tested | None,
    league: League | None = None,
    about_clone: str = "",
) -> str:
    """Returns the verdict's lines as one string.

    Args:
        tested: the test that `score` summarises, if it was played since the run last resumed.
        league: a game's ratings, which say what its training scores cannot.
        about_clone: says that the clone of a log failed, which also explains rare rewards.
    """
    test = tested.result if tested else None
    limits = test.constraints if test else {}
    lines = [
        about_clone,
        _shortfalls(test) if test else None,
        describe_score(score) if score else "The policy was not tested, so it has no score.",
        _repeats(tested) if tested else None,
        *(describe_limit(name, limit) for name, limit in limits.items()),
        describe_baseline(test.baseline) if test and test.baseline else None,
    ]
    if test and (opponent := plan.guides.opponent):
        lines.append(describe_outcomes(test.seats, test.lengths, opponent.name))
    # Random play had only itself as an opponent.
    if not (test and test.baseline) and plan.config.opponent in (None, RANDOM):
        lines.append(_against_random_play(tested, plan.random_episodes, plan.config.gamma))
    if plan.config.opponent:
        lines.append(_rating(league) if league and plan.guides.opponent else None)
    else:
        random_scores = [episode.score for episode in plan.random_episodes]
        lines += [
            describe_lengths(test) if test else None,
            None if about_clone else _dominant_score(training.scores),
            _trend(
                plan, training, random_scores, may_never_end=not (test or plan.kind.episode_limit)
            ),
            _gap(plan, training.scores, test, random_scores) if test else None,
        ]
    return "\n".join(filter(None, lines))


def gap_to_log(plan: Plan, episodes: Sequence[Episode]) -> str:
    """Returns a warning if a policy's episodes score far below those of the run's log."""
    if plan.guides.log is None or plan.config.eval_env_kwargs:
        return ""
    return clone_warning(plan.guides.log, episodes, plan.random_episodes) or ""


def _shortfalls(test: Evaluation) -> str:
    """Says what the user asked for and did not get, which has to come first."""
    sentences = [describe_faults(test.baseline)] if test.baseline else []
    has_fair_baseline = not any(sentences)
    for name, limit in test.constraints.items():
        if limit.mean > limit.limit:
            fault = "breaks" if limit.is_broken else "is not shown to keep"
            sentences.append(f"The policy {fault} the limit on {name!r}.")
    if (baseline := test.baseline) and has_fair_baseline and not baseline.is_beaten:
        sentences.append(f"The policy {baseline.judgement} its baseline, {baseline.name}.")
    return " ".join(filter(None, sentences))


def _repeats(tested: Tested) -> str | None:
    if not (period := tested.result.repeats_after):
        return None
    if not tested.reused:
        return describe_repeats(period)
    return (
        f"{describe_repeats(period)} {tested.reused:,} of the test's also had a part in choosing "
        "the policy, which flatters its score. Test it on other data with evaluate --env_kwargs."
    )


def _against_random_play(
    tested: Tested | None, episodes: Sequence[Episode], gamma: float
) -> str | None:
    """Compares the test with the `episodes` of random play."""
    if not (scores := [episode.score for episode in episodes]):
        return None
    mean = statistics.fmean(scores)
    played = f"{figure(mean)} over {len(scores):,} episode{'s' * (len(scores) > 1)}"
    if tested is None:
        return f"Random play scored {played}."
    if leads_only_by_crashing(episodes, tested.episodes, gamma):
        return f"Random play scores more ({played}), but only because it crashes sooner."
    test = tested.result
    if math.isclose(test.mean, mean):
        return f"That is the same as random play ({played})."
    if test.constraints and test.mean < mean:
        return f"Random play, which ignores the limits, scored {played}."
    side = "ahead of" if test.mean > mean else "behind"
    if p_value_of_difference(test.scores, scores) < _P_CLEAR:
        return f"That is clearly {side} random play ({played})."
    if len(scores) < _MIN_RANDOM:
        return f"That is {side} random play ({played}), but so few are only a rough guide."
    return f"That is {side} random play ({played}), but by no more than the noise."


def _rating(league: League) -> str | None:
    if league.rating is None or (points := league.points) is None:
        return None
    interval = (
        ""
        if points.interval is None
        else " (95% interval {:.0%} to {:.0%})".format(*points.interval)
    )
    return (
        f"The last rating was {league.rating:,.0f} Elo, where the run began at 0. The last "
        f"policies took {points.value:.0%} of the points from earlier ones{interval}."
    )


def _dominant_score(training: TrainingScores) -> str | None:
    """Points out that nearly all training episodes had the same score, if they did."""
    if (episodes := training.episodes) < _MIN_EPISODES:
        return None
    [(usual, count)] = training.frequencies.most_common(1)
    if count < _DOMINANT_SHARE * episodes:
        return None
    others = f"only {episodes - count:,}" if count < episodes else "none"
    fact = f"{others} of the last {episodes:,} training episodes scored anything but {usual:g}."
    # If the other scores are below 0, then penalties were rare, and not rewards.
    is_sparse = usual == 0 and sum(training.means(1)) >= 0
    return f"Rewards were rare: {fact}" if is_sparse else fact.capitalize()


def _trend(
    plan: Plan, training: TrainingCurves, random_scores: list[float], *, may_never_end: bool
) -> str | None:
    """Says which way the training scores were going."""
    scores = training.scores
    if not scores.steps:  # the run resumed only to finish its test
        return None
    since = f" in the {scores.steps:,} steps since the run resumed" if training.first_step else ""
    if not scores.episodes:
        advice = f" {NEVER_ENDS}" if may_never_end and not since else ""
        return f"No training episode ended{since}.{advice}"
    if (trend := scores.trend()) is None:
        return f"Too few training episodes ended{since} to show a trend."
    means, steps = (figure(trend.early), figure(trend.late)), f"the last {trend.steps:,} steps"
    spread = np.ptp([*scores.means(1), *random_scores])
    negligible = _NEGLIGIBLE_CHANGE * min(spread, max(abs(trend.early), abs(trend.late)))
    if not trend.is_clear or abs(trend.late - trend.early) <= negligible or means[0] == means[1]:
        return "Training scores had no clear trend over {}: {}, and then {}.".format(steps, *means)
    if lengths := _lengths_that_explain_a_fall(trend, training):
        return (
            "Training scores fell from {} to {} over {}, but only because ".format(*means, steps)
            + f"episodes grew from {lengths.early:,.0f} steps to {lengths.late:,.0f}."
        )
    # Keeping a limit may cost score, so a fall is then no sign of a worse policy.
    fall = "falling" if limits_of(plan.config) else "getting worse"
    way = "improving" if trend.slope.value > 0 else fall
    if trend.steps == scores.steps:
        overall = "Training scores were {} overall, from {} to {}.".format(way, *means)
        return f"{overall} The end alone shows no clear trend."
    way = f"still {way}" if trend.slope.value > 0 else way
    return "Training scores were {}: from {} to {} over {}.".format(way, *means, steps)


def _lengths_that_explain_a_fall(trend: Trend, training: TrainingCurves) -> Trend | None:
    """Returns the lengths' trend, if scores fell although the mean reward of a step rose."""
    lengths = training.lengths.fit(trend.share)
    if lengths and trend.late < trend.early and lengths.late > lengths.early:
        return lengths if trend.late / lengths.late > trend.early / lengths.early else None
    return None


def _gap(
    plan: Plan, training: TrainingScores, test: Evaluation, random_scores: list[float]
) -> str | None:
    """Points out a wide gap between the test and the last training episodes on the same task."""
    if plan.config.eval_env_kwargs or not (latest := training.means(0.2)):
        return None
    late, baseline = statistics.fmean(latest), statistics.fmean(random_scores or [0])
    distance = max(abs(test.mean - baseline), abs(late - baseline))
    is_wide = abs(test.mean - late) > _WIDE_GAP * distance
    if not is_wide or p_value_of_difference(test.scores, latest) >= _P_CLEAR:
        return None
    side = "above" if late > test.mean else "below"
    fact = f"The last training episodes scored {figure(late)}, far {side} the test."
    if plan.findings.has_curriculum:
        return f"{fact} They follow set_training_step, and the test does not."
    if late > test.mean and plan.config.greedy:
        return f"{fact} They sample their actions, and --greedy made the export greedy."
    return fact
