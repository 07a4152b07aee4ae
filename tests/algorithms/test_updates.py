import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_a3c.algorithms.on_policy import learning_rewards, unroll
from keras_a3c.algorithms.on_policy.a2c import A2C
from keras_a3c.algorithms.on_policy.policy_gradient import actor_critic_loss, policy_gradient_losses
from keras_a3c.algorithms.on_policy.ppo import clipped_surrogate_losses, minibatches
from keras_a3c.algorithms.returns import gae, vtrace
from keras_a3c.algorithms.steps import side_by_side
from keras_a3c.model.flat import flatten, unflatten
from keras_a3c.model.network import Unrolled
from keras_a3c.storage.checkpoint import read_checkpoint, write_checkpoint
from tests.lab import Lab

SMALL = {"envs_per_runner": 5, "num_local_steps": 6, "lstm_units": 4, "hidden_units": (4,)}
# For tests in which the core plays no part. Tracing and compiling it takes most of their time.
FEED_FORWARD = SMALL | {"lstm_units": 0}


def trainable(lab):
    return flatten(list(lab.network.named_trainable_weights().values())).numpy()


@pytest.mark.parametrize(
    ("ratio", "advantage", "objective", "slope"),
    [(1.1, 2, 2.2, 2.2), (1.5, 2, 2.4, 0), (0.5, 2, 1, 1), (1.5, -2, -3, -3), (0.5, -2, -1.6, 0)],
)
def test_the_surrogate_clips_only_moves_that_would_gain(ratio, advantage, objective, slope):
    log_ratio = tf.Variable([[np.log(ratio)]], dtype=tf.float32)
    with tf.GradientTape() as tape:
        loss = clipped_surrogate_losses(log_ratio, tf.constant([[float(advantage)]]), 0.2)[0, 0]
    assert (-float(loss), -float(tape.gradient(loss, log_ratio)[0, 0])) == pytest.approx(
        (objective, slope)
    )


def test_a2cs_gradient_is_that_of_the_textbook_loss_with_constant_returns():
    settings = {
        "gae_lambda": 1,
        "entropy_coef": 0.3,
        "value_loss_coef": 0.7,
        "normalize_rewards": False,
    }
    lab = Lab(
        "tests.tasks:Recall", algorithm="a2c", normalize_advantages=False, **SMALL, **settings
    ).scramble()
    steps = tf.nest.map_structure(tf.constant, lab.rollout.play().steps)
    returns = [steps.bootstrap_value[0]]
    for reward, discount in zip(steps.rewards[::-1], steps.discounts[::-1], strict=True):
        returns.insert(0, reward + discount * returns[0])
    with tf.GradientTape() as tape:
        now = unroll(lab.network, steps)
        errors = tf.stack(returns[:-1]) - now.values
        loss = tf.reduce_mean(
            -now.log_probs * errors.numpy() + 0.7 * errors**2 - 0.3 * now.entropies
        )
    expected = flatten(tape.gradient(loss, list(lab.network.named_trainable_weights().values())))
    np.testing.assert_allclose(
        flatten(A2C.gradient(lab.network, lab.learner.algorithm.settings, steps)[0]),
        expected,
        atol=1e-5,
    )


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("algorithm", ["a2c", "impala", "ppo"])
def test_the_policy_loss_on_a_stale_trajectory_is_the_papers(algorithm, normalize):
    settings = {"algorithm": algorithm, "normalize_advantages": normalize, "gamma": 0}
    one_step = {"num_epochs": 1, "num_minibatches": 1} if algorithm == "ppo" else {}
    lab = Lab("tests.tasks:Recall", normalize_rewards=False, **FEED_FORWARD, **settings, **one_step)
    played = lab.scramble().rollout.play()
    log_pi, values = played.steps.log_probs, played.steps.state_values
    log_mu = log_pi + np.random.default_rng(0).normal(0, 0.5, log_pi.shape).astype(np.float32)
    ratios = np.exp(log_pi - log_mu)
    advantages = played.steps.rewards - values  # gamma is 0
    if algorithm == "impala":
        advantages *= np.minimum(1, ratios)
    if normalize:
        advantages = (advantages - advantages.mean()) / advantages.std()
    gains = log_pi * advantages
    if algorithm == "ppo":
        gains = np.minimum(ratios * advantages, np.clip(ratios, 0.8, 1.2) * advantages)
    stale = played.steps.with_columns(log_probs=log_mu)
    [metrics] = lab.learner.update([stale], [played.moments], 0)
    assert metrics["policy_loss"] == pytest.approx(-gains.mean(), abs=1e-5)


