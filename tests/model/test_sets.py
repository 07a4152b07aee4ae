"""Neither the order of a set's rows nor their padding matters, in the network or in any export."""

import dataclasses
import functools
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.evaluation.episodes import play_episodes
from keras_a3c.model.critics import build_critics
from keras_a3c.serving.export import export_policy
from keras_a3c.serving.files.export import export_file
from keras_a3c.serving.graph import raw_step_function
from keras_a3c.serving.rest.bodies import PredictRequest, RequestError
from keras_a3c.serving.rest.servable import Servable
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.planning.plan import make_plan
from tests.lab import Lab
from tests.serving.session import Served
from tests.serving.test_files import load_file
from tests.set_envs import WORKSHOP, Bids

ROWS, PRIZES, LENGTH = 12, "observation_prizes", "observation_prizes_length"
SMALL = {"envs_per_runner": 4, "num_local_steps": 8}


@pytest.fixture(scope="module")
def picker():
    """It has seen at most 4 prizes. Choice 12 is to pass."""
    settings = {"pick_from": "prizes", "max_set_size": ROWS, "env_kwargs": {"choices": ROWS + 1}}
    return Lab("tests.set_envs:PrizesOrPass", **SMALL, **settings).scramble()


@pytest.fixture(scope="module")
def saved_model(picker, tmp_path_factory):
    return export_policy(picker.network, picker.checkpoint().info, tmp_path_factory.mktemp("sets"))


@pytest.fixture(scope="module", params=["network", "saved_model", "onnx", "tflite"])
def ask(request, picker, saved_model, tmp_path_factory):
    """A function from a set, its padding and the noise to the policy's outputs."""
    info, size = picker.checkpoint().info, picker.network.state_size
    if request.param == "network":
        step = raw_step_function(picker.network, info)

        def call(inputs):
            state, noise = inputs.pop("state"), inputs.pop("noise")
            return {name: x.numpy() for name, x in step(inputs, state, noise).items()}
    elif request.param == "saved_model":
        served = functools.partial(Served(saved_model), "sample")

        def call(inputs):
            return served(**{name: x for name, x in inputs.items() if name != "noise"})
    else:
        path = tmp_path_factory.mktemp("file") / f"policy.{request.param}"
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("keras_a3c.serving.files.agreement._STEPS", 10)
            export_file(picker.network, info, path)
        call = load_file(path)

    def outputs(prizes, padding=(), length=None, noise=0.5):
        inputs = {
            PRIZES: np.float32([*prizes, *padding]).reshape(1, -1, 1),
            LENGTH: np.int32([len(prizes) if length is None else length]),
            "observation_sign": np.int64([1]),
            "state": np.full((1, size), 0.1, np.float32),
            "noise": np.broadcast_to(np.float32(noise), (1, ROWS + 1)).copy(),
        }
        return {name.removeprefix("next_"): x[0] for name, x in call(inputs).items()}

    return outputs


SETS = st.lists(st.floats(-3, 3, width=32), min_size=1, max_size=ROWS)


@given(SETS, st.randoms(use_true_random=False))
def test_shuffling_the_rows_shuffles_the_probabilities_and_leaves_the_rest(ask, prizes, random):
    order = random.sample(range(len(prizes)), len(prizes))
    before, after = ask(prizes), ask(np.take(prizes, order))
    expected = before["probabilities"][[*order, *range(len(prizes), ROWS + 1)]]
    np.testing.assert_allclose(after["probabilities"], expected, atol=1e-5)
    for name in ("value", "state"):
        np.testing.assert_allclose(after[name], before[name], atol=1e-4, equal_nan=False)


@given(SETS | st.just([]), st.lists(st.floats(width=32), min_size=1, max_size=20))
def test_padding_changes_nothing_and_is_never_picked(ask, prizes, padding):
    tempting = np.arange(ROWS + 1) == len(prizes)
    before, after = ask(prizes, [0] * (not prizes)), ask(prizes, padding, noise=tempting)
    for name in ("probabilities", "value", "state"):
        np.testing.assert_allclose(after[name], before[name], atol=1e-4, equal_nan=False)
    assert not after["probabilities"][len(prizes) : ROWS].any()
    assert not len(prizes) <= after["action"] < ROWS


