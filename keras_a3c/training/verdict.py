"""The few plain lines with which a run ends: how good, whether still improving, and what next.

Low entropy, a poor value and episodes cut by the limit are all normal in some task that has been
solved. So they lead to advice only in a run that is also stuck.
"""

import math

from gymnasium import spaces

from keras_a3c.console import figure
from keras_a3c.training.digest import Digest, Tally
from keras_a3c.training.plan import Plan

NEVER_ENDS = (
    "If episodes never end, pass --max_episode_length, so that there are scores and evaluations "
    "are short."
)
_STANDARD_ERRORS = 3.0  # between two means that count as different
_FEWEST_UPDATES = 20  # in the second half of a run, for its logs to show a pattern
# The entropy that counts as gone: against 0.69 for a coin, and at a tenth of the first deviation.
_GONE_PER_CHOICE = 0.1
_GONE_PER_NUMBER = math.log(0.05 * math.sqrt(2 * math.pi * math.e))


def verdict(
    plan: Plan, digest: Digest, best_score: float | None, solved: bool, run_dir: str
) -> str:
    """`run_dir` is as it should be typed."""
    late, earlier = digest.over("score", 0.8, 1), digest.over("score", 0.6, 0.8)
    if not late.count:
        late, earlier = digest.over("score", 0, 1), Tally()
    baseline, baseline_name = Tally.of(e.score for e in plan.findings.episodes), "random play"
    if not baseline.count and earlier.count and not (plan.resumed or plan.loaded):
        baseline, baseline_name = digest.first_scores, "the first training episodes"

    scores = {
        "in evaluation": best_score,
        "in the last training episodes": late.mean if late.count else None,
    }
    parts = [f"{figure(score)} {where}" for where, score in scores.items() if score is not None]
    against = f", against {figure(baseline.mean)} for {baseline_name}" if baseline.count else ""
    lines = [f"Score: {' and '.join(parts)}{against}."] if parts else []
    if not late.count:
        hint = "" if plan.kind.episode_limit else f" {NEVER_ENDS}"
        return "\n".join([*lines, f"No training episode ended.{hint}"])

    trend = _compare(late, earlier)
    if trend and abs(late.mean - earlier.mean) < 0.02 * abs(late.mean - baseline.mean):
        trend = 0  # certain, but too small to matter
    learned = not baseline.count or _compare(late, baseline) > 0
    if not earlier.count:
        lines.append("Too few episodes ended to tell whether training was still improving.")
    elif trend:
        lines.append(
            f"Training was {'still improving' if trend > 0 else 'getting worse'} at the end."
        )
    elif learned:
        lines.append("Training was no longer clearly improving.")
    else:
        lines.append(f"Training did not clearly beat {baseline_name}, and was not improving.")
    advice = None
    if not solved:
        advice = _sampling_advice(plan, late, baseline, best_score, run_dir)
    if not (solved or advice or trend > 0):
        advice = _stuck_advice(plan, digest, late, baseline, learned)
    return "\n".join([*lines, f"Try next: {advice}"] if advice else lines)


def _compare(a: Tally, b: Tally) -> int:
    """Returns 1 if `a`'s mean is clearly the higher, -1 if `b`'s is, and else 0."""
    if not (a.count and b.count):
        return 0
    # A few equal scores say little of the spread, so each side has at least part of the other's.
    error = math.hypot(
        *(max(x.std, y.std / x.count) / math.sqrt(x.count) for x, y in ((a, b), (b, a)))
    )
    margin = _STANDARD_ERRORS * error + 1e-9 * abs(b.mean)
    return (a.mean > b.mean + margin) - (a.mean < b.mean - margin)


def _sampling_advice(
    plan: Plan, late: Tally, baseline: Tally, best_score: float | None, run_dir: str
) -> str | None:
    """Training episodes sample their actions, so they show what sampling scores."""
    config = plan.config
    if best_score is None or not config.greedy or config.eval_env_kwargs or late.count < 10:
        return None
    noise = late.std * math.sqrt(1 / late.count + 1 / max(1, config.eval_episodes))
    gain = abs(late.mean - baseline.mean) if baseline.count else 0
    if late.mean - best_score <= max(2.5 * noise, 0.25 * gain, 0.1 * abs(late.mean)):
        return None
    return (
        f"the policy scores {figure(late.mean)} when it samples its actions, but the export is "
        f"greedy and scores {figure(best_score)}. Export the sampling one with: keras-a3c export "
        f"{run_dir} --checkpoint=latest --nogreedy"
    )


def _stuck_advice(
    plan: Plan, digest: Digest, late: Tally, baseline: Tally, learned: bool
) -> str | None:
    explained = digest.over("explained_variance", 0.5, 1)
    if digest.over("entropy", 0.5, 1).count < _FEWEST_UPDATES:
        return None
    # Earlier episodes that scored far above any late one show that it settled for too little.
    highest = digest.over("score", 0, 1).highest
    settled_low = highest - late.highest > 0.5 * (highest - min(baseline.mean, late.mean)) > 0
    entropy_gone = digest.over("entropy", 0.1, 0.3).mean < _entropy_gone(plan)
    entropy_gone &= "entropy_coef" in plan.algorithm.flags
    if entropy_gone and not digest.first_step and (settled_low or not learned):
        return (
            "the policy stopped exploring early in the run. Raise --entropy_coef from "
            f"{plan.config.entropy_coef:g}, or lower --learning_rate from "
            f"{plan.config.learning_rate:g}."
        )
    if learned:
        return None
    value_is_blind = explained.mean < 0.1
    cut = digest.over("truncated", 0.5, 1).mean
    # Where scores vary and the value cannot tell why, the limit is not the first suspect.
    is_noise = value_is_blind and late.std > 0.01 * abs(late.mean)
    if cut > 0.8 and plan.kind.episode_limit and not is_noise:
        return (
            f"{cut:.0%} of episodes were cut off at the limit of {plan.kind.episode_limit:,} "
            "steps. If the goal lies further away, raise --max_episode_length (or a factory's own "
            "limit), or reward progress towards it."
        )
    if value_is_blind:
        return (
            "the value explained almost none of the returns, so the rewards look like noise to "
            "the agent. Check that the observation shows what they depend on."
        )
    return None


def _entropy_gone(plan: Plan) -> float:
    return sum(
        leaf.size * (_GONE_PER_NUMBER if isinstance(leaf.space, spaces.Box) else _GONE_PER_CHOICE)
        for leaf in plan.env_spaces.actions
    )
