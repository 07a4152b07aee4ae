"""The rule that ends a run with no given length, on simulated learning curves.

Each curve's true score rises from 0 to 1 at the run's upper bound, so a run gives up 1 minus the
true score at the step where it began to anneal. What it gains after that is not counted.
"""

import argparse
import statistics
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.selection import evaluation_of, resolved_config
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.runtime.interface import Weights
from keras_a3c.training.selection.requests import EvaluationResult
from keras_a3c.training.stopping import ANNEALING, MAX_BUDGETS, EarlyStopping

BUDGET, TRAJECTORY_STEPS = 500_000, 2000
LAST_STEP = MAX_BUDGETS * BUDGET
TOLERATED_LOSS = 0.05

# Each maps the steps since learning began, in units of the curve's time scale, to a rising score.
SHAPES: dict[str, Callable[[float], float]] = {
    "exponential": lambda x: 1 - np.exp(-x),
    "S-shaped": lambda x: x**4 / (1 + x**4),
    "long tail": lambda x: 1 - 1 / (1 + x) ** 2,
}


class Kind(NamedTuple):
    """The ranges from which a curve is drawn. Noise is a standard deviation, and the gain is 1."""

    flat_steps: tuple[float, float] = (1, 2)
    time_scale: tuple[float, float] = (20e3, 200e3)
    episode_noise: tuple[float, float] = (0.05, 0.5)
    swing: tuple[float, float] = (0.002, 0.02)


KINDS = {
    "noisy": Kind(episode_noise=(0.5, 2), swing=(0.01, 0.05)),
    "slow": Kind(time_scale=(200e3, 1e6)),
    "flat at first": Kind(flat_steps=(100e3, 400e3)),
}


class Stopped(NamedTuple):
    loss: float  # the share of the gain that the run gave up
    delay: float  # its last step, over the step where it had 95% of the gain


def stop_on(
    true_score: Callable[[float], float], seed: int, *, noise: float, swing: float, length: int
) -> EarlyStopping:
    """Runs the real evaluation and early stopping on a curve, until the annealing begins.

    Half of an episode's variance comes from its seed. `swing` is each policy's own luck.
    """

    def run(weights: Weights) -> EvaluationResult:
        _, first, end, *_ = weights.task
        shared, own = (
            np.random.default_rng([seed, key]).normal(size=1 + end) for key in (0, 1 + weights.step)
        )
        mean = true_score(weights.step) + swing * own[0]
        scores = mean + noise * (shared + own)[1 + first :] / np.sqrt(2)
        return EvaluationResult(
            [Episode(first + n, x, length, False, {}) for n, x in enumerate(scores.tolist())]
        )

    (evaluation, record), stopping, step = evaluation_of(resolved_config(), run), EarlyStopping(), 0
    while not stopping.decide(step, BUDGET // 5, BUDGET, is_patient=False):
        step += TRAJECTORY_STEPS
        evaluation.advance(Weights(0, step, np.zeros(1)), 0, [], is_last=False)
        for each in record.evaluated[-1:]:
            scores = [episode.score for episode in each.episodes]
            luck = np.random.default_rng([at := each.weights.step, seed, 1]).normal(size=20)
            training = (true_score(at) + noise * luck).tolist()
            stopping.add_evaluation(at, scores, training, has_improved=each.has_improved)
    return stopping


def simulate(kind: Kind, seed: int) -> Stopped:
    random = np.random.default_rng(seed)
    flat, scale, noise, swing_size = (np.exp(random.uniform(*np.log(each))) for each in kind)
    shape, length = list(SHAPES.values())[seed % len(SHAPES)], int(random.choice([50, 200, 1000]))

    def true_score(step: float) -> float:
        return shape(max(0, step - flat) / scale) / shape((LAST_STEP - flat) / scale)

    stopping = stop_on(true_score, seed, noise=noise, swing=swing_size, length=length)
    step = (1 + ANNEALING) * stopping.annealing_from
    steps = np.geomspace(1000, LAST_STEP, 300)
    needed = next(each for each in steps if true_score(each) >= 1 - TOLERATED_LOSS)
    return Stopped(1 - true_score(stopping.annealing_from), step / needed)


def simulate_kinds(seeds: range) -> dict[str, list[Stopped]]:
    """Simulates a curve for each seed. The kinds take turns."""
    results: dict[str, list[Stopped]] = {name: [] for name in KINDS}
    for seed in seeds:
        name = list(KINDS)[seed // len(SHAPES) % len(KINDS)]
        results[name].append(simulate(KINDS[name], seed))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first_seed", type=int, default=3000)
    parser.add_argument("--curves", type=int, default=100)
    options = parser.parse_args()
    print(
        "| Curves | Number | Gave up over 5% | Largest loss | Median delay |\n|---|---|---|---|---|"
    )
    seeds = range(options.first_seed, options.first_seed + options.curves)
    for name, runs in simulate_kinds(seeds).items():
        losses, delays = zip(*runs, strict=True)
        early = sum(loss > TOLERATED_LOSS for loss in losses)
        delay = statistics.median(delays)
        print(f"| {name} | {len(runs)} | {early} | {max(losses):.1%} | {delay:.1f} |")


if __name__ == "__main__":
    main()
