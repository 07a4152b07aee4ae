"""SAC's losses against a slow transcription, which lists every discrete action in float64."""

import itertools

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from scipy import special, stats

from tests.algorithms.sac_lab import minibatch_of, scrambled

pytestmark = pytest.mark.usefixtures("no_xla")

_PARTS = spaces.MultiDiscrete([2, 3])
# The action space, the number of choices in each discrete part, and where each part's columns begin
# in a critic's head. A MultiDiscrete is padded to its widest part.
ACTIONS = {
    "box": (spaces.Box(-2, 2, (2,)), [], []),
    "discrete": (spaces.Discrete(4), [4], [0]),
    "mixed": (
        spaces.Tuple((_PARTS, spaces.MultiBinary(1), spaces.Box(-2, 2, (2,)))),
        [2, 3, 2],
        [0, 3, 6],
    ),
}


class Noise(gymnasium.Env):
    """Observes, masks, pays and ends at random."""

    def __init__(self, kind):
        self.action_space, sizes, _ = ACTIONS[kind]
        self.masked = sizes[:2]  # a MultiBinary has no mask
        masks = {"action_mask": spaces.MultiBinary(sum(self.masked))} if sizes else {}
        self.observation_space = spaces.Dict(x=spaces.Box(-9, 9, (3,)), **masks)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(None)[0], {}

    def step(self, action):
        random = self.np_random
        seen = {"x": random.normal(size=3).astype(np.float32)}
        if self.masked:
            parts = [random.permutation(n) <= random.integers(n) for n in self.masked]
            seen["action_mask"] = np.concatenate(parts).astype(np.int8)
        return seen, random.normal(), bool(random.random() < 0.2), bool(random.random() < 0.2), {}


class Reference:
    """The policy and the critics of one set of weights, for one state at a time."""

    def __init__(self, kind, weights):
        _, self.sizes, self.offsets = ACTIONS[kind]
        self.w, self.box_size = weights, 0 if kind == "discrete" else 2
        self.width = self.offsets[-1] + self.sizes[-1] if self.sizes else 0

    def layer(self, name, x):
        return x @ self.w[f"{name}.0"] + self.w[f"{name}.1"]

    def policy(self, s, mask, uniform):
        """Returns a continuous action, its log-probability, and each part's probabilities."""
        outputs = self.layer("policy_head", np.maximum(self.layer("torso", s), 0))
        mean, raw = np.split(outputs[self.width :], 2)
        std = np.exp(-5 + 7 / (1 + np.exp(-raw) * 2 / 5))
        u = mean + std * stats.norm.ppf(uniform)
        log_prob = np.sum(stats.norm.logpdf(u, mean, std) - np.log(1 - np.tanh(u) ** 2))
        allowed, parts = iter([*mask, 1, 1]), []
        for size, offset in zip(self.sizes, self.offsets, strict=True):
            odds = {c: np.exp(outputs[offset + c]) for c in range(size) if next(allowed)}
            parts.append({c: each / sum(odds.values()) for c, each in odds.items()})
        return np.tanh(u), log_prob, parts

    def q(self, prefix, s, u, choices):
        """Returns both critics' values of one action."""
        values = []
        for twin in (1, 2):
            hidden = self.layer(f"{prefix}.q{twin}_0", np.concatenate([s, u]))
            hidden = np.maximum(hidden / np.sqrt(np.mean(hidden**2) + 1e-5), 0)
            base, *outputs = self.layer(f"{prefix}.q{twin}_head", hidden)
            columns = [offset + c for offset, c in zip(self.offsets, choices, strict=True)]
            value = base + sum(outputs[column] for column in columns)
            for i, j in itertools.combinations(columns, 2):
                factors = np.reshape(outputs[self.width :], (self.width, 8))
                value += np.sum(factors[i] * factors[j] * ([1, -1] * 4)) / len(columns)
            values.append(value)
        return np.array(values)

    def mean_q(self, prefix, s, u, parts):
        """Returns both critics' means over every allowed combination of choices."""
        return sum(
            np.prod([part[c] for part, c in zip(parts, choices, strict=True)])
            * self.q(prefix, s, u, choices)
            for choices in itertools.product(*parts)
        )

    def value(self, *arguments):
        return (np.min if self.box_size else np.mean)(self.mean_q(*arguments))


