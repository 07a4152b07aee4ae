import time

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from keras_a3c import Config, ConfigError
from keras_a3c.algorithms.sac.update import ACTOR_DELAY, TAU
from keras_a3c.settings.variants import CORES
from keras_a3c.training.planning.plan import make_plan
from tests.algorithms.sac_lab import SMALL, minibatch_of, scrambled
from tests.lab import Lab

pytestmark = pytest.mark.usefixtures("no_xla")


@pytest.mark.parametrize("core", [None, *CORES])
def test_replay_gives_the_network_what_the_runner_gave_it(core):
    memory = {"core": core, "lstm_units": 6} if core else {}
    sees = {"frame_stack": 3, "previous_action": True, "previous_reward": True}
    lab = scrambled("Pendulum-v1", max_episode_length=13, envs_per_runner=2, **memory, **sees)
    sac, played_values = lab.learner.algorithm.soft_update, {}
    play = lab.rollout.play

    def play_and_record():
        played = play()
        samples, values = played.steps.samples.ravel(), played.steps.state_values.ravel()
        played_values.update(zip(samples.tolist(), values, strict=True))
        return played

    lab.rollout.play = play_and_record
    batch = minibatch_of(lab)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("keras_a3c.algorithms.sac.update.actor_losses", dict)
        values = sac.actor_losses(batch.map(tf.constant))["values"].numpy()
    values = values.reshape(batch.weights.shape)
    start = 2 + (lab.config.num_local_steps if core else 0)
    # Where the history was played before replay began, it is rightly missing.
    used = (batch.weights > 0) & ~(batch.clears_history & ~batch.first)[1:3].any(axis=0)
    samples = batch.samples[start : start + len(values), :, 0][used]
    assert len(samples) > 15
    np.testing.assert_allclose(
        values[used], [played_values[s] for s in samples.tolist()], atol=1e-4
    )


def test_updates_keep_to_their_rate_and_targets_follow_the_critics():
    lab = scrambled("Pendulum-v1", updates_per_step=0.03, num_timesteps=100, hidden_units=(4,))
    sac = lab.learner.algorithm.soft_update
    before = sac.targets.heads[0].kernel.numpy()
    while not lab.learn(lab.rollout.play()):
        pass
    moved = before + TAU * (sac.critics.heads[0].kernel - before)
    np.testing.assert_allclose(sac.targets.heads[0].kernel, moved, atol=1e-6)
    for _ in range(25):
        lab.learn(lab.rollout.play())
    assert int(sac.critic_steps) == lab.learner.updates == 1 + 0.03 * 25 * 8


def test_the_actor_takes_one_step_for_each_round_of_the_critics_also_a_short_one():
    steps = 2 * ACTOR_DELAY + 1
    lab = Lab("Pendulum-v1", num_timesteps=10, num_local_steps=steps, **SMALL)
    lab.learn(lab.rollout.play())
    assert int(lab.learner.algorithm.soft_update.critic_steps) == steps
    assert int(lab.learner.algorithm.optimizer.variables["iterations"]) == 3


@pytest.mark.parametrize(
    ("env_id", "batch_size", "learned"),
    [("Pendulum-v1", 300, 150), ("Pendulum-v1", 100, 100), ("CartPole-v1", 300, 300)],
)
def test_only_an_actor_with_a_box_learns_from_half_of_a_large_minibatch(
    env_id, batch_size, learned, monkeypatch
):
    lab = Lab(env_id, num_timesteps=10, **SMALL | {"batch_size": batch_size})
    sac, sizes = lab.learner.algorithm.soft_update, set()
    losses = sac.actor_losses
    monkeypatch.setattr(sac, "actor_losses", lambda s: sizes.add(s.first.shape[1]) or losses(s))
    lab.learn(lab.rollout.play())
    assert sizes == {learned}


def steps_until_learning(lab):
    sac = lab.learner.algorithm
    payload = lab.make_payload(lab.rollout.play().steps)
    while sac.make_batch([payload]) is None:
        pass
    return len(sac.replay)


