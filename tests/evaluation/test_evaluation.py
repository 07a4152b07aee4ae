import json
import random
import shutil

import gymnasium
import numpy as np
import pytest

import keras_a3c
from keras_a3c import ConfigError, Evaluation
from keras_a3c.cli.main import main
from keras_a3c.envs.batches.interface import BatchSpec
from keras_a3c.envs.batches.kinds import open_batch
from keras_a3c.envs.factory import find_env
from keras_a3c.evaluation import episodes, player
from keras_a3c.evaluation.environment import episode_seeds
from keras_a3c.evaluation.episodes import play_episodes
from keras_a3c.evaluation.player import EpisodePlayer
from keras_a3c.evaluation.scores import collect
from tests.lab import Lab
from tests.scored_envs import PRICES
from tests.serving.session import Served


def scored(*scores):
    return Evaluation(list(scores), [1] * len(scores), [False] * len(scores))


@pytest.mark.parametrize("greedy", [True, False])
def test_the_number_of_environments_does_not_change_the_episodes(greedy):
    lab = Lab("CartPole-v1", envs_per_runner=4, greedy=greedy).scramble()
    policy = lab.policy()
    one, four = (collect(play_episodes(policy, lab.batch(count), range(9))) for count in (1, 4))
    assert one == four and len(set(one.lengths)) > 1


def test_a_plain_function_plays_through_the_loop_that_evaluates_a_network():
    def push_right(angle, last_angle):
        """Balances poorly, so that the episodes differ in length. It needs the last angle."""
        return int(angle + 0.5 * (angle - (last_angle or 0)) > 0)

    def policy(observations, states, generators):
        angles = observations["observation"][:, 2]
        return {"action": np.array(list(map(push_right, angles, states)))}, list(angles)

    def length_in_gymnasium(seed, remembers=True):
        env, length, last_angle, done = gymnasium.make("CartPole-v1"), 0, None, False
        angle = env.reset(seed=seed)[0][2]
        while not done:
            observation, _, terminated, truncated, _ = env.step(push_right(angle, last_angle))
            angle, last_angle = observation[2], angle if remembers else None
            length, done = length + 1, terminated or truncated
        return length

    expected = [length_in_gymnasium(seed) for seed in range(7)]
    # A loop that mixed up the seeds, or lost the policy's state, would give other lengths.
    assert len(set(expected)) == 7
    assert expected != [length_in_gymnasium(seed, remembers=False) for seed in range(7)]
    with open_batch(BatchSpec(find_env(keras_a3c.Config(env_id="CartPole-v1")), 3)) as envs:
        assert collect(EpisodePlayer(envs, seed=0).play(policy, range(7))).lengths == expected


def test_a_run_and_its_export_play_the_same_seeded_episodes(cartpole):
    run, export, other = (
        keras_a3c.evaluate(path, seed=seed, greedy=False)
        for path, seed in [(cartpole[0], 5), (cartpole[1].parent, 5), (cartpole[1], 6)]
    )
    assert run == export != other


def test_raw_observations_sent_to_the_export_give_the_episodes_of_evaluate(cartpole, capsys):
    assert main(["evaluate", str(cartpole[0]), "--greedy", "--episodes", "4", "--json"]) == 0
    served, env, lengths = Served(cartpole[1]), gymnasium.make("CartPole-v1"), []
    size = served.signatures["greedy"].inputs["state"].tensor_shape.dim[1].size
    for seed in episode_seeds(4, 0):
        state = np.zeros((1, size))
        observation, over = env.reset(seed=seed)[0], False
        lengths.append(0)
        while not over:
            outputs = served("greedy", observation=observation[None], state=state)
            observation, _, over, _, _ = env.step(outputs["action"][0])
            state, lengths[-1] = outputs["state"], lengths[-1] + 1
    result = json.loads(capsys.readouterr().out)
    assert result["scores"] == result["lengths"] == lengths
    assert (result["mean"], result["std"]) == pytest.approx((np.mean(lengths), np.std(lengths)))


def test_an_episode_that_never_ends_is_cut_at_the_cap_and_says_so(monkeypatch, capsys):
    monkeypatch.setattr(episodes, "STEP_CAP", 30)
    monkeypatch.setattr(player, "LONGEST_EPISODE", 90)
    lab = Lab("tests.tasks:Endless", envs_per_runner=1, lstm_units=0)
    assert main(["evaluate", str(lab.save("run")), "--episodes=1"]) == 0
    assert "1 of 1 had not ended after 30 steps, and were cut off" in capsys.readouterr().out


def test_an_environment_that_truncates_by_its_own_clock_is_said_to_have_no_cap(capsys):
    assert main(["evaluate", "random", "--env_id=tests.scored_envs:Shift"]) == 0
    said = "".join(capsys.readouterr())
    assert "steps on average, and 0 of 10 terminated" in said and "cut off" not in said


def test_env_kwargs_change_only_the_arguments_that_they_name():
    run = Lab("tests.tasks:Counter", env_kwargs={"length": 5}, lstm_units=0).save("run")
    assert keras_a3c.evaluate(run, env_kwargs={"reward": 2}).mean == 10


