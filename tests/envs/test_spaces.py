import json
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from keras_a3c import Config, ConfigError
from keras_a3c.envs.batches.interface import BatchSpec
from keras_a3c.envs.batches.kinds import open_batch
from keras_a3c.envs.factory import EnvFactory, find_env
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.space_json import spaces_from_json, spaces_to_json
from keras_a3c.envs.spaces.validation import InvalidValueError
from keras_a3c.training.planning.plan import make_plan
from tests import tasks

BOX, TWO = spaces.Box(0, 1, (2,)), spaces.Discrete(2)
MASK = spaces.MultiBinary(2)


@pytest.mark.parametrize(
    ("observation", "action", "message"),
    [
        (BOX, spaces.Sequence(TWO), "action is a Sequence space"),
        (spaces.Sequence(spaces.Sequence(TWO)), TWO, "row of observation is a Sequence space"),
        (spaces.Graph(BOX, None), TWO, "a Graph space.*Observe the nodes as a Sequence"),
        (BOX, spaces.Tuple([TWO, spaces.Text(3)]), r"action\[1\] is a Text space"),
        (
            spaces.Dict(action_mask=MASK, x=BOX),
            BOX,
            "action_mask masks only a Discrete or MultiDiscrete action",
        ),
        (spaces.Dict(action_mask=MASK, x=BOX), spaces.Discrete(3), r"of shape \(3,\)"),
        (spaces.Dict(a_b=BOX, a=spaces.Dict(b=BOX)), TWO, "both be exported as 'observation_a_b'"),
    ],
)
def test_an_unsupported_space_is_refused_by_name(observation, action, message):
    with pytest.raises(ConfigError, match=message):
        EnvSpaces(observation, action)


def test_minigrids_mission_is_refused_with_a_factory_that_drops_it():
    with pytest.raises(
        ConfigError, match=r"'mission'.*FilterObservation.*\['direction', 'image'\]"
    ):
        make_plan(Config(env_id="minigrid:MiniGrid-Empty-5x5-v0"), None, None)


@pytest.mark.parametrize("kind", tasks.SPACES)
def test_spaces_survive_strict_json(kind):
    observation, action, _ = tasks.SPACES[kind]
    text = json.dumps(spaces_to_json(EnvSpaces(observation, action)), allow_nan=False)
    read = spaces_from_json(json.loads(text))
    assert (read.observation_space, read.action_space) == (observation, action)


@pytest.mark.parametrize("field", ["observation", "reward"])
def test_a_non_finite_value_names_the_environment_the_field_and_the_step(field):
    batch = open_batch(
        BatchSpec(EnvFactory("Mine-v0", tasks.Faulty, {"fault": field, "anywhere": True}))
    )
    batch.start([0], endless=True)
    with pytest.raises(InvalidValueError, match=f"Mine-v0 .* step 50: {field} is not finite"):
        for _ in range(50):
            batch.step({"action": np.zeros(1, int)})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env_id": "Cartpole-v1"}, "Did you mean CartPole-v1"),
        ({"env_id": "PongDeterminstic-v4"}, "Did you mean PongDeterministic-v4"),
        ({"env_id": "tests.tasks:Recal"}, "Did you mean Recall"),
        ({"env_id": "absent:Env-v0"}, "cannot import 'absent'"),
        ({"env_id": "os:getcwd"}, "returned str, not a gymnasium.Env"),
        ({"env_id": "CartPole-v1", "env_kwargs": {"mass": 1}}, "Cannot make CartPole-v1.*mass"),
        ({"env_id": "CartPole-v1", "frame_size": 42}, "--frame_size needs one grey or RGB"),
        (
            {"env_id": "ALE/Pong-v5", "torso": "nature", "frame_size": 20},
            "too small for --torso=nature",
        ),
        ({"env_id": "tests.tasks:Recall", "monitor": True}, "does not render images"),
        (
            {"env_id": "ALE/Pong-v5", "envs_per_runner": 60_000, "num_local_steps": 999},
            r"[\d,.]+ GB of memory",
        ),
        ({}, "No environment given"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(settings, message):
    with pytest.raises(ConfigError, match=message):
        make_plan(Config(**settings), None, None)


@pytest.mark.parametrize(
    ("env_id", "module", "command"),
    [
        ("LunarLander-v3", "Box2D", "pip install box2d"),
        ("Hopper-v5", "mujoco", r"gymnasium\[mujoco\]"),
    ],
)
def test_a_missing_extra_gets_the_command_that_installs_it(monkeypatch, env_id, module, command):
    monkeypatch.setitem(sys.modules, module, None)
    for name in [n for n in sys.modules if n.startswith(f"gymnasium.envs.{module.lower()}")]:
        monkeypatch.delitem(sys.modules, name)  # another test has imported it
    with pytest.raises(ConfigError, match=command):
        make_plan(Config(env_id=env_id), None, None)


def test_a_module_in_the_working_directory_can_register_an_id(tmp_path):
    (tmp_path / "own_envs.py").write_text(
        "import gymnasium\ngymnasium.register('Own-v0', 'tests.tasks:Counter', "
        "kwargs={'length': 9})"
    )
    config = Config(env_id="own_envs:Own-v0", frame_size=None)
    assert find_env(config).create().unwrapped.length == 9


@pytest.mark.parametrize("limit", [7, 250])
@pytest.mark.parametrize("kwargs", [{}, {"max_episode_steps": 100}])
def test_max_episode_length_replaces_the_registered_limit(limit, kwargs):
    assert gymnasium.spec("MountainCar-v0").max_episode_steps == 200
    config = Config(env_id="MountainCar-v0", max_episode_length=limit, env_kwargs=kwargs)
    [env] = open_batch(BatchSpec(find_env(config))).envs
    env.reset(seed=0)
    assert [env.step(1)[3] for _ in range(limit)] == [False] * (limit - 1) + [True]
