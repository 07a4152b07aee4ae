"""Simulates runs whose policies have known true scores, through the real evaluation and test.

It shows how accurate the reported score is, how good the chosen policy is, and how often
`--stop_at_score` stops a run.
"""

import contextlib
import dataclasses
import functools
import io
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from keras_a3c.algorithms.interface import find_algorithm
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.evaluation.scores import Evaluation
from keras_a3c.runtime.interface import Weights
from keras_a3c.settings.config import Config
from keras_a3c.settings.defaults import EnvKind, resolve
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.training.selection.best import Tested
from keras_a3c.training.selection.requests import EvaluationResult
from keras_a3c.training.selection.scheduler import TrainerHooks, TrainingEvaluation
from keras_a3c.training.selection.selector import Candidate, Selector

STEPS, EVALUATIONS = 500_000, 20
INTERVAL = STEPS // EVALUATIONS
# Takes a policy's true score and standard normal noise, and returns the scores of its episodes.
Scoring = Callable[[float, np.ndarray], np.ndarray]


def normal(value: float, noise: np.ndarray) -> np.ndarray:
    """Scores are normal around `value`, with a standard deviation of 1."""
    return value + noise


def won_or_lost(value: float, noise: np.ndarray) -> np.ndarray:
    """An episode scores 1 with probability `value`, and otherwise 0."""
    return 1.0 * (ndtr(noise) < value)


# Each curve gives the policy's true score as a function of the share of the run that has passed.
CURVES: dict[str, Callable[[float], float]] = {
    "flat": lambda _: 0.5,
    "rising": lambda share: 0.1 + 0.7 * share,
    "sliding back": lambda share: min(2.7 * share, 1.15 - share),
    "collapsing at the end": lambda share: min(0.8, 2 * share) if share < 0.9 else 0.1,
}


class InlineEvaluator:
    """Stands in for `Evaluators`, and answers each request at once."""

    def __init__(self, run: Callable[[Weights], EvaluationResult]) -> None:
        self._run, self._requests = run, list[Weights]()

    def start(self, request: Weights, *, on_every_core: bool) -> None:
        self._requests.append(request)

    def result(self, timeout: float) -> EvaluationResult | None:
        return self._run(self._requests.pop()) if self._requests else None


@dataclasses.dataclass
class Record:
    """Stands in for `BestPolicy` and the run's logs, and keeps their contents in memory."""

    evaluated: list[Candidate] = dataclasses.field(default_factory=list)
    best: Candidate | None = None
    test: Evaluation | None = None
    score: None = None

    @property
    def solves(self) -> bool:
        return self.best is not None and self.best.confirmed is not None

    def save_as_best(self, candidate: Candidate) -> None:
        self.best = candidate

    def record_test(self, test: Tested) -> None:
        self.test = test.result


@functools.cache
def resolved_config(**settings: Any) -> ResolvedConfig:
    """Returns the settings of a run on a vector observation, with `settings` on top."""
    config, kind = Config(**settings), EnvKind()
    return resolve(config, kind, find_algorithm(config.algorithm).defaults(kind))


def evaluation_of(
    config: ResolvedConfig,
    run: Callable[[Weights], EvaluationResult],
    selector: Selector | None = None,
    step: int = 0,
) -> tuple[TrainingEvaluation, Record]:
    """Returns a real `TrainingEvaluation`, whose requests `run` plays, and what it records."""
    record: Any = Record()
    hooks = TrainerHooks(record.evaluated.append, record.save_as_best, bool, bool)
    evaluator: Any = InlineEvaluator(run)
    initial = Candidate(Weights(0, step, np.zeros(1)), 0)
    selector = selector or Selector(config, None)
    return TrainingEvaluation(
        config, evaluator, record, initial, selector, hooks, default_budget=STEPS
    ), record


class Simulated(NamedTuple):
    true_score: float  # of the policy that was chosen
    test: Evaluation
    record: Record


def simulate(
    curve: Callable[[float], float], scoring: Scoring, length: int, seed: int, **settings: Any
) -> Simulated:
    """Simulates one run, whose episodes have `length` steps.

    Half of a score's variance comes from the episode's seed, and is the same for every policy. The
    other half is independent for each policy.
    """

    def run(weights: Weights) -> EvaluationResult:
        stream, first, end, *_ = weights.task
        shared, own = (
            np.random.default_rng([seed, stream, key]).normal(size=end)[first:]
            for key in (0, 1 + weights.step)
        )
        scores = scoring(curve(weights.step / STEPS), (shared + own) / np.sqrt(2)).tolist()
        episodes = [Episode(first + n, score, length, False, {}) for n, score in enumerate(scores)]
        return EvaluationResult(episodes)

    config = resolved_config(num_timesteps=STEPS, eval_interval=INTERVAL, **settings)
    evaluation, record = evaluation_of(config, run)
    for step in range(INTERVAL, STEPS + 1, INTERVAL):
        if not record.solves:
            evaluation.advance(Weights(0, step, np.zeros(1)), 0, [], is_last=step == STEPS)
    with contextlib.redirect_stderr(io.StringIO()):
        evaluation.finish()
    assert record.best and record.test
    return Simulated(curve(record.best.weights.step / STEPS), record.test, record)


def coverage(runs: list[Simulated]) -> float:
    """Returns the share of runs whose 95% interval contains the true score."""
    intervals = [(run.test.interval, run.true_score) for run in runs]
    return statistics.fmean(bool(own and own[0] <= true <= own[1]) for own, true in intervals)


def mean_error(runs: list[Simulated]) -> float:
    """Returns the mean error of the reported score, in standard deviations of one episode."""
    deviation = statistics.fmean(run.test.std for run in runs)
    return statistics.fmean(run.test.mean - run.true_score for run in runs) / deviation


def main() -> None:
    print("| Episodes | True scores | Test episodes | Covered | Error | Chosen | Highest | Last |")
    print("|---|---|---|---|---|---|---|---|")
    for scoring, length in ((won_or_lost, 30), (normal, 300)):
        for name, curve in CURVES.items():
            runs = [simulate(curve, scoring, length, seed) for seed in range(200)]
            highest = max(curve((n + 1) / EVALUATIONS) for n in range(EVALUATIONS))
            print(
                f"| {scoring.__name__.replace('_', ' ')}, {length} steps | {name} "
                f"| {statistics.median(len(run.test.scores) for run in runs):.0f} "
                f"| {coverage(runs):.1%} | {mean_error(runs):+.3f} "
                f"| {statistics.fmean(run.true_score for run in runs):.2f} "
                f"| {highest:.2f} | {curve(1):.2f} |"
            )
    print("\n| True score minus the target | Runs that stop | Mean error of those runs |")
    print("|---|---|---|")
    for value in (-0.5, -0.25, 0.25, 0.5):
        flat = functools.partial(lambda value, _: value, value)
        runs = [simulate(flat, normal, 300, seed, stop_at_score=0) for seed in range(200)]
        stopped = [run for run in runs if run.record.solves]
        error = f"{mean_error(stopped):+.2f}" if stopped else ""
        print(f"| {value:+} | {len(stopped) / len(runs):.1%} | {error} |")


if __name__ == "__main__":
    main()
