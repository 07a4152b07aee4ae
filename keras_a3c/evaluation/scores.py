"""The result of an evaluation, and the sentences that report a score."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping

import numpy as np

from keras_a3c.console import figure, with_interval
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.info import mean_numbers
from keras_a3c.estimates import Estimate
from keras_a3c.evaluation.baseline import Baseline, describe_baseline, describe_faults
from keras_a3c.evaluation.limits import Limit, describe_limit, measure_limits
from keras_a3c.evaluation.outcomes import Outcomes, count_outcomes
from keras_a3c.evaluation.roles import describe_roles, episodes_by_role, roles_compete
from keras_a3c.notebook import html_table
from keras_a3c.settings.limits import Bound
from keras_a3c.storage.checkpoint import Score


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The results of whole episodes. Each list is in the order of the episodes' seeds.

    Attributes:
        scores: each episode's own score, unclipped and unscaled.
        lengths: each episode's number of steps.
        truncated: whether each episode ended at a limit on its length.
        info: the mean of each number in the episodes' last `info`.
        seeds: what each episode's `reset` was given.
        cut: whether each episode had no limit, and was cut off because it seemed to be endless.
        constraints: for each name that has a limit, its `limit`, `mean` and `interval`, and
            whether those are `per_episode`.
        baseline: if one was asked for, its `mean`, and the policy's `difference` from it, with an
            `interval`, the shares of `wins` and `ties`, and whether the difference is `clear`.
        opponent: in a game, who took the other seats. A score is then the policy's own return.
        seats: for each seat, the policy's `wins`, `draws`, `losses` and `unfinished` games.
        repeats_after: if recorded data wrapped round, after how many episodes. Each counts once.
        roles, role_intervals: in a PettingZoo environment, each role's mean score and its interval.
        roles_compete: whether they are different roles, each of which played against the opponent.
            Then `mean` mixes their scores, and means nothing.
    """

    scores: list[float]
    lengths: list[int]
    truncated: list[bool]
    info: dict[str, float] = dataclasses.field(default_factory=dict)
    seeds: list[int | None] = dataclasses.field(default_factory=list)
    cut: list[bool] = dataclasses.field(default_factory=list)
    constraints: dict[str, Limit] = dataclasses.field(default_factory=dict)
    baseline: Baseline | None = None
    opponent: str | None = None
    seats: list[Outcomes] = dataclasses.field(default_factory=list)
    repeats_after: int | None = None
    roles: dict[str, float] = dataclasses.field(default_factory=dict)
    role_intervals: dict[str, tuple[float, float] | None] = dataclasses.field(default_factory=dict)
    roles_compete: bool = False

    @property
    def mean(self) -> float:
        return float(np.mean(self.scores))

    @property
    def std(self) -> float:
        """The standard deviation of the scores themselves, as `numpy.std` gives it."""
        return float(np.std(self.scores))

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's 95% interval for the mean. None unless some of the scores differ."""
        return Estimate.of_mean(self.scores).interval

    def _repr_html_(self) -> str:
        rows = {} if self.roles_compete else {"Mean score": with_interval(self.mean, self.interval)}
        for name, mean in self.roles.items() if len(self.roles) > 1 else ():
            rows[f"Score as {name}"] = with_interval(mean, self.role_intervals[name])
        rows |= {"Episodes": f"{len(self.scores):,}. {describe_lengths(self)}"}
        rows |= {"Opponent": self.opponent} if self.opponent else {}
        rows |= {"Baseline": describe_baseline(self.baseline)} if self.baseline else {}
        rows |= {f"Limit on {k}": describe_limit(k, x) for k, x in self.constraints.items()}
        return html_table(rows | {f"info[{k!r}]": figure(x) for k, x in self.info.items()})


def collect(episodes: Iterable[Episode], limits: Mapping[str, Bound] = {}) -> Evaluation:
    """Sorts episodes by their number, and gathers them into an `Evaluation`."""
    ordered = sorted(episodes, key=lambda episode: episode.number)
    by_role = episodes_by_role(ordered).items()
    roles = {name: Estimate.of_mean([each.score for each in own]) for name, own in by_role}
    return Evaluation(
        [episode.score for episode in ordered],
        [episode.length for episode in ordered],
        [episode.truncated for episode in ordered],
        mean_numbers(episode.info for episode in ordered),
        [episode.seed for episode in ordered],
        [episode.cut for episode in ordered],
        measure_limits(ordered, limits),
        seats=count_outcomes(ordered),
        roles={name: mean.value for name, mean in roles.items()},
        role_intervals={name: mean.interval for name, mean in roles.items()},
        roles_compete=roles_compete(ordered),
    )


def as_score(result: Evaluation) -> Score:
    """Returns the summary of a test that is stored with the policy."""
    cut_lengths = list(itertools.compress(result.lengths, result.cut))
    episodes, cut_at = len(result.scores), max(cut_lengths, default=None)
    breaks_limit = any(limit.is_broken for limit in result.constraints.values())
    roles = {name: [mean, result.role_intervals[name]] for name, mean in result.roles.items()}
    fields = result.mean, result.interval, episodes, len(cut_lengths), cut_at, breaks_limit
    return Score(*fields, roles, result.roles_compete)


def describe_score(score: Score) -> str:
    """Returns the sentence in which a run reports its score."""
    mean = with_interval(score.mean, score.interval)
    if score.episodes is None:
        return (
            f"Best evaluation: {mean}. This policy was stored without a test, and was picked for "
            "that figure, which flatters it. `keras-a3c evaluate` gives its true score."
        )
    if score.roles_compete:
        return f"{describe_competition(score)}{describe_cuts(score)}"
    if score.interval:
        episodes = f"over {score.episodes:,} test episodes"
    elif score.episodes == 1:
        episodes = "in 1 test episode"
    else:
        episodes = f"in each of {score.episodes:,} test episodes"
    return f"Score: {mean} {episodes}.{describe_cuts(score)} {describe_roles(score.roles)}".rstrip()


def describe_competition(score: Score) -> str:
    """Returns a line for each role, which played against the opponent in the other roles."""
    lines = [f"Score as {name}: {with_interval(*own)}." for name, own in score.roles.items()]
    return "\n".join([*lines, f"The roles took turns over {score.episodes:,} episodes."])


def describe_cuts(score: Score) -> str:
    """Returns the sentences to append to a score if some episodes were cut off, or else ""."""
    if not score.cut_episodes:
        return ""
    return (
        f" {score.cut_episodes:,} of {score.episodes:,} had not ended after {score.cut_at:,} "
        "steps, and were cut off there. --max_episode_length sets another limit."
    )


def describe_shortfalls(test: Evaluation) -> str:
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


def describe_lengths(result: Evaluation) -> str:
    """Says how long the episodes were, and how many of them ended before any time limit."""
    count, terminated = len(result.lengths), result.truncated.count(False)
    lasted = f"{min(result.lengths):,} steps"
    if len(set(result.lengths)) > 1:
        lasted = f"{np.mean(result.lengths):,.1f} steps on average"
    return f"Episodes lasted {lasted}, and {terminated:,} of {count:,} terminated."


def describe_repeats(period: int) -> str:
    return f"The environment's data repeats after {period:,} episodes, so each of them counts once."
