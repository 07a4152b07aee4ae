"""The few plain lines with which a run ends. Each states something that was measured."""

import statistics

from keras_a3c.console import figure
from keras_a3c.estimates import p_value_of_difference
from keras_a3c.evaluation.scores import Evaluation, describe_score
from keras_a3c.storage.checkpoint import Score
from keras_a3c.training.plan import Plan
from keras_a3c.training.trend import TrainingScores

NEVER_ENDS = (
    "If episodes never end, pass --max_episode_length, so that there are scores and evaluations "
    "are short."
)
_CLEAR = 0.01  # a p-value
_NEARLY_ALL, _FEWEST_EPISODES = 0.9, 10  # that have one and the same score, where others are rare
_WIDE_GAP = 0.5  # between training and the test, of how far either is from random play


def verdict(
    plan: Plan, training: TrainingScores, score: Score | None, test: Evaluation | None, run_dir: str
) -> str:
    """`test` has the episodes behind `score`, and `run_dir` is as it should be typed."""
    lines = [
        describe_score(score) if score else "The policy was not tested, so it has no score.",
        _against_random_play(test, plan.random_scores),
        _rarity(training),
        _trend(training, may_never_end=not (test or plan.kind.episode_limit)),
        _gap(plan, training, test, run_dir) if test else None,
    ]
    return "\n".join(filter(None, lines))


def _against_random_play(test: Evaluation | None, scores: list[float]) -> str | None:
    if not scores:
        return None
    mean = statistics.fmean(scores)
    played = f"{figure(mean)} over {len(scores):,} episode{'s' * (len(scores) > 1)}"
    if test is None:
        return f"Random play scored {played}."
    if figure(test.mean) == figure(mean):
        return f"That is the same as random play ({played})."
    side = "ahead of" if test.mean > mean else "behind"
    if p_value_of_difference(test.scores, scores) < _CLEAR:
        return f"That is clearly {side} random play ({played})."
    return f"That is {side} random play ({played}), but by no more than the noise."


def _rarity(training: TrainingScores) -> str | None:
    if (episodes := training.episodes) < _FEWEST_EPISODES:
        return None
    [(usual, count)] = training.frequencies.most_common(1)
    if count < _NEARLY_ALL * episodes:
        return None
    others = f"only {episodes - count:,}" if count < episodes else "none"
    fact = f"{others} of the last {episodes:,} training episodes scored anything but {usual:g}."
    return f"Rewards were rare: {fact}" if usual == 0 else fact.capitalize()


def _trend(training: TrainingScores, *, may_never_end: bool) -> str:
    if not training.episodes:
        return "No training episode ended." + (f" {NEVER_ENDS}" if may_never_end else "")
    if (trend := training.trend()) is None:
        return "Too few training episodes ended to show a trend."
    means, steps = (figure(trend.early), figure(trend.late)), f"the last {trend.steps:,} steps"
    if not trend.is_clear:
        return "Training scores had no clear trend over {}: {}, and then {}.".format(steps, *means)
    way = "still improving" if trend.slope.value > 0 else "getting worse"
    return "Training scores were {}: from {} to {} over {}.".format(way, *means, steps)


def _gap(plan: Plan, training: TrainingScores, test: Evaluation, run_dir: str) -> str | None:
    """Points out a test that is nothing like the training episodes of the same environment."""
    if plan.config.eval_env_kwargs or not (latest := training.means(0.2)):
        return None
    late, floor = statistics.fmean(latest), statistics.fmean(plan.random_scores or [0])
    wide = _WIDE_GAP * max(abs(test.mean - floor), abs(late - floor))
    if abs(test.mean - late) <= wide or p_value_of_difference(test.scores, latest) >= _CLEAR:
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
    if late < test.mean and (peak := max(training.means(1))) - late > wide / 2:
        return (
            f"{fact} Earlier ones scored {figure(peak)}. If that is because the environment gets "
            "harder as it is played, the test met an easier task: give the environment a method "
            "set_training_step."
        )
    return fact
