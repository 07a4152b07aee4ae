import dataclasses
import math

import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

from keras_a3c import Config, ConfigError
from keras_a3c.algorithms.sac import TAU
from keras_a3c.settings.variants import CORES
from keras_a3c.training.plan import make_plan
from tests.lab import Lab

SMALL = {"algorithm": "sac", "hidden_units": (32, 32), "batch_size": 64}


@pytest.fixture(autouse=True)
def _no_xla(monkeypatch):
    monkeypatch.setattr("keras_a3c.algorithms.learner.GRADIENTS_BEFORE_XLA", 10**9)


def minibatch_of(lab, trajectories=12):
    """Plays trajectories into replay, and returns one minibatch drawn from it."""
    sac = lab.learner.algorithm
    sac.config = dataclasses.replace(sac.config, num_timesteps=1)  # so that there is no warm-up
    for _ in range(trajectories):
        _, minibatches = sac.make_batch([lab.make_payload(lab.rollout.play().steps)])
    return minibatches.map(lambda column: column[0])


def scrambled(env_id, **settings):
    """Returns a SAC lab whose policy, critics and targets all have random weights."""
    plain = {"normalize_observations": False, "normalize_rewards": False}
    lab = Lab(env_id, **SMALL | plain | settings).scramble()
    sac, random = lab.learner.algorithm, np.random.default_rng(1)
    for weight in [*sac.critics.trainable_weights, *sac.targets.trainable_weights]:
        weight.assign_add(random.normal(0, 0.3, weight.shape).astype(np.float32))
    sac.log_temperature.assign(math.log(0.7))
    return lab


def reference_losses(weights, batch, frozen):
    """The paper's losses, one transition at a time, in float64. `frozen` gives the targets."""

    def layer(w, name, x, index=0):
        return x @ w[f"{name}.{index}"] + w[f"{name}.{index + 1}"]

    def policy(w, s, uniform):
        mean, raw = np.split(layer(w, "policy_head", np.maximum(layer(w, "torso", s), 0)), 2)
        std = np.exp(-5 + 7 / (1 + np.exp(-raw) * 2 / 5))
        u = mean + std * stats.norm.ppf(uniform)
        return np.tanh(u), np.sum(stats.norm.logpdf(u, mean, std) - np.log(1 - np.tanh(u) ** 2))

    def q(w, prefix, s, a):
        hidden = [layer(w, f"{prefix}.q{i}_0", np.concatenate([s, a])) for i in (1, 2)]
        hidden = [np.maximum(h / np.sqrt(np.mean(h**2) + 1e-5), 0) for h in hidden]
        return np.array([layer(w, f"{prefix}.q{i}_head", hidden[i - 1])[0] for i in (1, 2)])

    alpha, terms = np.exp(frozen["critics.log_temperature"]), []
    for n in np.flatnonzero(batch.weights[0]):
        (s, following), a = batch.observations["observation"][:, n], np.tanh(batch.samples[0, n])
        next_action, next_log_prob = policy(frozen, following, batch.next_noise[0, n])
        value = q(frozen, "targets", following, next_action).min() - alpha * next_log_prob
        target = batch.returns[0, n] + batch.discounts[0, n] * value
        action, log_prob = policy(weights, s, batch.noise[0, n])
        terms.append(
            [
                np.sum((q(weights, "critics", s, a) - target) ** 2) / 2,
                alpha * log_prob - q(frozen, "critics", s, action).min(),
                np.exp(weights["critics.log_temperature"])
                * (-policy(frozen, s, batch.noise[0, n])[1] + len(a)),
            ]
        )
    return np.mean(terms, axis=0)


def test_losses_and_gradients_match_a_slow_transcription_of_the_paper():
    lab = scrambled("Reacher-v5", hidden_units=(5,), return_steps=1, max_episode_length=4)
    sac, batch = lab.learner.algorithm, minibatch_of(lab)
    variables = lab.network.named_weights() | sac.variables()
    weights = {name: np.float64(variable.numpy()) for name, variable in variables.items()}
    names = ["critic_loss", "policy_loss", "temperature_loss"]
    with tf.GradientTape(persistent=True) as tape:
        losses = sac.losses(batch.map(tf.constant))
        actor_loss = losses["policy_loss"] + losses["value_loss"]
        critic_loss = losses["critic_loss"] + losses["temperature_loss"]
    expected = reference_losses(weights, batch, weights)
    np.testing.assert_allclose([losses[name] for name in names], expected, rtol=1e-4)
    for name in ["torso.0", "policy_head.0", "critics.q1_0.0", "critics.log_temperature"]:
        direction = np.random.default_rng(0).normal(size=weights[name].shape)
        up, down = (
            reference_losses(
                weights | {name: weights[name] + step * direction}, batch, weights
            ).sum()
            for step in (1e-6, -1e-6)
        )
        gradient = tape.gradient(
            critic_loss if "critics" in name else actor_loss, variables[name].value
        )
        assert np.sum(gradient * direction) == pytest.approx((up - down) / 2e-6, rel=2e-3), name


