import dataclasses
import json

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.cli.main import main
from keras_a3c.envs.checks.roles import roles_compete
from keras_a3c.envs.spaces.joint import joint_spaces
from keras_a3c.envs.spaces.team import Roles, Team
from keras_a3c.serving.rest.servable import Servable
from keras_a3c.training.planning.plan import make_plan
from tests.lab import FEW_STEPS, Lab
from tests.roles.teams import Crew, foreman

CREW, HUNT, SCREEN = (f"tests.roles.teams:{name}" for name in ("Crew", "Hunt", "OneScreen"))


@pytest.fixture(scope="module")
def crew():
    settings = {"privileged": "key,team_state", "frame_stack": 2, "previous_action": True}
    return Lab(
        CREW, envs_per_runner=2, num_local_steps=8, previous_reward=True, **settings
    ).scramble()


@pytest.fixture(scope="module")
def stored(crew, tmp_path_factory):
    """The run, and its export with every role."""
    run = crew.save((folder := tmp_path_factory.mktemp("crew")) / "run")
    return run, keras_a3c.export(run, folder / "export", checkpoint="latest")


@pytest.mark.parametrize(
    ("agents", "takes_turns", "setting", "roles", "are_told_apart"),
    [
        ("agent_0 agent_1", False, None, "agent agent", False),
        ("north south", False, None, "north south", False),
        ("fox_0 fox_10 hen_0", False, None, "fox fox hen", True),
        ("black_0 white_0", True, None, "black white", False),
        ("fox_0 fox_1 hen_0", False, "one", "fox fox hen", False),
        ("fox_0 fox_1 hen_0", False, "agents", "fox_0 fox_1 hen", True),
        ("_1 2 a_b", False, "names", "_1 2 a_b", True),
    ],
)
def test_a_role_is_a_name_less_its_number(agents, takes_turns, setting, roles, are_told_apart):
    team = Team(tuple(agents.split()), takes_turns)
    found = team.roles(setting or team.default_roles)
    assert (" ".join(found.of_agents), found.are_told_apart) == (roles, are_told_apart)


def test_agents_of_one_name_whose_spaces_differ_each_have_a_role():
    own = [(spaces.Discrete(size), spaces.Discrete(2)) for size in (2, 3, 2, 2)]
    joint = joint_spaces(Team(("a_0", "a_1", "b_0", "b_1")), own, False)
    assert joint.with_roles("names").roles.of_agents == ("a_0", "a_1", "b", "b")
    with pytest.raises(ConfigError, match="needs agents that all have the same spaces"):
        joint.with_roles("one")


@pytest.mark.parametrize(
    ("env_id", "expected"),
    [
        (CREW, ("names", None, ("team_state",))),
        (HUNT, ("names", "random", ())),
        (SCREEN, ("agents", None, ())),
    ],
)
def test_random_play_decides_the_roles_the_opponent_and_the_critics_input(env_id, expected):
    config = make_plan(Config(env_id=env_id), None, None).config
    assert (config.roles, config.opponent, config.privileged) == expected


@pytest.mark.parametrize("seed", range(20))
def test_roles_compete_only_if_their_rewards_move_against_each_other(seed):
    random, roles = np.random.default_rng(seed), Roles(("a", "a", "b"))
    drifting = random.normal(size=(80, 25, 3)).cumsum(axis=1).reshape(-1, 3)
    catches = np.outer(random.random(2000) < 0.01, [30, 30, -30])
    assert not roles_compete(drifting, roles) and not roles_compete(drifting + abs(catches), roles)
    assert roles_compete(drifting + catches, roles)
    in_shifts = np.tile([[1, 1, np.nan], [np.nan, np.nan, 1]], (100, 1))
    assert not roles_compete(in_shifts, roles) and not roles_compete([], roles)


def test_each_role_has_a_normaliser_of_its_own_rows(crew):
    centre, scale = crew.network.encoder.scalers["observation_driver_position"].centre_and_scale()
    assert abs(centre.item() - 1000) < 0.4 and 0.2 < scale.item() < 1
    assert float(crew.network.encoder.scalers["observation_driver_position"].count) == 2 * 2 * 8