def test_with_a_box_ppo_weighs_a_stale_trajectory_and_clips_around_its_own_policy():
    settings = {"normalize_advantages": False, "gamma": 0, "num_epochs": 1, "num_minibatches": 1}
    lab = Lab("Pendulum-v1", algorithm="ppo", normalize_rewards=False, **FEED_FORWARD, **settings)
    played = lab.scramble().rollout.play()
    log_pi, values = played.steps.log_probs, played.steps.state_values
    log_mu = log_pi + np.random.default_rng(0).normal(0, 0.5, log_pi.shape).astype(np.float32)
    stale = played.steps.with_columns(log_probs=log_mu, state_values=values + 5)
    [metrics] = lab.learner.update([stale], [played.moments], 0)
    gains = np.minimum(np.exp(log_pi - log_mu), 2) * (played.steps.rewards - values)
    assert metrics["policy_loss"] == pytest.approx(-gains.mean(), rel=1e-4)
    assert metrics["clip_fraction"] == 0


@pytest.mark.parametrize(
    "loss",
    [
        lambda right, wrong: clipped_surrogate_losses(right, wrong, 0.2),
        lambda right, wrong: policy_gradient_losses(wrong, wrong),
        lambda right, wrong: gae(right, right, wrong, right[0], 1.0),
        lambda right, wrong: vtrace(right, right, right, wrong[0], right, 1.0),
        lambda right, wrong: actor_critic_loss(
            right, Unrolled(*[right] * 7), wrong, right, 1, 1, right
        ),
    ],
)
def test_a_shape_that_would_broadcast_is_refused_while_tracing(loss):
    with pytest.raises(ValueError, match=r"Expected .* shape"):
        tf.function(loss, autograph=False).get_concrete_function(
            tf.TensorSpec((3, 3)), tf.TensorSpec((3, 3, 1))
        )


@pytest.mark.parametrize("name", ["adam", "rmsprop"])
def test_the_optimizer_takes_keras_steps_with_clipping_and_a_linear_schedule(name):
    lab = Lab(
        "tests.tasks:Recall", optimizer=name, learning_rate=0.1, max_grad_norm=5, **FEED_FORWARD
    )
    ours, variable = lab.learner.algorithm.optimizer, keras.Variable(trainable(lab))
    keras_optimizer = keras.optimizers.Adam(epsilon=1e-5, global_clipnorm=5)
    if name == "rmsprop":
        keras_optimizer = keras.optimizers.RMSprop(rho=0.99, epsilon=1e-10, global_clipnorm=5)
    for step, scale in enumerate([0.1, 3.0, 0.2]):
        gradient = tf.random.stateless_normal(variable.shape, (step, 0)) * scale
        correction = (1 - 0.99 ** (step + 1)) ** 0.5 if name == "rmsprop" else 1
        keras_optimizer.learning_rate = 0.1 * (1 - step / 4) * correction
        keras_optimizer.apply([gradient], [variable])
        weights = list(lab.network.named_trainable_weights().values())
        ours.apply(unflatten(gradient, weights), tf.constant(1 - step / 4))
    np.testing.assert_allclose(trainable(lab), variable.numpy(), atol=1e-5)


@pytest.mark.parametrize(
    ("schedule", "shares"),
    [("linear", [1, 0.5, 0, 0]), ("inverse", [1, 1 / 5.5, 0.1, 0.1]), ("constant", [1] * 4)],
)
def test_the_rate_follows_its_schedule_and_stays_put_after_the_last_step(schedule, shares):
    settings = {"learning_rate": 0.01, "lr_schedule": schedule, "num_timesteps": 1000}
    lab = Lab("tests.tasks:Recall", **FEED_FORWARD, **settings)
    played = lab.rollout.play()
    rates = [lab.learn(played, step)[0]["learning_rate"] for step in (0, 500, 1000, 1500)]
    assert rates == pytest.approx([0.01 * share for share in shares], rel=1e-5)


@pytest.mark.parametrize(("sequences", "count"), [(8, 4), (5, 4), (7, 2), (3, 3), (9, 6)])
def test_each_epoch_counts_every_sequence_once_in_a_new_order(sequences, count):
    (rows, weights), (next_rows, _) = (minibatches(sequences, count, 6, (7, n)) for n in (0, 1))
    epochs = rows.numpy().reshape(6, -1)
    for epoch, its_weights in zip(epochs, weights.numpy().reshape(6, -1), strict=True):
        shares = np.bincount(epoch, its_weights) / len(epoch)
        np.testing.assert_allclose(shares, np.full(sequences, 1 / sequences), rtol=1e-6)
    assert weights.numpy().any(axis=1).all()  # no minibatch is empty
    assert len({tuple(epoch) for epoch in epochs}) > 1 and not np.array_equal(rows, next_rows)


def test_five_sequences_in_four_minibatches_give_the_loss_of_one_pass():
    settings = {"learning_rate": 0, "num_epochs": 1, "num_minibatches": 4, "gae_lambda": 0.95}
    lab = Lab("tests.tasks:Recall", normalize_advantages=False, **SMALL, **settings).scramble()
    played = lab.rollout.play()
    steps = played.steps
    rewards = learning_rewards(lab.network, steps)
    advantages, _ = gae(
        rewards, steps.discounts, steps.state_values, steps.bootstrap_value[0], 0.95
    )
    [metrics] = lab.learner.update([steps], [played.moments], 0)
    assert metrics["policy_loss"] == pytest.approx(-np.mean(advantages), rel=1e-4)
    assert metrics["value_loss"] == pytest.approx(np.mean(advantages**2), rel=1e-4)


