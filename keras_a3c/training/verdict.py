"""The few plain lines with which a run ends. Each states something that was measured."""

import math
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
_FEW = 5  # episodes of random play, below which their noise is unknown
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
    if math.isclose(test.mean, mean):
        return f"That is the same as random play ({played})."
    side = "ahead of" if test.mean > mean else "behind"
    if p_value_of_difference(test.scores, scores) < _CLEAR:
        return f"That is clearly {side} random play ({played})."
    doubt = "by no more than the noise" if len(scores) >= _FEW else "so few are only a rough guide"
    return f"That is {side} random play ({played}), but {doubt}."


def _rarity(training: TrainingScores) -> str | None:
    if (episodes := training.episodes) < _FEWEST_EPISODES:
        return None
    [(usual, count)] = training.frequencies.most_common(1)
    if count < _NEARLY_ALL * episodes:
        return None
    others = f"only {episodes - count:,}" if count < episodes else "none"
    fact = f"{others} of the last {episodes:,} training episodes scored anything but {usual:g}."
    # Where the other scores are below 0, it is the penalties that were rare.
    is_sparse = usual == 0 and sum(training.means(1)) >= 0
    return f"Rewards were rare: {fact}" if is_sparse else fact.capitalize()


def _trend(training: TrainingScores, *, may_never_end: bool) -> str | None:
    if not training.steps:  # it resumed only to finish its test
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
    """Points out a test that is nothing like the training episodes of the same environment."""
    if plan.config.eval_env_kwargs or not (latest := training.means(0.2)):
        return None
    late, floor = statistics.fmean(latest), statistics.fmean(plan.random_scores or [0])
    is_wide = abs(test.mean - late) > _WIDE_GAP * max(abs(test.mean - floor), abs(late - floor))
    if not is_wide or p_value_of_difference(test.scores, latest) >= _CLEAR:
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
