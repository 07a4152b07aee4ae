"""The verdict: the summary that a run prints at its end. Each line states a measured fact."""

import collections
import math
import statistics
from collections.abc import Sequence

from keras_a3c.console import figure
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.checks.early_endings import leads_only_by_crashing
from keras_a3c.estimates import p_value_of_difference
from keras_a3c.evaluation.baseline import describe_baseline
from keras_a3c.evaluation.limits import describe_limit
from keras_a3c.evaluation.scores import (
    Evaluation,
    describe_lengths,
    describe_repeats,
    describe_score,
    describe_shortfalls,
)
from keras_a3c.storage.checkpoint import Score
from keras_a3c.training.planning.plan import Plan
from keras_a3c.training.selection.best import Tested
from keras_a3c.training.stopping import EarlyStopping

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
_MANY_HORIZONS = 10  # an episode is long if it lasts this many times 1 / (1 - gamma) steps


def verdict(
    plan: Plan,
    training: Sequence[float],
    stopping: EarlyStopping,
    score: Score | None,
    tested: Tested | None,
) -> str:
    """Returns the verdict's lines as one string.

    Args:
        training: the scores of the latest training episodes.
        tested: the test that `score` summarises, if it was played since the run last resumed.
    """
    test, demands = tested.result if tested else None, plan.extensions.demands()
    limits = test.constraints if test else {}
    summaries = [each.summary(tested) for each in plan.extensions]
    before = [line for each in summaries for line in each.before if line]
    lines = [
        *before,
        describe_shortfalls(test) if test else None,
        describe_score(score) if score else "The policy was not tested, so it has no score.",
        _repeats(tested) if tested else None,
        *(describe_limit(name, limit) for name, limit in limits.items()),
        describe_baseline(test.baseline) if test and test.baseline else None,
    ]
    if not (test and test.baseline) and not demands.hides_random_play:
        lines.append(against_random_play(tested, plan.random_episodes, plan.config.gamma))
    if not demands.hides_scores:
        random_scores = [episode.score for episode in plan.random_episodes]
        lines += [
            describe_lengths(test) if test else None,
            None if before else _dominant_score(training),
            None if training or test or plan.kind.episode_limit else NEVER_ENDS,
            _trend(stopping),
            None if before else _advice(plan, training, stopping, tested),
            _gap(plan, training, test, random_scores) if test else None,
        ]
    lines += [line for each in summaries for line in each.after]
    return "\n".join(filter(None, lines))


def _repeats(tested: Tested) -> str | None:
    if not (period := tested.result.repeats_after):
        return None
    if not tested.reused:
        return describe_repeats(period)
    return (
        f"{describe_repeats(period)} {tested.reused:,} of the test's also had a part in choosing "
        "the policy, which flatters its score. Test it on other data with evaluate --env_kwargs."
    )


def against_random_play(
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


def _dominant_score(training: Sequence[float]) -> str | None:
    """Points out that nearly all training episodes had the same score, if they did."""
    if (episodes := len(training)) < _MIN_EPISODES:
        return None
    [(usual, count)] = collections.Counter(training).most_common(1)
    if count < _DOMINANT_SHARE * episodes:
        return None
    others = f"only {episodes - count:,}" if count < episodes else "none"
    fact = f"{others} of the last {episodes:,} training episodes scored anything but {usual:g}."
    # If the other scores are below 0, then penalties were rare, and not rewards.
    is_sparse = usual == 0 and sum(training) >= 0
    return f"Rewards were rare: {fact}" if is_sparse else fact.capitalize()


def _trend(stopping: EarlyStopping) -> str | None:
    """Judges the evaluations as early stopping does, also in a run with a given length."""
    if (step := stopping.improved_at) is None:
        return None
    if stopping.is_improving and not stopping.reason:
        return f"The run was still improving: its last clear gain came at step {step:,}."
    return f"The last clear gain came at step {step:,}."


def _advice(
    plan: Plan, training: Sequence[float], stopping: EarlyStopping, tested: Tested | None
) -> str | None:
    """Names a setting that may help a run that has stopped improving, if the run points to one."""
    config = plan.config
    if tested is None or not stopping.reason:
        return None
    if _dominant_score(training):
        may_help = plan.workload.sends_steps and not (
            config.exploration_bonus or stopping.improved_at
        )
        return "To search for a rare reward, try --exploration_bonus=1." if may_help else None
    is_plain = config.core == "lstm" and not (config.preset or config.load or config.pick_from)
    if stopping.improved_at is None and is_plain and not plan.kind.images:
        return (
            "Its episodes' scores varied, yet it learned nothing from them. If the right action "
            "depends on earlier observations, try --preset=memory."
        )
    length = statistics.fmean(episode.length for episode in tested.episodes)
    if round(length * (leak := 1 - config.gamma), 6) >= _MANY_HORIZONS:
        return (
            f"With --gamma={config.gamma:g} it looks about {1 / leak:,.0f} steps "
            f"ahead. If actions pay off later than that, try --gamma={1 - leak / 2:g}."
        )
    return None


def _gap(
    plan: Plan, training: Sequence[float], test: Evaluation, random_scores: list[float]
) -> str | None:
    """Points out a wide gap between the test and the last training episodes on the same task."""
    if plan.config.eval_env_kwargs or len(latest := training[len(training) * 4 // 5 :]) < 2:
        return None
    late, baseline = statistics.fmean(latest), statistics.fmean(random_scores or [0])
    distance = max(abs(test.mean - baseline), abs(late - baseline))
    is_wide = abs(test.mean - late) > _WIDE_GAP * distance
    if not is_wide or p_value_of_difference(test.scores, latest) >= _P_CLEAR:
        return None
    side = "above" if late > test.mean else "below"
    fact = f"The last training episodes scored {figure(late)}, far {side} the test."
    if plan.probed.has_curriculum:
        return f"{fact} They follow set_training_step, and the test does not."
    if late > test.mean and plan.config.greedy:
        return f"{fact} They sample their actions, and --greedy made the export greedy."
    return fact