@given(st.integers(0, 2**32 - 1))
def test_no_role_takes_anothers_action_or_reads_anothers_entries(crew, seed):
    network, random, roles = crew.network, np.random.default_rng(seed), np.int32([0, 1])

    def drawn():
        arrays = {
            x.name: random.normal(1000 * (x.name[-1] == "n"), 1, (2, *x.shape))
            for x in network.spaces.plain_inputs
        }
        arrays["observation_picker_colour"] = random.integers(1, 4, 2)
        return arrays | {
            "observation_action_mask": np.ones((2, 4)),
            "reward": np.zeros(2),
            "role": roles,
        }

    def decide(arrays):
        tensors = {name: tf.constant(np.float32(x)) for name, x in arrays.items()}
        return network.decide(tensors, tf.ones(2, bool), tf.zeros((2, network.state_size)), noise)

    noise, own, other = np.float32(random.random((2, network.distribution.size))), drawn(), drawn()
    for name, row in [("observation_picker_colour", 0), ("observation_driver_position", 1)]:
        other[name][row] = own[name][row]
    first, second = decide(own), decide(other)  # they differ in all that is not a role's own
    np.testing.assert_array_equal(first.sample, second.sample)
    np.testing.assert_array_equal(first.own_value, second.own_value)
    assert np.all(first.value != second.value)
    assert first.sample[0, 1] == first.sample[1, 0] == 0
    # Each log-probability is that of the role's own part alone.
    logits, mean = first.parameters.numpy()[0, :4], first.parameters.numpy()[1, 4]
    std = np.exp(network.distribution.weights[0].numpy().item())
    choice, z = int(first.sample[0, 0]), (float(first.sample[1, 1]) - mean) / std
    expected = logits[choice] - np.logaddexp.reduce(logits), -z * z / 2 - np.log(std * 2.50662827)
    np.testing.assert_allclose(first.log_prob, expected, atol=1e-4)


def test_a_truncated_row_bootstraps_from_its_copys_last_state(crew):
    steps = crew.rollout.play().steps
    finals, cut = steps.final_observations, steps.truncated & (steps.observations["role"] == 1)
    assert cut.sum() == 4
    np.testing.assert_allclose(
        finals["team_state"][cut][:, 2], finals["observation_driver_key"][cut][:, 0]
    )


def test_every_export_of_a_role_takes_its_own_observation_and_agrees(stored, tmp_path):
    run, export = stored
    [seen, _], rewards = Crew().reset(seed=1), np.float32([0])
    del seen["driver_0"]["key"]
    for role in ("picker", "driver"):
        options, own = {"role": role, "checkpoint": "latest"}, seen[f"{role}_0"]
        alone = keras_a3c.export(run, tmp_path / role, **options)
        action, state = keras_a3c.load(run, **options).act(own)
        assert Crew().action_space(f"{role}_0").contains(action)
        for policy in (keras_a3c.load(export, role=f"{role}_0"), keras_a3c.load(alone)):
            np.testing.assert_allclose(policy.act(own)[0], action, atol=1e-5)
        inputs = {f"observation_{key}": np.asarray(x)[None] for key, x in own.items()}
        inputs |= {"reward": rewards, "state": 0 * state[None]}
        for servable in (Servable(export, role), Servable(alone)):
            signature = servable.signature("serving_default")
            assert signature.specs.keys() == inputs.keys()
            np.testing.assert_allclose(
                signature(servable.checked(inputs))["action"][0], action, atol=1e-5
            )
        keras_a3c.export(export, file := tmp_path / f"{role}.onnx", role=role)
        inputs["noise"] = np.full((1, 5), 0.5, np.float32)
        [found] = onnxruntime.InferenceSession(file).run(["action"], inputs)
        np.testing.assert_allclose(found[0], action, atol=1e-4)
    # A file is checked against the policy as it is written.
    keras_a3c.export(run, tmp_path / "picker.tflite", role="picker", checkpoint="latest")
    described = json.loads((tmp_path / "picker.tflite.json").read_text())
    assert "probabilities" in described["outputs"] and described["role"] == "picker"
    with pytest.raises(ConfigError, match="export of the role driver, and not of picker"):
        keras_a3c.load(alone, role="picker")