@pytest.mark.parametrize("core", [None, *CORES])
def test_replay_gives_the_network_what_the_runner_gave_it(core):
    memory = {"core": core, "lstm_units": 6} if core else {}
    sees = {"frame_stack": 3, "previous_action": True, "previous_reward": True}
    lab = scrambled("Pendulum-v1", max_episode_length=13, envs_per_runner=2, **memory, **sees)
    sac, played_values = lab.learner.algorithm, {}
    play = lab.rollout.play

    def play_and_record():
        played = play()
        samples, values = played.steps.samples.ravel(), played.steps.state_values.ravel()
        played_values.update(zip(samples.tolist(), values, strict=True))
        return played

    lab.rollout.play = play_and_record
    batch = minibatch_of(lab)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("keras_a3c.algorithms.sac.soft_losses", dict)
        values = sac.losses(batch.map(tf.constant))["values"].numpy()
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
    sac = lab.learner.algorithm
    before = sac.targets.heads[0].kernel.numpy()
    while not lab.learn(lab.rollout.play()):
        pass
    moved = before + TAU * (sac.critics.heads[0].kernel - before)
    np.testing.assert_allclose(sac.targets.heads[0].kernel, moved, atol=1e-6)
    for _ in range(25):
        lab.learn(lab.rollout.play())
    assert int(sac.optimizer.variables["iterations"]) == lab.learner.updates == 1 + 0.03 * 25 * 8


def test_noise_is_correlated_only_until_the_first_update():
    rollout = Lab("Pendulum-v1", num_local_steps=500, **SMALL).rollout
    for warming_up, correlation in ((True, 0.6), (False, 0.0)):
        samples = rollout.play(warming_up=warming_up).steps.samples.ravel()
        assert np.corrcoef(samples[1:], samples[:-1])[0, 1] == pytest.approx(correlation, abs=0.2)


def test_a_loaded_policy_waits_for_its_new_critics():
    donor = Lab("Pendulum-v1", **SMALL).scramble()
    lab = Lab("Pendulum-v1", load=str(donor.save("donor")), num_timesteps=40, **SMALL)
    before = lab.learner.algorithm.critics.heads[0].kernel.numpy()
    lab.train()
    np.testing.assert_array_equal(lab.network.policy_head.kernel, donor.network.policy_head.kernel)
    assert (lab.learner.algorithm.critics.heads[0].kernel.numpy() != before).any()


@pytest.mark.slow
def test_the_critics_learn_the_value_of_an_endless_task_through_its_time_limit():
    lab = Lab(
        "tests.tasks:EndlessByForce",
        max_episode_length=2,
        return_steps=3,
        gamma=0.8,
        normalize_rewards=False,
        learning_rate=0.01,
        num_timesteps=2000,
        **SMALL,
    ).train()
    sac, batch = lab.learner.algorithm, minibatch_of(lab, 1)
    # 1 / (1 - 0.8), plus a little for entropy. Treating truncation as the end gives under 2.
    assert float(sac.losses(batch)["action_value"]) == pytest.approx(5, abs=0.1)
    np.testing.assert_allclose(lab.rollout.play().steps.state_values, 5, atol=0.1)


@pytest.mark.slow
def test_a_continuous_task_is_learned():
    lab = Lab("tests.tasks:Aim", num_timesteps=1500, learning_rate=0.003, **SMALL)
    assert lab.train().score() > 0.85  # ignoring the observation scores 0.5 at best


@pytest.mark.slow
def test_a_core_learns_a_memory_task_from_stored_sequences():
    sizes = {"lstm_units": 16, "num_local_steps": 4, "envs_per_runner": 4, "updates_per_step": 0.25}
    lab = Lab(
        "tests.tasks:RecallByForce", num_timesteps=4000, learning_rate=0.003, **SMALL, **sizes
    )
    assert lab.train().score() > 0.8  # without memory, 0


@pytest.mark.parametrize(
    "settings",
    [
        {"env_id": "tests.tasks:Spaced", "env_kwargs": {"kind": "squashed"}, "optimizer": "muon"},
        {"env_id": "Pendulum-v1", "torso": "tests.tasks:dense_torso"},
    ],
)
def test_images_dicts_and_a_users_torso_reach_the_critics(settings):
    lab = Lab(algorithm="sac", batch_size=8, num_timesteps=24, **settings)
    kernel = lab.learner.algorithm.critics.torso.trainable_weights[0]
    before = kernel.numpy()
    lab.train()
    assert 0 < np.abs(kernel - before).max() < 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env_id": "CartPole-v1"}, "Box with finite bounds.* Use --algorithm=ppo"),
        ({"env_id": "tests.tasks:Spaced", "env_kwargs": {"kind": "nested"}}, "--algorithm=ppo"),
        ({"replay_size": 10**13}, r"GB of memory.*Most is for the replay memory \(--replay_size"),
        ({"replay_size": 5}, "--replay_size=5 is too small"),
        ({"squash_actions": False}, "needs --squash_actions"),
    ],
)
def test_what_sac_cannot_use_is_refused_at_the_start(settings, message):
    with pytest.raises(ConfigError, match=message):
        make_plan(Config(**{"env_id": "Pendulum-v1", "algorithm": "sac"} | settings), None, None)