@pytest.mark.parametrize(
    ("settings", "seconds_gone", "steps"),
    [
        ({"num_timesteps": 10**6}, 1e6, 5000),
        ({}, 1e6, 1000),
        ({"num_timesteps": 3000}, 0, 300),
        ({"max_seconds": 2000, "num_timesteps": 10**6}, 100, 5000),
        ({"max_seconds": 2000, "num_timesteps": 10**6}, 201, 100),
    ],
)
def test_warm_up_takes_at_most_a_tenth_of_the_steps_or_the_seconds(
    settings, seconds_gone, steps, monkeypatch
):
    lab = Lab("tests.tasks:Endless", num_local_steps=20, **SMALL, **settings)
    now = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: now() + seconds_gone)
    assert steps_until_learning(lab) == steps


def test_a_resumed_run_goes_on_learning_once_it_has_the_steps_that_it_had_learned_from():
    lab = Lab("tests.tasks:Endless", num_local_steps=20, updates_per_step=0.5, **SMALL)
    lab.learner.algorithm.soft_update.critic_steps.assign(100)
    assert steps_until_learning(lab) == 200


@pytest.mark.parametrize(
    ("env_id", "before", "after"), [("Pendulum-v1", 0.6, 0), ("CartPole-v1", 0.9, 0.8)]
)
def test_choices_always_persist_and_a_box_only_until_the_first_update(env_id, before, after):
    rollout = Lab(env_id, num_local_steps=500, normalize_observations=False, **SMALL).rollout
    for warming_up, expected in ((True, before), (False, after)):
        samples = rollout.play(warming_up=warming_up).steps.samples.ravel()
        assert np.corrcoef(samples[1:], samples[:-1])[0, 1] == pytest.approx(expected, abs=0.2)


def test_without_persistent_noise_runners_sample_independently():
    lab = Lab("CartPole-v1", num_local_steps=500, persistent_noise=False, **SMALL)
    samples = lab.rollout.play(warming_up=True).steps.samples.ravel()
    assert np.corrcoef(samples[1:], samples[:-1])[0, 1] == pytest.approx(0, abs=0.2)


@pytest.mark.slow
def test_the_critics_learn_the_value_of_an_endless_task_through_its_time_limit():
    lab = Lab(
        "tests.tasks:EndlessByForce",
        max_episode_length=2,
        return_steps=3,
        gamma=0.8,
        normalize_rewards=False,
        learning_rate=0.03,
        num_timesteps=2000,
        **SMALL,
    ).train()
    sac, batch = lab.learner.algorithm.soft_update, minibatch_of(lab, 1)
    # 1 / (1 - 0.8), plus a little for entropy. Treating truncation as the end gives under 2.
    assert float(sac.actor_losses(batch)["action_value"]) == pytest.approx(5, abs=0.1)
    np.testing.assert_allclose(lab.rollout.play().steps.state_values, 5, atol=0.1)


class TwoRooms(gymnasium.Env):
    """Choice 0 leaves with a reward of 1, and choice 1 goes on to a second room for nothing.

    There, choices 0 and 1 both leave with 4. Choice 2 pays 10 in the first room, and is masked in
    the second, where the critics are likely to value it highly too.
    """

    observation_space = spaces.Dict(room=spaces.Discrete(2), action_mask=spaces.MultiBinary(3))
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.room = 0
        return {"room": 0, "action_mask": np.int8([1, 1, 1])}, {}

    def step(self, action):
        assert not (self.room and action == 2)
        reward, over = (4, True) if self.room else [(1, True), (0, False), (10, True)][action]
        self.room = 1
        return {"room": 1, "action_mask": np.int8([1, 1, 0])}, reward, over, False, {}


def test_the_critics_learn_the_known_values_of_discrete_choices_under_a_mask():
    settings = {"gamma": 0.5, "return_steps": 1, "normalize_rewards": False, "learning_rate": 0.02}
    lab = Lab(f"{__name__}:TwoRooms", num_timesteps=2400, **SMALL, **settings).train()
    critics = lab.learner.algorithm.soft_update.critics
    rooms = tf.repeat(tf.eye(2), 3, axis=0)
    features = critics.features({"observation_room": rooms[None]}, tf.ones((1, 6), tf.bool))[0]
    for critic in critics.values(features, tf.zeros((6, 0))):
        values = critic.mean(tf.tile(tf.eye(3), (2, 1)))
        np.testing.assert_allclose(values[:5], [1, 2, 10, 4, 4], atol=0.05)
    assert lab.score(4) == 10