@pytest.mark.parametrize(("lstm_units", "minibatches"), [(4, 4), (0, 29)])
def test_with_frozen_weights_shuffled_minibatches_match_the_runner(lstm_units, minibatches):
    settings = SMALL | {"lstm_units": lstm_units, "num_minibatches": minibatches, "frame_stack": 2}
    lab = Lab("tests.tasks:Recall", learning_rate=0, clip_range=1e-5, **settings).scramble()
    played = [lab.rollout.play() for _ in range(2)]
    [metrics] = lab.learner.update(
        [side_by_side([p.steps for p in played])], [played[0].moments], 0
    )
    assert np.isfinite(list(metrics.values())).all()
    assert metrics["clip_fraction"] == 0  # no ratio is further than 1e-5 from 1


@pytest.mark.parametrize("algorithm", ["ppo", "a3c"])
def test_a_torsos_regulariser_and_constraint_are_applied(algorithm, capsys):
    torso = {"torso": "tests.user_envs:restrained_torso", "lstm_units": 0}
    lab = Lab("tests.tasks:Recall", algorithm=algorithm, learning_rate=1e-4, **torso)
    played = lab.scramble().rollout.play()
    before, bias = lab.network.torso.get_weights()
    assert bias.min() < 0
    [metrics] = lab.learn(played)
    kernel, bias = lab.network.torso.get_weights()
    assert metrics["regularization_loss"] == pytest.approx(0.5 * np.sum(before**2), rel=0.01)
    large = np.abs(before) > 0.2  # where the penalty's gradient outweighs the loss's
    assert (np.abs(kernel) < np.abs(before))[large].all() and bias.min() >= 0
    assert capsys.readouterr().err == ""
    Lab("tests.tasks:Recall", torso_kwargs={"activity": "l1"}, **torso)
    assert "activity regulariser or calls add_loss, which is ignored" in capsys.readouterr().err


def test_joined_trajectories_stand_side_by_side():
    lab = Lab("tests.tasks:Recall", **SMALL)
    a, b = (lab.rollout.play().steps for _ in range(2))
    joined = side_by_side([a, b])
    np.testing.assert_array_equal(
        joined.observations["observation"][:, 5:], b.observations["observation"]
    )
    np.testing.assert_array_equal(joined.initial_state[:, 5:], b.initial_state)


@pytest.mark.parametrize(("algorithm", "optimizer"), [("ppo", "adam"), ("a3c", "muon")])
def test_a_non_finite_loss_never_reaches_the_weights(algorithm, optimizer):
    lab = Lab("tests.tasks:Recall", algorithm=algorithm, optimizer=optimizer, **FEED_FORWARD)
    played = lab.scramble().rollout.play()
    lab.learn(played)
    before = trainable(lab)
    poisoned = played.steps.with_columns(bootstrap_value=np.full((1, 5), np.nan, np.float32))
    [metrics] = lab.learn(played._replace(steps=poisoned))
    assert metrics["skipped"] == 1
    np.testing.assert_array_equal(trainable(lab), before)
    assert all(np.isfinite(array).all() for array in lab.learner.arrays()[1].values())


def test_ten_updates_equal_five_a_save_a_load_and_five_more(tmp_path):
    whole, resumed = (
        Lab("tests.tasks:Recall", num_timesteps=400, seed=3, **SMALL) for _ in range(2)
    )
    batches = [(30 * n, whole.rollout.play()) for n in range(10)]

    def learn(lab, batches):
        return [lab.learner.update([p.steps], [p.moments], n, 1 - n / 400)[0] for n, p in batches]

    learn(whole, batches[:5])
    write_checkpoint(tmp_path / "half.npz", whole.checkpoint())
    stored = read_checkpoint(tmp_path / "half.npz")
    resumed.learner.restore(stored.weights, stored.optimizer)
    expected, metrics = learn(whole, batches[5:]), learn(resumed, batches[5:])
    np.testing.assert_array_equal(resumed.learner.weights, whole.learner.weights)
    assert metrics == expected
    assert metrics[0]["learning_rate"] == pytest.approx(
        whole.config.learning_rate * (1 - 150 / 400)
    )


@pytest.mark.parametrize(("schedule", "weight"), [("constant", 0.3), ("inverse", 0.3 / 5.5)])
def test_halfway_through_a_run_the_entropy_bonus_has_its_scheduled_weight(schedule, weight):
    settings = {"entropy_coef": 0.3, "entropy_schedule": schedule, "value_loss_coef": 0}
    lab = Lab("tests.tasks:Recall", num_timesteps=1000, log_barrier=0, **FEED_FORWARD, **settings)
    [metrics] = lab.learn(lab.rollout.play(), step=500)
    bonus = metrics["policy_loss"] - metrics["loss"]
    assert bonus == pytest.approx(weight * metrics["entropy"], rel=1e-3)