def test_recorded_data_that_wraps_round_counts_once_and_a_baseline_plays_the_same_days(capsys):
    flags = ["--env_id=tests.scored_envs:Tape", "--episodes=45", "--baseline=random", "--json"]
    assert main(["evaluate", "random", *flags]) == 0
    out, err = capsys.readouterr()
    result = json.loads(out)
    assert result["scores"] == PRICES and result["baseline"]["ties"] == 1
    assert "repeats after 10 episodes, so each of them counts once" in err


def test_a_time_limit_in_a_factory_holds_past_the_cap(monkeypatch):
    monkeypatch.setattr(episodes, "STEP_CAP", 30)
    lab = Lab("tests.user_envs:limited", env_kwargs={"steps": 100}, envs_per_runner=1, lstm_units=0)
    assert lab.score(episodes=1) == 100


def test_evaluate_shows_the_last_infos_means_and_the_digits_of_a_tiny_score(capsys):
    run = Lab("tests.tasks:Counter", env_kwargs={"reward": 1e-6}, lstm_units=0).save("run")
    assert main(["evaluate", str(run), "--episodes=2"]) == 0
    shown = capsys.readouterr().out
    assert "Mean score 3e-06 " in shown and "'is_success' 1.00" in shown
    assert main(["evaluate", str(run), "--episodes=2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["info"] == {"is_success": 1, "<b>odd key</b>": 2}


def test_the_scores_before_an_environments_error_are_not_lost(capsys):
    run = Lab("tests.tasks:Counter", lstm_units=0, envs_per_runner=1).save("run")
    assert main(["evaluate", str(run), "--env_id=tests.user_envs:FailsOnce"]) == 1
    shown = capsys.readouterr()
    assert "Mean score 3.00" in shown.out and "4 episodes" in shown.out
    assert "Only 4 of 10" in shown.err and "user_envs.py" in shown.err
    assert shown.err.splitlines()[-1] == "Error: ZeroDivisionError: one in a hundred"
    with pytest.raises(ZeroDivisionError, match=r"scored 3.00, 3.00, 3.00, 3.00\."):
        keras_a3c.evaluate(run, env_id="tests.user_envs:FailsOnce")


def test_an_export_loads_from_a_folder_whose_name_is_a_pattern_to_tensorflow(cartpole):
    assert keras_a3c.load(shutil.copytree(cartpole[1], "lr[0.1]/1")).state_size == 68


def test_evaluate_repeats_an_environment_that_draws_from_the_global_generators():
    run = Lab("tests.user_envs:Superstitious", lstm_units=0).save("run")
    generators = random.getstate(), np.random.get_state()
    first, again, other = (keras_a3c.evaluate(run, episodes=3, seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    np.testing.assert_equal((random.getstate(), np.random.get_state()), generators)


@pytest.mark.parametrize(("count", "t"), [(2, 12.706), (3, 4.303), (10, 2.262), (101, 1.984)])
def test_the_interval_is_students(count, t):
    result = scored(*range(count))  # t is from the printed tables
    margin = t * np.std(range(count), ddof=1) / np.sqrt(count)
    assert result.interval == pytest.approx(
        (result.mean - margin, result.mean + margin), abs=margin * 5e-4
    )


def damage_graph(export):
    (export / "saved_model.pb").write_bytes((export / "saved_model.pb").read_bytes()[:500])


def damage_variables(export):
    [file] = export.glob("variables/*.data*")
    file.write_bytes(bytes(file.stat().st_size))


def from_the_future(export):
    (export / "assets.extra/policy.json").write_text('{"format_version": 99}')


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (shutil.rmtree, "does not exist"),
        (lambda export: shutil.rmtree(export / "assets.extra"), "not an export of keras-a3c"),
        (
            lambda export: (shutil.rmtree(export), export.mkdir()),
            "not a run folder, a SavedModel or",
        ),
        (
            lambda export: (export / "assets.extra/policy.json").write_text("{"),
            "policy.json is damaged",
        ),
        (damage_graph, "is damaged"),
        (damage_variables, "is damaged"),
        (from_the_future, "format version 99.*Upgrade"),
    ],
)
def test_a_path_that_cannot_be_loaded_says_why(cartpole, tmp_path, change, message):
    change(shutil.copytree(cartpole[1], tmp_path / "copy"))
    with pytest.raises(ConfigError, match=message):
        keras_a3c.load(tmp_path / "copy")


def test_a_policy_can_play_elsewhere_only_if_the_spaces_fit(cartpole):
    assert keras_a3c.evaluate(
        cartpole[1], episodes=1, env_kwargs={"sutton_barto_reward": True}
    ).scores == [-1]
    with pytest.raises(ConfigError, match=r"Acrobot-v1 has .* but the policy .* needs"):
        keras_a3c.evaluate(cartpole[1], env_id="Acrobot-v1")


def test_act_names_a_wrong_observation_or_state(cartpole):
    policy = keras_a3c.load(cartpole[1])
    with pytest.raises(ConfigError, match=r"observation has shape \(3,\), not \(4,\)"):
        policy.act(np.zeros(3))
    with pytest.raises(ConfigError, match="state has shape"):
        policy.act(np.zeros(4), np.zeros(2))
