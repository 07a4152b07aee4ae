import cv2
import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_a3c import Config, ConfigError
from keras_a3c.envs.batches.interface import BatchSpec
from keras_a3c.envs.batches.kinds import open_batch
from keras_a3c.envs.factory import client_environment, find_env
from keras_a3c.envs.spaces.frames import FrameReducer
from keras_a3c.envs.spaces.preprocessing import Preprocessor


def slow(*values):
    """Marks a case as slow. Loading a game takes a while, so only a few cases are quick."""
    return pytest.param(*values, marks=pytest.mark.slow)


def batch(env_id, reduce=False, **settings):
    config = Config(env_id=env_id, **{"noop_max": 0} | settings)
    spec = BatchSpec(find_env(config))
    if reduce:
        preprocessor = Preprocessor(
            open_batch(spec).description.spaces,
            frame_size=config.frame_size,
            frame_crop=config.frame_crop,
        )
        spec = BatchSpec(spec.factory, 1, preprocessor)
    return open_batch(spec)


def make(env_id, **settings):
    return batch(env_id, **settings).envs[0]


def frames_per_step(env, steps=100):
    env.reset(seed=0)
    return np.diff([0, *(env.step(0)[4]["episode_frame_number"] for _ in range(steps))])


@pytest.mark.parametrize("max_pool", [False, True])
@pytest.mark.parametrize("env_id", ["PongNoFrameskip-v4", "PongDeterministic-v4", "ALE/Pong-v5"])
def test_100_steps_are_400_frames(env_id, max_pool):
    assert frames_per_step(make(env_id, max_pool=max_pool)).sum() == 400


@pytest.mark.parametrize(
    ("env_id", "skips", "sticky", "shape"),
    [
        slow("Breakout-v0", {2, 3, 4}, 0.25, (210, 160, 3)),
        slow("BreakoutDeterministic-v4", {4}, 0, (210, 160, 3)),
        ("BreakoutDeterministic-v0", {4}, 0.25, (210, 160, 3)),
        slow("SpaceInvadersDeterministic-v4", {3}, 0, (210, 160, 3)),
        slow("Asteroids-ram-v0", {2, 3, 4}, 0.25, (128,)),
        slow("Asteroids-ramDeterministic-v4", {4}, 0, (128,)),
        ("ALE/Pong-ram-v5", {4}, 0.25, (128,)),
    ],
)
def test_an_id_has_the_dynamics_that_its_name_stood_for_here_and_for_a_client(
    env_id, skips, sticky, shape
):
    client = client_environment(Config(env_id=env_id, privileged=()))
    for env in (make(env_id), gymnasium.make(client["env_id"], **client["env_kwargs"])):
        assert set(frames_per_step(env)) == skips
        assert env.unwrapped.ale.getFloat("repeat_action_probability") == sticky
        assert env.observation_space.shape == shape


def test_episodes_begin_with_0_to_7_no_ops():
    env = make("PongDeterministic-v4", noop_max=7)
    env.reset(seed=0)
    assert {env.reset()[1]["episode_frame_number"] for _ in range(60)} == set(range(0, 32, 4))


@pytest.mark.parametrize(
    ("game", "size"), [("Pong", 42), slow("SpaceInvaders", 84), slow("AirRaid", 42)]
)
def test_the_fast_grey_path_equals_reducing_the_colour_screen(game, size):
    settings = {"frame_size": size, "frame_crop": (34, 194)}
    fast, raw = (batch(f"ALE/{game}-v5", reduce, **settings) for reduce in (True, False))
    reducer = FrameReducer(raw.description.spaces.observation_space, size, (34, 194))
    fast.start([1], endless=True), raw.start([1], endless=True)
    for step in range(60):
        fast.step({"action": np.array([step % 4])}), raw.step({"action": np.array([step % 4])})
        [frame], [screen] = fast.observations["observation"], raw.observations["observation"]
        np.testing.assert_array_equal(frame, reducer(screen))


@given(st.integers(42, 120), st.integers(42, 120), st.integers(16, 42))
def test_the_resize_is_opencvs_area_resize(height, width, size):
    screen = np.random.default_rng(size).integers(0, 256, (height, width), np.uint8)
    reducer = FrameReducer(gymnasium.spaces.Box(0, 255, screen.shape, np.uint8), size)
    exact = cv2.resize(screen.astype(np.float32), (size, size), interpolation=cv2.INTER_AREA)
    assert np.abs(reducer(screen)[..., 0] - exact).max() <= 0.51


def test_max_pool_observes_the_brighter_of_the_last_two_frames():
    pooled = make("PongNoFrameskip-v4", max_pool=True)
    single = gymnasium.make("PongNoFrameskip-v4", obs_type="grayscale")
    pooled.reset(seed=0), single.reset(seed=0)
    for _ in range(30):
        frames = [single.step(2)[0] for _ in range(4)]
        np.testing.assert_array_equal(pooled.step(2)[0], np.maximum(*frames[2:]))
    assert (frames[2] != frames[3]).any()


@pytest.mark.parametrize(
    ("limit", "frames", "steps"), [(None, 108_000, 27_000), (50_000, 0, 50_000)]
)
def test_a_limit_past_the_emulators_own_removes_that_one(limit, frames, steps):
    envs = batch("ALE/Pong-v5", max_episode_length=limit)
    envs.start([0], endless=True)
    assert envs.envs[0].unwrapped.ale.getInt("max_num_frames_per_episode") == frames
    assert envs.description.episode_limit == steps


def test_a_removed_frame_limit_no_longer_ends_the_game(monkeypatch):
    monkeypatch.setattr("keras_a3c.envs.atari._DEFAULT_LIMIT", 40)
    envs = batch(
        "ALE/Pong-v5", max_episode_length=25, env_kwargs={"max_num_frames_per_episode": 40}
    )
    envs.start([0], endless=True)
    ended = [e for _ in range(25) for e in envs.step({"action": np.zeros(1, int)}).episodes]
    assert [episode.length for episode in ended] == [25]


@pytest.mark.parametrize(
    ("env_id", "max_pool"),
    [("ALE/Pong-v5", False), slow("ALE/Pong-v5", True), slow("Pong-v4", False)],
)
def test_a_video_plays_at_the_consoles_sixty_frames_a_second(env_id, max_pool):
    config = Config(env_id=env_id, max_pool=max_pool, noop_max=0)
    envs = open_batch(BatchSpec(find_env(config), render=True))
    frames = frames_per_step(envs.envs[0], steps=300).mean()
    assert envs.description.frame_rate * frames == pytest.approx(60, rel=0.05)


def test_max_pool_refuses_a_random_skip():
    with pytest.raises(ConfigError, match="fixed frame skip"):
        make("Pong-v0", max_pool=True)