@pytest.mark.parametrize(
    ("role", "message"),
    [(None, "has the roles picker, driver. Name one"), ("drivr", "no role 'drivr'.*driver")],
)
def test_a_missing_or_wrong_role_is_named(stored, role, message):
    for use in (
        keras_a3c.load,
        lambda path, role: keras_a3c.export(path, "x.onnx", role=role),
        Servable,
    ):
        with pytest.raises(ConfigError, match=message):
            use(stored[1], role=role)


def test_a_single_agent_has_no_role(cartpole):
    with pytest.raises(ConfigError, match="has no roles"):
        keras_a3c.load(cartpole[1], role="agent")


@pytest.mark.parametrize(
    "options",
    [
        {"env_id": CREW},
        {"env_id": CREW, "env_kwargs": {"mask_in_info": True}, "action_mask": True},
        {"env_id": "tests.roles.teams:crew_in_turns", "opponent": "none"},
    ],
)
def test_a_rule_plays_each_role_with_its_own_values(options):
    result = keras_a3c.evaluate(foreman, baseline="random", episodes=8, **options)
    assert result.roles == pytest.approx({"picker": 4, "driver": 4}, abs=1e-3)
    assert result.baseline.is_beaten and not result.roles_compete


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("speaker_listener", {}),
        ("tag", {}),
        ("spread", {}),
        ("spread", {"continuous_actions": True}),
    ],
)
def test_a_team_in_short_episodes_gets_a_short_horizon_and_so_do_roles_that_compete(name, kwargs):
    env_id, opponent = f"mpe2.simple_{name}_v4:parallel_env", "random" if name == "tag" else None
    asked = Config(env_id=env_id, env_kwargs=kwargs, opponent=opponent)
    assert make_plan(asked, None, None, None).config.gamma == 0.95
    longer = dataclasses.replace(asked, env_kwargs=kwargs | {"max_cycles": 51})
    assert make_plan(longer, None, None, None).config.gamma == 0.99


def test_roles_that_compete_are_scored_and_compared_apart(capsys):
    def to_the_food(observation, agent):
        return observation if agent == "hare_0" else (observation.argmax() + 1) % 3

    result = keras_a3c.evaluate(
        to_the_food, env_id=HUNT, opponent=to_the_food, baseline="random", episodes=40
    )
    assert result.roles == {"hunter": 0, "hare": 8} and result.roles_compete and not result.seats
    beside = result.baseline.roles
    assert beside["hare"].is_beaten and beside["hunter"].difference < 0
    assert not result.baseline.is_beaten
    main(["evaluate", "random", f"--env_id={HUNT}", "--opponent=random", "--json"])
    printed = json.loads(capsys.readouterr().out)
    assert printed["mean"] is None and printed["roles"].keys() == {"hunter", "hare"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "settings"),
    [
        (CREW, FEW_STEPS | {"privileged": "team_state"}),
        ("tests.roles.teams:crew_in_turns", FEW_STEPS | {"opponent": None}),
        (
            CREW,
            {"algorithm": "sac", "privileged": "key", "num_timesteps": 2400, "hidden_units": (32,)},
        ),
        (SCREEN, FEW_STEPS | {"roles": "agents"}),
    ],
)
def test_every_role_learns(env_id, settings):
    lab = Lab(env_id, **{"num_timesteps": 25_000, "gamma": 0.5, "envs_per_runner": 4} | settings)
    roles = lab.train().evaluate(20).roles
    assert len(roles) == 2 and min(roles.values()) > 3.3


@pytest.mark.slow
def test_a_run_with_competing_roles_reports_each_and_resumes():
    seen = {}
    config = Config(env_id=HUNT, num_timesteps=20_000, run_dir="run", baseline="random")
    run = keras_a3c.train(config, [seen.update])
    assert run.best_score is None and run.roles["hare"] > 2.2 and "Score as hunter" in run.verdict
    assert "As hare it clearly beats random play" in run.verdict
    assert {
        "role_score/hare",
        "evaluation_role_score/hunter",
    } <= seen.keys() and "score" not in seen
    again = keras_a3c.train(Config(run_dir="run"))
    assert again == run and "As hare it clearly beats" in again.verdict


@pytest.mark.slow
def test_roles_are_cloned_from_a_rule():
    rule = "tests.roles.teams:foreman"
    run = keras_a3c.train(CREW, imitate=rule, num_timesteps=15_000, lstm_units=0, num_runners=1)
    assert min(run.roles.values()) > 3.5 and "By role: picker" in run.verdict
