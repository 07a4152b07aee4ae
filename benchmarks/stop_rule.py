"""Simulates how often one evaluation passes a CartPole policy at a bar of 475, and its cost."""

import itertools
from collections.abc import Iterator

import numpy as np

from keras_a3c.envs.batch import Episode
from keras_a3c.evaluation.rating import awaits_confirmation, may_reach, solves
from keras_a3c.evaluation.stages import Stages
from keras_a3c.settings.config import Config

BAR = 475
_CONFIGS = {
    early: Config(stop_at_score=BAR, eval_interval=None if early else 1) for early in (0, 1)
}


def passes(scores: Iterator[float], *, early: bool) -> tuple[bool, int]:
    """Returns whether a policy with these episodes is confirmed, and how many it played."""
    stages = Stages(
        _CONFIGS[early],
        list(range(_CONFIGS[early].eval_episodes)),
        lambda seeds: [Episode(n, next(scores), 1, False, {}) for n in range(len(seeds))],
    )
    while True:
        evaluation, rating, _, partial = stages.play_next(step=1)
        if not (may_reach(evaluation, BAR) if partial else awaits_confirmation(rating, BAR)):
            return solves(rating, BAR), len(evaluation.scores)


def main() -> None:
    random = np.random.default_rng(0)
    policies = {
        "500, but 100 one time in ten: mean 460": lambda n: np.where(
            random.random(n) < 0.1, 100, 500
        ),
        "normal, 460 ± 40": lambda n: random.normal(460, 40, n),
        "normal, 400 ± 40": lambda n: random.normal(400, 40, n),
        "normal, 495 ± 20": lambda n: random.normal(495, 20, n),
    }
    print("| Scores | Passes, played whole | Episodes | Passes, ended early | Episodes |")
    print("|---|---|---|---|---|")
    for name, draw in policies.items():
        games = draw((10_000, 20)).tolist()
        means = (
            np.mean([passes(iter(scores), early=early) for scores in games], axis=0)
            for early in (False, True)
        )
        cells = itertools.chain(*((f"{rate:.1%}", f"{played:.1f}") for rate, played in means))
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