def reference_losses(kind, weights, batch, frozen):
    """Returns the three losses and the entropy share. No gradient flows through `frozen`."""
    live, fixed = Reference(kind, weights), Reference(kind, frozen)
    alpha, terms, parts_count = np.exp(frozen["critics.log_temperature"]), [], len(live.sizes)
    masks = batch.observations.get("observation_action_mask", np.zeros((2, 64, 0)))
    for n in np.flatnonzero(batch.weights[0]):
        (s, following), (mask, next_mask) = batch.observations["observation_x"][:, n], masks[:, n]
        choices, u = np.split(batch.samples[0, n], [parts_count])
        next_u, next_log_prob, next_parts = fixed.policy(
            following, next_mask, batch.next_noise[0, n]
        )
        value = fixed.value("targets", following, next_u, next_parts) - alpha * next_log_prob
        target = batch.returns[0, n] + batch.discounts[0, n] * value
        critic_loss = np.sum((live.q("critics", s, np.tanh(u), choices.astype(int)) - target) ** 2)

        u, log_prob, parts = live.policy(s, mask, batch.noise[0, n])
        fixed_u, _, fixed_parts = fixed.policy(s, mask, batch.noise[0, n])
        policy_loss = alpha * log_prob - fixed.value("critics", s, u, fixed_parts)
        entropy = largest = 0.0
        for index, part in enumerate(parts):
            pinned = ([*fixed_parts[:index], {c: 1}, *fixed_parts[index + 1 :]] for c in part)
            q = [fixed.mean_q("critics", s, fixed_u, each).mean() for each in pinned]
            wanted = special.softmax(np.array(q) / 0.4)
            policy_loss -= np.sum(wanted * np.log(list(part.values())))
            entropy, largest = entropy + stats.entropy(wanted), largest + np.log(len(part))
        excess = live.box_size / 2 - next_log_prob
        temperature_loss = np.exp(weights["critics.log_temperature"]) * excess
        terms.append([critic_loss / 2, policy_loss, temperature_loss, entropy, largest])
    *losses, entropy, largest = np.mean(terms, axis=0)
    return np.array(losses), largest and entropy / largest


@pytest.mark.parametrize("kind", ACTIONS)
def test_losses_and_gradients_match_a_slow_transcription(kind):
    settings = {"hidden_units": (5,), "return_steps": 1, "batch_size": 16}
    lab = scrambled(f"{__name__}:Noise", env_kwargs={"kind": kind}, **settings)
    sac, batch = lab.learner.algorithm, minibatch_of(lab)
    variables = lab.network.named_weights() | sac.variables()
    weights = {name: np.float64(variable.numpy()) for name, variable in variables.items()}
    with tf.GradientTape(persistent=True) as tape:
        tensors = batch.map(tf.constant)
        losses = sac.soft_update.critic_losses(tensors) | sac.soft_update.actor_losses(tensors)
        actor_loss = losses["policy_loss"] + losses["value_loss"]
        critic_loss = losses["critic_loss"] + losses["temperature_loss"]
    expected, entropy_share = reference_losses(kind, weights, batch, weights)
    names = ["critic_loss", "policy_loss", "temperature_loss"]
    np.testing.assert_allclose([losses[name] for name in names], expected, rtol=1e-4)
    assert float(losses.get("entropy_share", 0)) == pytest.approx(entropy_share, rel=1e-4)
    trained = ["torso.0", "policy_head.0", "critics.q1_0.0", "critics.q2_head.0"]
    for name in [*trained, "critics.log_temperature"]:
        direction = np.random.default_rng(0).normal(size=weights[name].shape)
        up, down = (
            reference_losses(kind, weights | {name: weights[name] + step}, batch, weights)[0].sum()
            for step in (1e-6 * direction, -1e-6 * direction)
        )
        loss = critic_loss if "critics" in name else actor_loss
        gradient = tape.gradient(loss, variables[name].value)
        assert np.sum(gradient * direction) == pytest.approx((up - down) / 2e-6, rel=2e-3), name


def test_the_discrete_temperature_settles_where_the_entropy_is_on_schedule():
    frozen = {"learning_rate": 1e-12, "num_timesteps": 100, "updates_per_step": 30}
    lab = scrambled(f"{__name__}:Noise", env_kwargs={"kind": "discrete"}, **frozen)
    for step, share in ((0, 0.4), (100, 0.05)):
        for _ in range(12):
            lab.learn(lab.rollout.play(), step)
        batches = lab.learner.algorithm.draw_minibatches(8)
        shares = [
            lab.learner.algorithm.soft_update.actor_losses(batches.map(lambda x, i=i: x[i]))
            for i in range(8)
        ]
        assert np.mean([each["entropy_share"] for each in shares]) == pytest.approx(share, abs=0.06)
