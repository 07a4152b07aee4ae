"""`Step.final_observations`, for each kind of batch."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv, VectorWrapper

from keras_a3c.envs.batches.interface import BatchSpec
from keras_a3c.envs.batches.kinds import open_batch
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.spaces.validation import InvalidValueError
from tests.batched_envs import Shifts

KINDS = ["single", "NextStep", "SameStep", "SameStep with an array"]


class Ending(gymnasium.Env):
    """Observes `start` plus the time, and ends at its second step, perhaps with another `last`."""

    observation_space = spaces.Discrete(50)
    action_space = spaces.Discrete(2)

    def __init__(self, start, flag=None, last=None):
        self.start, self.flag, self.last = start, flag, last

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.start, {}

    def step(self, action):
        self.time += 1
        flag = self.flag if self.time == 2 else None
        observation = self.last if flag and self.last is not None else self.start + self.time
        return observation, 0.0, flag == "terminated", flag == "truncated", {}


class RewritingFinalObs(VectorWrapper):
    """Replaces `info["final_obs"]` by `rewrite` of it, or drops it if that is None."""

    def __init__(self, env, rewrite):
        super().__init__(env)
        self.rewrite = rewrite

    def step(self, actions):
        *results, info = self.env.step(actions)
        if "final_obs" in info and (final := self.rewrite(info.pop("final_obs"))) is not None:
            info["final_obs"] = final
        return *results, info


def as_array(final_obs):
    return np.array([0 if value is None else value for value in final_obs])


def started(factory, size=1):
    batch = open_batch(BatchSpec(EnvFactory("Mine", factory, {}), size))
    batch.start([0], endless=True)
    return batch


def batch_of(kind, envs, rewrite=as_array):
    if kind == "single":
        return started(iter(envs).__next__, len(envs))
    mode, _, rewritten = kind.partition(" ")
    vector = SyncVectorEnv([lambda env=env: env for env in envs], autoreset_mode=mode)
    return started(lambda: RewritingFinalObs(vector, rewrite) if rewritten else vector)


def second_steps_finals(batch):
    actions = {"action": np.zeros(len(batch.playing), int)}
    assert batch.step(actions).final_observations is None
    return batch.step(actions).final_observations["observation"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("flag", ["terminated", "truncated"])
def test_every_row_that_ends_has_its_last_observation(kind, flag):
    batch = batch_of(kind, [Ending(10), Ending(20, "terminated"), Ending(30, flag)])
    finals = second_steps_finals(batch)
    assert finals[1:].tolist() == [22, 32] and finals[0] in Ending.observation_space
    assert batch.observations["observation"][0] == 12 and not batch.warnings


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_last_observations_survive_the_reset_of_all_copies_at_once(mode):
    batch = batch_of(mode, [Ending(10, "terminated"), Ending(20, "truncated")])
    assert second_steps_finals(batch).tolist() == [12, 22]
    assert batch.observations["observation"].tolist() == [10, 20]


@pytest.mark.parametrize("kind", KINDS)
def test_the_observation_last_acted_on_stands_in_for_a_terminal_one_outside_its_space(kind):
    envs = [Ending(10, "terminated"), Ending(20, "terminated", 99), Ending(30, "truncated")]
    batch = batch_of(kind, envs)
    assert second_steps_finals(batch).tolist() == [12, 21, 32]
    [warning] = batch.warnings.values()
    assert warning.startswith("observation is 99, outside Discrete(50).")


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_stands_in_for_the_observation_that_a_truncation_bootstraps_from(kind):
    batch = batch_of(kind, [Ending(10, "terminated", 98), Ending(20, "truncated", 99)])
    with pytest.raises(InvalidValueError, match="at its step 2: observation is 99, outside"):
        second_steps_finals(batch)


def test_a_single_environments_malformed_terminal_observation_is_refused():
    with pytest.raises(InvalidValueError, match="observation is 'over', which does not fit"):
        second_steps_finals(batch_of("single", [Ending(10, "terminated", "over")]))


@pytest.mark.parametrize(
    ("rewrite", "warnings"),
    [(lambda _: None, 0), (lambda _: [None, None], 1), (lambda _: [22], 1)],
    ids=["absent", "None for each copy", "too short"],
)
def test_a_same_step_vector_env_needs_final_obs_only_for_truncation(rewrite, warnings):
    make = functools.partial(batch_of, "SameStep rewritten", rewrite=rewrite)
    batch = make([Ending(10), Ending(20, "terminated")])
    assert second_steps_finals(batch)[1] == 21 and len(batch.warnings) == warnings
    with pytest.raises(InvalidValueError, match=r"final_obs|observation (is None|has shape)"):
        second_steps_finals(make([Ending(10), Ending(20, "truncated")]))


class MaskedEnding(Ending):
    """Allows only the action whose parity is that of the time. `last_mask` is for the ending."""

    def __init__(self, last_mask):
        super().__init__(10, "truncated")
        self.last_mask = last_mask

    def reset(self, **kwargs):
        return super().reset(**kwargs)[0], {"action_mask": np.int8([1, 0])}

    def step(self, action):
        *results, _ = super().step(action)
        mask = self.last_mask if self.time == 2 else [0, 1]
        return *results, {} if mask is None else {"action_mask": np.int8(mask)}


@pytest.mark.parametrize("kind", KINDS[:3])
def test_a_last_observation_has_its_own_mask_or_else_one_that_allows_nothing(kind):
    envs = [MaskedEnding([0, 1]), MaskedEnding(None), MaskedEnding([0, 0])]
    makers = [lambda env=env: env for env in envs]
    make = (
        iter(envs).__next__
        if kind == "single"
        else lambda: SyncVectorEnv(makers, autoreset_mode=kind)
    )
    batch = open_batch(BatchSpec(EnvFactory("Mine", make, {}, action_mask=True), 3))
    batch.start([0], endless=True)
    steps = [batch.step({"action": np.full(3, action)}) for action in (0, 1)]
    assert steps[1].final_observations["action_mask"].tolist() == [[0, 1], [0, 0], [0, 0]]


class Farewell(Shifts):
    """Gives `early` the observations in `last` at step 2, when that agent terminates."""

    def __init__(self, last):
        super().__init__()
        self.last = last

    def step(self, actions):
        observations, *rest = super().step(actions)
        if self.time == 2:
            del observations["early"]
            observations |= self.last
        return observations, *rest


@pytest.mark.parametrize(
    ("last", "expected", "warnings"),
    [
        ({"early": np.float32([2])}, 2, 0),
        ({}, 1, 0),
        ({"early": None}, 1, 1),
        ({"early": np.float32([np.nan])}, 1, 1),
        ({"early": [[0], 0]}, 1, 1),
    ],
)
def test_an_agent_that_leaves_a_team_has_its_last_observation_or_a_stand_in(
    last, expected, warnings
):
    batch = started(lambda: Farewell(last), size=2)
    # Each copy has 4 rows, and `early` has the first. Agents observe the time.
    assert second_steps_finals(batch)[[0, 4], 0].tolist() == [expected] * 2
    assert len(batch.warnings) == warnings
    assert second_steps_finals(batch)[[1, 2, 5, 6], 0].tolist() == [4] * 4  # these are truncated
