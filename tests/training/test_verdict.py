"""Each piece of advice, on real learning that has its fault."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_a3c import load
from keras_a3c.cli.main import main
from keras_a3c.envs.batch import Episode
from keras_a3c.envs.check import BEFORE_TRAINING
from keras_a3c.training.digest import Digest
from keras_a3c.training.verdict import verdict
from tests.lab import Lab


def verdict_of(env_id, **settings):
    settings = {"lstm_units": 0, "num_timesteps": 25_000} | settings
    lab = Lab(env_id, effort=BEFORE_TRAINING._replace(seconds=60), **settings).train()
    return verdict(lab.plan, lab.digest, lab.score(episodes=10), False, "run")


@pytest.mark.parametrize(
    ("env_id", "settings", "advice"),
    [
        ("tests.tasks:Lure", {"learning_rate": 0.01, "entropy_coef": 0}, "stopped exploring early"),
        ("tests.user_envs:Noise", {}, "the value explained almost none"),
        (
            "MountainCar-v0",
            {"max_episode_length": 60},
            "100% of episodes were cut off at the limit of 60",
        ),
        (
            "tests.user_envs:ShortCorridor",
            {},
            "keras-a3c export run --checkpoint=latest --nogreedy",
        ),
    ],
)
def test_a_known_fault_gets_its_own_advice(env_id, settings, advice):
    *_, last = verdict_of(env_id, **settings).splitlines()
    assert last.startswith("Try next: ") and advice in last


@pytest.mark.parametrize(
    ("env_id", "settings", "trend"),
    [
        (
            "tests.tasks:Recall",
            {"lstm_units": 16, "entropy_coef": 0},
            "Training was no longer clearly improving.",
        ),
        (
            "tests.tasks:Aim",
            {"num_timesteps": 12_000, "lr_schedule": "constant", "learning_rate": 2e-5},
            "Training was still improving at the end.",
        ),
    ],
)
def test_a_healthy_run_gets_its_score_and_its_trend_and_no_advice(env_id, settings, trend):
    score, last = verdict_of(env_id, **settings).splitlines()
    assert "in evaluation" in score and "for random play" in score and last == trend


def test_the_advised_export_samples(cartpole):
    assert (
        main(["export", str(cartpole[0]), "--checkpoint=latest", "--nogreedy", "--export_dir=out"])
        == 0
    )
    assert load(cartpole[0]).greedy and not load("out").greedy


@given(st.integers(0, 10**6), st.integers(1, 3000), st.integers(300, 900))
def test_the_digest_keeps_each_part_of_a_run_in_bounded_memory(first_step, stride, reports):
    digest = Digest(first_step)
    for n in range(1, reports + 1):
        digest.add_episodes(first_step + n * stride, [Episode(0, float(n), 1, False, {})])
    whole, late = digest.over("score", 0, 1), digest.over("score", 0.8, 1)
    scores = np.arange(1, reports + 1)
    assert (whole.count, whole.highest, len(digest._stretches) <= 200) == (reports, reports, True)
    assert (whole.mean, whole.std) == pytest.approx((scores.mean(), scores.std(ddof=1)))
    assert digest.first_scores.mean == pytest.approx(8.5)  # of 1 to 16
    assert late.mean == pytest.approx(0.9 * reports, rel=0.02)
