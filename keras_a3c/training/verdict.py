"""The verdict: the summary that a run prints at its end. Each line states a measured fact."""

import math
import statistics

from keras_a3c.console import figure
from keras_a3c.estimates import p_value_of_difference
from keras_a3c.evaluation.baseline import describe_baseline
from keras_a3c.evaluation.league import League
from keras_a3c.evaluation.limits import describe_limit
from keras_a3c.evaluation.outcomes import describe_outcomes
from keras_a3c.evaluation.scores import Evaluation, describe_score
from keras_a3c.settings.policy_names import RANDOM
from keras_a3c.storage.checkpoint import Score
from keras_a3c.training.plan import Plan
from keras_a3c.training.trend import TrainingScores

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


def verdict(
    plan: Plan,
    training: TrainingScores,
    score: Score | None,
    test: Evaluation | None,
    run_dir: str,
    league: League | None = None,
) -> str:
    """Returns the verdict's lines as one string.

    Args:
        test: the episodes that `score` summarises, if they were played since the run last resumed.
        run_dir: the run folder, quoted for use in a shell command.
        league: a game's ratings, which say what its training scores cannot.
    """
    limits = test.constraints if test else {}
    lines = [
        _shortfalls(test) if test else None,
        describe_score(score) if score else "The policy was not tested, so it has no score.",
        *(describe_limit(name, limit) for name, limit in limits.items()),
        describe_baseline(test.baseline) if test and test.baseline else None,
    ]
    if test and (opponent := plan.guides.opponent):
        lines.append(describe_outcomes(test.seats, test.lengths, opponent.name))
    # Random play had only itself as an opponent.
    if not (test and test.baseline) and plan.config.opponent in (None, RANDOM):
        lines.append(_against_random_play(test, plan.random_scores))
    if plan.config.opponent:
        lines.append(_rating(league) if league and plan.guides.opponent else None)
    else:
        lines += [
            _dominant_score(training),
            _trend(training, may_never_end=not (test or plan.kind.episode_limit)),
            _gap(plan, training, test, run_dir) if test else None,
        ]
    return "\n".join(filter(None, lines))


def _shortfalls(test: Evaluation) -> str:
    """Says what the user asked for and did not get, which has to come first."""
    sentences = []
    for name, limit in test.constraints.items():
        if limit.mean > limit.limit:
            fault = "breaks" if limit.is_broken else "is not shown to keep"
            sentences.append(f"The policy {fault} the limit on {name!r}.")
    if (baseline := test.baseline) and not baseline.is_beaten:
        sentences.append(f"The policy {baseline.judgement} its baseline, {baseline.name}.")
    return " ".join(sentences)


def _against_random_play(test: Evaluation | None, scores: list[float]) -> str | None:
    """Compares the test with the `scores` of random play."""
    if not scores:
        return None
    mean = statistics.fmean(scores)
    played = f"{figure(mean)} over {len(scores):,} episode{'s' * (len(scores) > 1)}"
    if test is None:
        return f"Random play scored {played}."
    if math.isclose(test.mean, mean):
        return f"That is the same as random play ({played})."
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


def _trend(training: TrainingScores, *, may_never_end: bool) -> str | None:
    """Says which way the training scores were going."""
    if not training.steps:  # the run resumed only to finish its test
        return None
    if not training.episodes:
        return "No training episode ended." + (f" {NEVER_ENDS}" if may_never_end else "")
    if (trend := training.trend()) is None:
        return "Too few training episodes ended to show a trend."
    means, steps = (figure(trend.early), figure(trend.late)), f"the last {trend.steps:,} steps"
    if not trend.is_clear:
        return "Training scores had no clear trend over {}: {}, and then {}.".format(steps, *means)
    way = "improving" if trend.slope.value > 0 else "getting worse"
    if trend.steps == training.steps:
        overall = "Training scores were {} overall, from {} to {}.".format(way, *means)
        return f"{overall} The end alone shows no clear trend."
    way = f"still {way}" if trend.slope.value > 0 else way
    return "Training scores were {}: from {} to {} over {}.".format(way, *means, steps)


def _gap(plan: Plan, training: TrainingScores, test: Evaluation, run_dir: str) -> str | None:
    """Points out a wide gap between the test and the last training episodes on the same task."""
    if plan.config.eval_env_kwargs or not (latest := training.means(0.2)):
        return None
    late, baseline = statistics.fmean(latest), statistics.fmean(plan.random_scores or [0])
    distance = max(abs(test.mean - baseline), abs(late - baseline))
    is_wide = abs(test.mean - late) > _WIDE_GAP * distance
    if not is_wide or p_value_of_difference(test.scores, latest) >= _P_CLEAR:
        return None
    side = "above" if late > test.mean else "below"
    fact = f"The last training episodes scored {figure(late)}, far {side} the test."
    if plan.findings.has_curriculum:
        return f"{fact} They follow set_training_step, and the test does not."
    if late > test.mean and plan.config.greedy:
        return (
            f"{fact} They sample their actions, and the export is greedy. To score a policy that "
            f"samples: keras-a3c evaluate {run_dir} --checkpoint=latest --nogreedy"
        )
    return fact
