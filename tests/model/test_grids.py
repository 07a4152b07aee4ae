"""Small grids of codes: which entries count as one, and what the model is given of them."""

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from keras_a3c import Config
from keras_a3c.envs.batches.interface import Description
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.grids import looks_like_grid
from keras_a3c.envs.spaces.leaves import Leaf
from keras_a3c.errors import ConfigError
from keras_a3c.training.planning.environment import kind_of
from keras_a3c.training.planning.plan import make_plan
from tests.lab import FEW_STEPS, Lab


class Neighbours(gymnasium.Env):
    """Says whether the code 7 is right of the code 3, or below it, among cells of other codes."""

    action_space = spaces.Discrete(2)

    def __init__(self, shape=(6, 6), low=0, high=9, dtype="int64"):
        self.observation_space = spaces.Box(low, high, tuple(shape), np.dtype(dtype).type)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        cells = self.np_random.choice([2, 4, 8], self.observation_space.shape)
        (row, column), self.below = self.np_random.integers(5, size=2), self.np_random.integers(2)
        cells[row, column], cells[row + self.below, column + 1 - self.below] = 3, 7
        self.cells = cells.astype(self.observation_space.dtype)
        return self.cells, {}

    def step(self, action):
        return self.cells, float(action == self.below), True, False, {}


class Noise(Neighbours):
    def reset(self, *, seed=None, options=None):
        self.cells, self.below = self.observation_space.sample(), 0
        return self.cells, {}


@pytest.mark.parametrize(
    ("space", "is_grid"),
    [
        (spaces.Box(0, 255, (7, 7, 3), np.uint8), True),
        (spaces.Box(0, 1, (10, 10, 4), bool), True),
        (spaces.Box(0, 1, (4, 8, 8)), True),
        (spaces.Box(-1, 4, (20, 20), int), True),
        (spaces.Box(0, 100, (10, 8), int), False),  # a table of counts
        (spaces.Box(0, 1, (10, 8)), False),  # a table of readings
        (spaces.Box(0, 255, (24, 24, 3), np.uint8), False),  # a picture
        (spaces.Box(0, 3, (2, 30), int), False),
        (spaces.MultiDiscrete(np.full((5, 5), 3)), False),  # which is one-hot already
    ],
)
def test_which_spaces_look_like_grids(space, is_grid):
    assert looks_like_grid(Leaf("observation", (), space)) == is_grid


@pytest.mark.parametrize(
    ("shape", "low", "high", "dtype"),
    [
        ((3, 4), -2, 5, "int64"),
        ((5, 6, 2), 0, 20, "uint8"),
        ((2, 5, 6), 0, 15, "int32"),
        ((5, 5, 3), 0, 1, "int8"),
        ((5, 5, 2), -1, 3, "float32"),
    ],
)
def test_each_number_of_a_cell_gets_its_own_planes(shape, low, high, dtype):
    def planes(value):
        scaled = (value - low) / (high - low)
        if dtype == "float32" or high - low == 1:
            return [scaled]
        one_hot = [value == code for code in range(low, high + 1)]
        return one_hot if len(one_hot) <= 16 else [*one_hot[:15], scaled]

    kwargs = {"shape": shape, "low": low, "high": high, "dtype": dtype}
    lab = Lab(f"{__name__}:Noise", env_kwargs=kwargs, grids="observation", lstm_units=0)
    cells = Noise(**kwargs).reset()[0]
    inputs, _ = lab.network.encoder.encode(
        {"observation": tf.constant(cells[None, None])}, tf.ones((1, 1, 1)), tf.zeros((1, 0))
    )
    cells = np.moveaxis(cells, 0, -1) if shape[0] == 2 else np.atleast_3d(cells)
    expected = [[[p for x in cell for p in planes(float(x))] for cell in row] for row in cells]
    np.testing.assert_allclose(inputs["observation"][0, 0], np.float32(expected), atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "is_grid"),
    [({}, True), ({"grids": "none"}, False), ({"images": "observation"}, False)],
)
def test_flags_choose_another_reading(settings, is_grid):
    plan = make_plan(Config(env_id=f"{__name__}:Neighbours", **settings), None, None)
    assert plan.preprocessor.spaces.inputs[0].is_grid == is_grid
    assert (plan.config.torso == "rms") == is_grid  # the defaults follow the reading


def test_a_named_grid_is_no_picture():
    space = spaces.Box(0, 255, (64, 64, 3), np.uint8)
    description = Description(EnvSpaces(space, spaces.Discrete(2)))
    assert kind_of(description, Config()).images
    kind = kind_of(description, Config(grids="observation"))
    assert kind.grid_names == ("observation",) and not kind.images


def test_a_grid_without_bounds_is_refused():
    kwargs = {"low": -1e30, "high": 1e30, "dtype": "float32"}
    config = Config(env_id=f"{__name__}:Neighbours", env_kwargs=kwargs, grids="observation")
    with pytest.raises(ConfigError, match="finite bounds"):
        make_plan(config, None, None)


@pytest.mark.slow
def test_a_pattern_of_codes_is_learned_as_a_grid_and_not_as_magnitudes():
    as_grid, as_vector = (
        Lab(f"{__name__}:Neighbours", grids=grids, num_timesteps=40_000, lstm_units=0, **FEW_STEPS)
        .train()
        .score()
        for grids in ("observation", "none")
    )
    assert as_grid > 0.95 and as_vector < 0.8