class CutInTheDark(TwoRooms):
    """The second room allows no action, because a time limit ends the episode there."""

    def step(self, action):
        return {"room": 1, "action_mask": np.int8([0, 0, 0])}, 1.0, action == 0, action != 0, {}


def test_no_target_bootstraps_from_an_observation_that_allows_no_action():
    batch = minibatch_of(Lab(f"{__name__}:CutInTheDark", **SMALL))
    in_first_room = batch.observations["observation_room"][0] == 0
    np.testing.assert_array_equal(
        batch.weights[0] > 0, in_first_room & (batch.samples[0, :, 0] == 0)
    )


class Agree(gymnasium.Env):
    """One step: pays 1 if two choices are equal, and more for a force that matches the first."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Dict(pair=spaces.MultiDiscrete([3, 3]), force=spaces.Box(-1, 1, (1,)))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        first, second = action["pair"]
        reward = (first == second) * (1 - abs(action["force"][0] - 0.5 * (first - 1)))
        return np.zeros(1, np.float32), reward, True, False, {}


@pytest.mark.slow
def test_choices_that_depend_on_each_other_and_on_a_box_are_learned():
    lab = Lab(f"{__name__}:Agree", num_timesteps=3000, learning_rate=0.003, **SMALL)
    assert lab.train().score(1) > 0.85


@pytest.mark.slow
def test_a_continuous_task_is_learned():
    lab = Lab("tests.tasks:Aim", num_timesteps=1500, learning_rate=0.003, **SMALL)
    assert lab.train().score() > 0.85  # ignoring the observation scores 0.5 at best


@pytest.mark.slow
@pytest.mark.parametrize("task", ["Recall", "RecallByForce"])
def test_a_core_learns_a_memory_task_from_stored_sequences(task):
    sizes = {"lstm_units": 16, "num_local_steps": 4, "envs_per_runner": 4, "updates_per_step": 0.25}
    lab = Lab(f"tests.tasks:{task}", num_timesteps=4000, learning_rate=0.003, **SMALL, **sizes)
    assert lab.train().score() > 0.8  # without memory, 0.5 or 0


@pytest.mark.parametrize(
    "settings",
    [
        {"env_id": "tests.tasks:Spaced", "env_kwargs": {"kind": "squashed"}, "optimizer": "muon"},
        {"env_id": "CartPole-v1", "torso": "tests.tasks:dense_torso"},
    ],
)
def test_images_dicts_and_a_users_torso_reach_the_critics(settings):
    lab = Lab(algorithm="sac", batch_size=8, num_timesteps=24, **settings)
    kernel = lab.learner.algorithm.soft_update.critics.torso.trainable_weights[0]
    before = kernel.numpy()
    lab.train()
    assert 0 < np.abs(kernel - before).max() < 1


@pytest.mark.slow
def test_a_team_with_an_agent_that_joins_late_learns_to_remember():
    sizes = {"lstm_units": 16, "num_local_steps": 4, "envs_per_runner": 4, "updates_per_step": 0.25}
    lab = Lab("tests.batched_envs:Recallers", num_timesteps=8000, **SMALL, **sizes)
    assert lab.train().score() > 0.8  # without memory, 0.5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env_id": "CartPole-v1", "squash_actions": True}, "needs an action with a Box"),
        ({"hindsight": True}, "--hindsight needs a Dict observation with the entries achieved"),
        ({"env_id": "tests.tasks:Spaced", "env_kwargs": {"kind": "nested"}}, "bounds.*=ppo"),
        ({"replay_size": 10**13}, r"GB of memory.*Most is for the replay memory \(--replay_size"),
        ({"replay_size": 5}, "--replay_size=5 is too small"),
        ({"squash_actions": False}, "needs --squash_actions"),
    ],
)
def test_what_sac_cannot_use_is_refused_at_the_start(settings, message):
    with pytest.raises(ConfigError, match=message):
        make_plan(Config(**{"env_id": "Pendulum-v1", "algorithm": "sac"} | settings), None, None)
