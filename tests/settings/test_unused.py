import pytest

from keras_a3c import Config
from keras_a3c.envs.checks.probe import ProbeBudget
from keras_a3c.training.planning.plan import make_plan


def warnings(capsys, **settings):
    make_plan(Config(**{"env_id": "CartPole-v1"} | settings), None, None, ProbeBudget(1, 60, 0))
    return [line for line in capsys.readouterr().err.splitlines() if "no effect" in line]


@pytest.mark.parametrize(
    ("flag", "beside", "reason"),
    [
        ({"clip_range": 0.2}, {"algorithm": "a2c"}, "with --algorithm=a2c"),
        ({"num_epochs": 2}, {"algorithm": "impala"}, "with --algorithm=impala"),
        ({"hidden_units": (8,)}, {"torso": "tests.tasks:dense_torso"}, "with your own --torso"),
        ({"queue_length": 2}, {"synchronous": True}, "with --synchronous"),
        ({"conv_filters": (8,)}, {}, "without an image in the observation"),
        ({"core": "gru"}, {"preset": "cartpole"}, "with --lstm_units=0"),
        ({"noop_max": 3}, {}, "outside Atari"),
        ({"life_loss_ends_return": True}, {}, "without lives in the environment's info"),
        (
            {"scale_one_hots": True},
            {},
            "without a Discrete or MultiDiscrete entry in the observation",
        ),
        ({"join_entries": True}, {}, "without several entries in the observation"),
        ({"average_steps": 99}, {"eval_episodes": 0}, "with --eval_episodes=0"),
        ({"ray_address": "head:1"}, {}, "without --runtime=ray"),
    ],
)
def test_a_flag_with_no_effect_is_named_if_the_user_gave_it(capsys, flag, beside, reason):
    assert warnings(capsys, **flag, **beside) == [
        f"Warning: --{next(iter(flag))} has no effect {reason}."
    ]
    assert warnings(capsys, **beside) == []


def test_a_flag_gets_no_warning_where_the_environment_has_a_use_for_it(capsys):
    assert not warnings(capsys, env_id="tests.tasks:ThreeLives", life_loss_ends_return=True)
    assert not warnings(capsys, env_id="Blackjack-v1", scale_one_hots=True, join_entries=True)


def test_a_presets_flags_get_no_warning(capsys):
    assert warnings(capsys, preset="cartpole", algorithm="a2c") == []


def test_beside_a_stored_flag_file_only_a_changed_flag_gets_a_warning(capsys):
    stored = make_plan(Config(env_id="CartPole-v1", algorithm="a2c"), None, None).config.as_text()
    assert warnings(capsys, **stored) == []
    assert len(warnings(capsys, **stored | {"clip_range": 0.1, "num_epochs": 3})) == 2


def test_a_limit_past_the_factorys_own_gets_a_warning(capsys):
    [warning] = warnings(capsys, env_id="tests.user_envs:limited", max_episode_length=50)
    assert "--max_episode_length" in warning and "own limit of 9 steps" in warning
