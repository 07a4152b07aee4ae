"""A log is compared with the environment that it is meant to be from."""

import dataclasses
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.planning.plan import make_plan
from tests.lab import imitation_of


class Signal(gymnasium.Env):
    """Shows a reading from 0 to 10, and pays 1 for saying whether it is above 5."""

    observation_space = gymnasium.spaces.Box(0, 30, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.seen = 0, np.float32([self.np_random.uniform(0, 10), 0])
        return self.seen, {}

    def step(self, action):
        reward, self.time = float(action == (self.seen[0] > 5)), self.time + 1
        self.seen = np.float32([self.np_random.uniform(0, 10), action])
        return self.seen, reward, self.time == 8, False, {}


SIGNAL = Config(env_id=f"{__name__}:Signal", imitate="log.csv", lstm_units=0, num_runners=1)


def write_log(change=lambda reading: reading, is_late=False):
    env, rows = Signal(), ["episode,observation_0,observation_1,action,reward,terminated"]
    for episode in range(150):
        seen, ended = env.reset(seed=episode)[0], False
        while not ended:
            after, reward, ended, *_ = env.step(action := int(seen[0] > 5))
            logged, seen = after if is_late else seen, after
            rows.append(f"{episode},{change(logged[0])},{logged[1]},{action},{reward},{ended}")
    Path("log.csv").write_text("\n".join(rows))


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda x: x + 6, "observation_0 begins episodes at 6."),
        (lambda x: x / 100, "observation_0 begins episodes at 0.000"),
        (lambda x: x * 10, "but its space is 0 to 30"),
        (lambda x: round(float(x), 1), None),
    ],
)
def test_a_column_with_another_zero_or_unit_is_named_with_both_ranges(change, warning, capsys):
    write_log(change)
    make_plan(SIGNAL, None, None)
    said = capsys.readouterr().err
    assert (warning in said and "observation_1" not in said) if warning else "Warning" not in said


@pytest.mark.slow
@pytest.mark.parametrize("is_late", [True, False])
def test_a_clone_that_scores_far_below_its_log_is_pointed_out(is_late):
    write_log(is_late=is_late)
    verdict = keras_a3c.train(dataclasses.replace(SIGNAL, num_timesteps=1000)).verdict
    assert ("far below the log's own episodes, which score 8.00" in verdict) == is_late


@pytest.mark.slow
def test_a_run_finds_its_log_from_another_directory_and_notices_a_new_one(monkeypatch, capsys):
    write_log()
    keras_a3c.train(dataclasses.replace(SIGNAL, run_dir="run", num_timesteps=1, algorithm="sac"))
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert (
        len(imitation_of(make_plan(Config(), None, RunFolder("../run"))).sources.log.first) == 1200
    )
    assert "has changed" not in capsys.readouterr().err
    write_log(lambda x: round(float(x), 1))
    shutil.move("log.csv", "../log.csv")
    make_plan(Config(), None, RunFolder("../run"))
    assert "log.csv has changed since this run last read it" in capsys.readouterr().err


def write_data_set(env, reward=1.0, **options):
    """Stores one episode of random steps under the id test/set-v0."""
    import minari
    from minari.data_collector import EpisodeBuffer

    buffer = EpisodeBuffer(
        observations=[env.observation_space.sample() for _ in range(13)],
        actions=[env.action_space.sample() for _ in range(12)],
        rewards=[reward] * 12,
        terminations=[False] * 12,
        truncations=[False] * 12,
    )
    minari.create_dataset_from_buffers("test/set-v0", [buffer], env, **options)


def plan_on_data_set(env_id):
    return make_plan(Config(env_id=env_id, imitate="test/set-v0"), None, None, None)


@pytest.fixture
def _own_data_sets(monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("data").absolute()))


@pytest.mark.usefixtures("_own_data_sets")
@pytest.mark.filterwarnings("ignore::UserWarning")
class TestMinari:
    def test_a_data_set_on_this_machine_is_found_by_its_id(self):
        write_data_set(gymnasium.make("CartPole-v1"))
        assert len(imitation_of(plan_on_data_set("CartPole-v1")).sources.log.first) == 12

    def test_another_environments_data_is_refused(self):
        write_data_set(gymnasium.make("MountainCar-v0"))
        with pytest.raises(ConfigError, match="recorded in MountainCar-v0, and not in Acrobot-v1"):
            plan_on_data_set("Acrobot-v1")

    def test_a_reward_that_is_not_finite_is_refused(self):
        write_data_set(gymnasium.make("CartPole-v1"), np.nan)
        with pytest.raises(ConfigError, match="step 0: the reward is nan"):
            plan_on_data_set("CartPole-v1")

    @pytest.mark.parametrize("as_jpeg", [True, False])
    def test_pictures_that_were_stored_with_loss_get_a_warning(self, as_jpeg, capsys):
        write_data_set(Grid(), jpeg_encoding=as_jpeg)
        plan_on_data_set(f"{__name__}:Grid")
        assert ("as JPEG, which changes its values" in capsys.readouterr().err) == as_jpeg


class Grid(Signal):
    observation_space = gymnasium.spaces.Box(0, 255, (40, 40, 3), np.uint8)
