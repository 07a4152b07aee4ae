"""Every algorithm and core learns tasks on sets, whose best scores are known."""

from pathlib import Path

import numpy as np
import pytest

import keras_a3c
from keras_a3c import Config
from keras_a3c.experiments.comparison import compare
from keras_a3c.extensions.imitation.phases import Phase
from tests.lab import Lab
from tests.set_envs import best_bids, best_prize
from tests.training.apprentice import Apprentice
from tests.training.test_imitation import score_of_rule

pytestmark = pytest.mark.slow
PICKING = {"pick_from": "prizes"}
SAC = {"algorithm": "sac", "batch_size": 32, "hidden_units": (32,), "envs_per_runner": 4}


def best_or_pass(observation):
    gains = (2 * observation["sign"] - 1) * np.ravel(observation["prizes"])
    return best_prize(observation) if gains.max(initial=0) > 0 else 4


@pytest.mark.parametrize(
    ("name", "rule", "settings"),
    [
        ("PrizesOrPass", best_or_pass, PICKING | {"max_set_size": 4}),
        ("PrizesOrPass", best_or_pass, PICKING | SAC | {"max_set_size": 4, "num_timesteps": 4000}),
        ("Bids", best_bids, PICKING | {"lstm_units": 0}),
        (
            "Bids",
            best_bids,
            PICKING | SAC | {"env_kwargs": {"kind": "Box"}, "num_timesteps": 6000},
        ),
        ("PrizeTable", best_prize, PICKING | {"core": "linear"}),
        ("PrizeTeam", best_prize, PICKING | {"algorithm": "a2c", "lstm_units": 0}),
        ("many_prizes", best_prize, PICKING | {"env_kwargs": {"mode": "NextStep"}, "core": "gru"}),
        ("AnyLarge", lambda x: int((x["prizes"] > 1).any()), {"max_set_size": 4, "lstm_units": 0}),
    ],
)
def test_it_comes_near_the_best_rule(name, rule, settings):
    settings = {"num_timesteps": 20_000, "num_local_steps": 8, "gamma": 0.5} | settings
    lab = Lab(f"tests.set_envs:{name}", **settings).train()
    is_squashed = settings.get("env_kwargs") == {"kind": "Box"}  # a tanh never reaches its bounds
    assert lab.score() > (0.85 if is_squashed else 0.95) * score_of_rule(lab, rule)


@pytest.mark.parametrize("source", ["rule", "log"])
def test_a_rule_that_picks_is_cloned_and_then_explores(source):
    keras_a3c.evaluate(best_prize, env_id="tests.set_envs:Prizes", episodes=300, record="log.csv")
    imitate = best_prize if source == "rule" else "log.csv"
    settings = {"imitate": imitate, "lstm_units": 0, "num_timesteps": 20_000}
    lab = Apprentice("tests.set_envs:Prizes", **settings, **PICKING).train_until(
        Phase.CRITIC_WARM_UP
    )
    assert lab.score() > 0.97 * score_of_rule(lab, best_prize)
    assert lab.rollout.play().steps.log_probs.mean() < -0.15


def test_a_run_resumes_with_room_for_more_rows_and_its_export_takes_still_more():
    settings = {"env_id": "tests.set_envs:AnyLarge", "run_dir": "run", "num_runners": 1} | SAC
    keras_a3c.train(Config(max_set_size=4, num_timesteps=300, **settings))
    run = keras_a3c.train(Config(run_dir="run", max_set_size=6, num_timesteps=600))
    assert run.steps >= 600
    assert keras_a3c.evaluate(run.export_dir, env_kwargs={"most": 500}).lengths == [3] * 10


def test_a_set_that_outgrows_the_room_that_the_run_chose_gets_more(capsys):
    settings = {"env_id": "tests.set_envs:Collection", "lstm_units": 0, "num_runners": 1}
    run = keras_a3c.train(Config(run_dir="run", num_timesteps=20_000, gamma=0.5, **settings))
    assert run.best_score == 40 and "outgrown --max_set_size" in capsys.readouterr().err
    keras_a3c.train(Config(run_dir="other", seed=1, num_timesteps=20_000, gamma=0.5, **settings))
    assert [row.seeds for row in compare([Path("run"), Path("other")])] == [2]