def test_the_rows_do_matter_and_a_wrong_set_gives_a_value_of_nan(ask):
    outputs = ask([-2, 2])
    assert abs(outputs["probabilities"][0] - outputs["probabilities"][1]) > 1e-3
    assert abs(outputs["value"] - ask([-2, 1])["value"]) > 1e-3
    wrong = [ask([np.nan]), ask([1], length=2), ask([1], length=-1), ask([1] * (ROWS + 1))]
    assert np.isnan([each["value"] for each in wrong]).all()


def test_act_and_serve_take_any_rows_that_can_be_picked(picker, saved_model):
    policy, servable = keras_a3c.load(saved_model), Servable(saved_model)
    assert policy.act({"prizes": [], "sign": 0})[0] == ROWS
    with pytest.raises(ConfigError, match="13 rows, which is more than --max_set_size=12"):
        policy.act({"prizes": np.ones((13, 1)), "sign": 0})

    def predict(prizes, lengths):
        state = [[0] * policy.state_size] * len(lengths)
        inputs = {PRIZES: prizes, LENGTH: lengths, "observation_sign": [0] * len(lengths)}
        body = str({"inputs": inputs | {"state": state}}).replace("'", '"').encode()
        signature = servable.signature("greedy")
        return signature(servable.checked(PredictRequest(body).arrays(signature.specs)))

    prizes = np.linspace(-1, 1, ROWS)[:, None].tolist()
    expected = [policy.act({"prizes": prizes[:n], "sign": 0})[0] for n in (ROWS, 3)]
    assert predict([prizes, prizes], [ROWS, 3])["action"].tolist() == expected
    assert predict([[]], [0])["action"] == [ROWS]
    assert np.isfinite(
        Served(saved_model)(
            "greedy",
            **{PRIZES: np.zeros((1, 0, 1)), LENGTH: [0]},
            observation_sign=[0],
            state=np.zeros((1, policy.state_size)),
        )["value"]
    )
    with pytest.raises(RequestError, match="Pad every set"):
        predict([prizes, prizes[:3]], [ROWS, 3])
    with pytest.raises(RequestError, match="is 4, with 3 rows given"):
        predict([prizes[:3]], [4])


@pytest.mark.parametrize("robust", [True, False])
def test_the_normaliser_sees_every_row_and_no_padding(robust):
    lab = Lab("tests.set_envs:AnyLarge", robust_scaling=robust, max_set_size=50)
    played = lab.rollout.play()
    lab.learner.warm_up([played.moments])
    encoder = lab.network.encoder
    normalizer = (encoder.scalers | encoder.statistics)[PRIZES]
    assert int(normalizer.count) == played.steps.observations[LENGTH].sum()
    scale = normalizer.centre_and_scale()[1] if robust else np.sqrt(normalizer.variance)
    assert scale == pytest.approx([1], abs=0.1)


@pytest.mark.parametrize("robust", [True, False])
def test_a_set_that_stays_empty_does_not_hold_up_learning(robust):
    lab = Lab(
        "tests.set_envs:AnyLarge",
        env_kwargs={"most": 0},
        robust_scaling=robust,
        lstm_units=0,
        **SMALL,
    ).scramble()
    assert not lab.learner.needs_warm_up and np.isfinite(lab.learner.weights).all()


def test_each_row_has_its_own_action_value():
    lab = Lab("tests.set_envs:Workshop", algorithm="sac", hidden_units=(8,), **WORKSHOP)
    critics, random = build_critics(lab.network, lab.config), np.random.default_rng(0)
    inputs = {
        name: np.float32(random.random((1, 1, *shape))) for name, shape in lab.network.input_shapes
    }
    order, choices = [3, 0, 4, 1, 2], np.float32([[0.3, 0.7, *[1 / 7] * 7]])

    def values(jobs):
        features = critics.features(inputs | {"observation_jobs": jobs}, tf.ones((1, 1), tf.bool))
        both = critics.values(features[0], tf.zeros((1, 2)))
        return np.concatenate([critic.of_each_choice(choices) for critic in both])

    before = values(inputs["observation_jobs"])
    assert np.ptp(before[:, 2:7], axis=1).min() > 1e-3
    expected = before[:, [0, 1, *np.add(order, 2), 7, 8]]
    np.testing.assert_allclose(values(inputs["observation_jobs"][:, :, order]), expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["onnx", "tflite"])
def test_several_sets_and_a_mask_beside_other_actions_train_and_export(suffix, monkeypatch):
    monkeypatch.setattr("keras_a3c.serving.files.agreement._STEPS", 10)
    settings = {"onnx": {"core": "gru"}, "tflite": {"algorithm": "sac", "lstm_units": 8}}[suffix]
    lab = Lab("tests.set_envs:Workshop", num_timesteps=300, **SMALL, **WORKSHOP, **settings).train()
    assert lab.learner.updates
    keras_a3c.export(lab.save("run"), f"policy.{suffix}")
    assert Path(f"policy.{suffix}").exists()
    result = keras_a3c.evaluate("run", episodes=4, baseline="random")
    episodes = sorted(play_episodes(lab.policy(), lab.batch(2), result.seeds))
    assert result.scores == [episode.score for episode in episodes]


class SameSign(Bids):
    """One entry of its rows never varies."""

    def __init__(self, kind):
        super().__init__(kind)
        self.observation_space["flags"] = spaces.Sequence(spaces.Box(0, 5, (1,)), stack=True)

    def observe(self):
        return super().observe() | {"flags": np.ones((self.np_random.integers(4), 1), np.float32)}


@pytest.mark.slow
@pytest.mark.parametrize(("suffix", "kind"), [("onnx", "Box"), ("tflite", "MultiDiscrete")])
def test_a_file_answers_each_row_of_any_set_an_empty_one_too(suffix, kind, monkeypatch):
    monkeypatch.setattr("keras_a3c.serving.files.agreement._STEPS", 10)
    settings = {"env_kwargs": {"kind": kind}, "pick_from": "prizes", "lstm_units": 0}
    lab = Lab(f"{__name__}:SameSign", **settings).scramble()
    file = load_file(keras_a3c.export(lab.save("run"), f"policy.{suffix}"))

    def ask(*prizes):
        inputs = {PRIZES: np.float32(prizes).reshape(1, -1, 1), LENGTH: np.int32([len(prizes)])}
        inputs |= {"observation_flags": inputs[PRIZES], "observation_flags_length": inputs[LENGTH]}
        inputs |= {"observation_sign": np.int64([1]), "state": np.zeros((1, 1), np.float32)}
        return file(
            inputs | {"noise": np.full((1, lab.network.distribution.size), 0.5, np.float32)}
        )

    assert np.isfinite(ask()["value"]).all()
    assert ask(3, -2, 1)["action"][0, :3] == pytest.approx(
        ask(1, -2, 3)["action"][0, 2::-1], abs=1e-5
    )


def test_a_stored_policy_is_never_given_choices_that_mean_something_else(picker):
    kwargs = {"choices": ROWS + 1, "fewest": 1}
    config = Config(env_id=picker.config.env_id, env_kwargs=kwargs, pick_from="prizes")
    with pytest.raises(ConfigError, match="needs --pick_from=observation_prizes and --max_set_s"):
        make_plan(dataclasses.replace(config, baseline=picker.save("picker")), None, None)
    flat = Lab(config.env_id, env_kwargs=config.env_kwargs, lstm_units=0).save("flat")
    with pytest.raises(ConfigError, match="was trained without --pick_from"):
        make_plan(dataclasses.replace(config, imitate=flat), None, None, None)


def test_an_empty_set_with_no_other_choice_gives_a_value_of_nan():
    lab = Lab("tests.set_envs:Prizes", pick_from="prizes", lstm_units=0)
    inputs = {PRIZES: np.float32([[[1]]] * 2), LENGTH: np.int32([0, 1])}
    inputs["observation_sign"] = np.int64([0, 0])
    step = raw_step_function(lab.network, lab.checkpoint().info)
    assert np.isnan(step(inputs, tf.zeros((2, 1)), tf.zeros((2, 6)))["value"]).tolist() == [1, 0]


def test_only_a_size_that_divides_no_choices_may_grow_on_resuming(picker):
    folder = RunFolder(Lab("tests.set_envs:AnyLarge", max_set_size=8, lstm_units=0).save("run"))
    assert make_plan(Config(max_set_size=9), None, folder, None).config.max_set_size == 9
    for stored, size in ((folder, 7), (RunFolder(picker.save("picker")), ROWS + 1)):
        with pytest.raises(ConfigError, match=f"--max_set_size={size} does not fit"):
            make_plan(Config(max_set_size=size), None, stored, None)
