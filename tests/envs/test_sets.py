"""Reading sets, and picking only rows that are there. No network is involved."""

import json
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import create_empty_array

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.cli.main import main
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.observations import ObservationReader
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from keras_a3c.envs.spaces.sets.rows import SetOptions
from keras_a3c.envs.spaces.space_json import same_interface, spaces_from_json, spaces_to_json
from keras_a3c.envs.spaces.validation import InvalidValueError
from keras_a3c.training.planning.plan import make_plan
from tests import set_envs
from tests.lab import imitation_of
from tests.set_envs import JOB, NUMBER, WORKSHOP, Workshop

TWO = spaces.Discrete(2)
PRIZES = "tests.set_envs:Prizes"


def read(env_spaces, *observations):
    reader = ObservationReader(Preprocessor(env_spaces))
    return reader.stack([reader.read(each) for each in observations])


def plan(env_id=PRIZES, **settings):
    return make_plan(Config(env_id=env_id, **settings), None, None)


@pytest.mark.parametrize("stack", [False, True])
@pytest.mark.parametrize(
    "row", [NUMBER, TWO, JOB, spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3])])]
)
def test_a_sequence_survives_being_padded_and_stored(row, stack):
    space = spaces.Sequence(row, stack=stack, seed=0)
    samples = [space.sample(mask=(length, None)) for length in (2, 5, 1)]
    samples.insert(1, create_empty_array(row, 0) if stack else ())
    env_spaces = spaces_from_json(spaces_to_json(EnvSpaces(space, TWO)))
    assert env_spaces.observation_space == space
    batch, [row_set] = read(env_spaces, *samples), env_spaces.sequences
    assert batch["observation_length"].tolist() == [2, 0, 5, 1]
    for index, sample in enumerate(samples):
        assert data_equivalence(row_set.as_observed(row_set.unpadded(batch, index)), sample)


def test_a_rows_entry_named_length_leaves_that_name_to_the_set():
    specs = EnvSpaces(spaces.Dict(jobs=spaces.Sequence(JOB)), TWO).array_specs(padded=False)
    assert {name: spec.shape for name, spec in specs.items()} == {
        "observation_jobs_kind": (None,),
        "observation_jobs_row_length": (None, 2),
        "observation_jobs_length": (),
    }


def test_a_set_is_not_the_same_interface_as_one_of_its_rows():
    assert not same_interface(EnvSpaces(spaces.Sequence(NUMBER), TWO), EnvSpaces(NUMBER, TWO))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([[1], [np.nan]], "observation is not finite"),
        ([1, 2], r"needs numbers of shape \(1,\)"),
        ([[1], [2, 3]], "needs numbers of shape"),
        (None, "but the set is None"),
        ([["a"]], "needs numbers"),
        ([[1]] * 3, "has 3 rows, which is more than the action's 2 choices.*--max_set_size"),
        ([], "is empty, and no other choice is allowed"),
    ],
)
def test_a_set_that_cannot_be_used_is_refused(value, message):
    env_spaces = EnvSpaces(spaces.Sequence(NUMBER), TWO, False, SetOptions((), "observation"))
    with pytest.raises(InvalidValueError, match=message):
        read(env_spaces, value)


@pytest.mark.parametrize(
    ("env_id", "settings", "message"),
    [
        (PRIZES, {}, "If choice i means row i of observation_prizes, pass --pick_from="),
        (PRIZES, {"pick_from": "prize"}, "It has observation_prizes"),
        (PRIZES, {"sets": "sign"}, "no Sequence or Box of 2 axes"),
        (PRIZES, {"pick_from": "prizes", "env_kwargs": {"most": 7}}, "the action's 6 choices"),
        (
            "tests.set_envs:AnyLarge",
            {"eval_env_kwargs": {"most": 99}, "max_set_size": 32},
            "with --eval_env_kwargs",
        ),
        (PRIZES, {"pick_from": "prizes", "frame_stack": 2}, "cannot stack the set"),
        (PRIZES, {"pick_from": "prizes", "previous_action": True}, "--noprevious_action"),
        (PRIZES, {"torso": "tests.tasks:dense_torso"}, "needs a built-in torso"),
        ("tests.set_envs:AnyLarge", {"max_set_size": 3}, "4 rows.*--max_set_size=3"),
    ],
)
def test_what_cannot_work_is_refused_before_the_run(env_id, settings, message):
    with pytest.raises(ConfigError, match=message):
        plan(env_id, **settings)


@pytest.mark.parametrize(
    "action",
    [spaces.Tuple([NUMBER, NUMBER]), spaces.Tuple([TWO, TWO]), spaces.Discrete(2, start=1)],
)
def test_picking_needs_one_discrete_from_zero_or_one_array(action):
    with pytest.raises(ConfigError, match="exactly one Discrete, which starts at 0"):
        EnvSpaces(spaces.Sequence(NUMBER), action, False, SetOptions((), "observation"))


def test_the_size_is_the_number_of_choices_or_leaves_room_beyond_the_first_observation():
    assert plan(pick_from="prizes").config.max_set_size == 6
    assert (
        plan("tests.set_envs:AnyLarge", env_kwargs={"fewest": 50, "most": 50}).config.max_set_size
        == 100
    )


def test_an_action_with_a_part_for_each_row_is_told_that_their_order_is_not_seen(capsys):
    plan("tests.set_envs:Bids")
    assert "order of the rows of observation_prizes is not seen" in capsys.readouterr().err
    assert not plan("tests.set_envs:Bids", pick_from="prizes").probed.warnings


def test_a_second_set_may_have_more_rows_than_there_are_choices():
    made = plan("tests.set_envs:Crowd", pick_from="prizes")
    assert [each.capacity for each in made.preprocessor.spaces.sequences] == [48, 6]


@pytest.mark.parametrize("seed", range(4))
def test_a_set_that_stands_still_is_not_taken_for_interference_between_copies(seed):
    assert plan("tests.set_envs:Crowd", pick_from="prizes", seed=seed).probed.seed_repeats


def test_random_play_on_request_picks_only_rows_that_are_there(capsys):
    flags = [f"--env_id={PRIZES}", "--pick_from=prizes", "--baseline=random"]
    assert main(["evaluate", "tests.set_envs:best_prize", *flags]) == 0
    assert "clearly beats random play" in capsys.readouterr().out


def test_a_log_may_name_the_rows_of_an_observation_that_is_only_a_set():
    Path("log.csv").write_text("n,a,b,c,d,e,f,action\n" + "1,1,2,3,,,,0\n2,4,5,6,7,8,9,1\n" * 5)
    names = {"observation": list("abcdef"), "observation_length": "n"}
    settings = {"pick_from": "observation", "imitate": "log.csv", "imitate_columns": names}
    rows = imitation_of(plan("benchmarks.tasks:Scheduling", **settings)).sources.log.observations[
        "observation"
    ]
    assert rows[:2, :2].ravel().tolist() == [1, 2, 3, 0, 0, 0, 4, 5, 6, 7, 8, 9]


@pytest.mark.parametrize(
    ("env_id", "settings"),
    [
        ("tests.set_envs:Workshop", WORKSHOP),
        ("tests.set_envs:PrizeTeam", {"pick_from": "prizes"}),
        *(
            ("tests.set_envs:many_prizes", {"pick_from": "prizes", "env_kwargs": {"mode": mode}})
            for mode in ("NextStep", "SameStep")
        ),
    ],
)
def test_random_play_picks_only_rows_that_are_there_and_its_seeds_repeat(env_id, settings):
    probed = plan(env_id, **settings).probed
    assert probed.episodes and probed.seed_repeats and not probed.warnings


def test_allowed_choices_are_those_of_the_mask_whose_rows_are_there():
    env = Workshop()
    env_spaces = EnvSpaces(
        env.observation_space, env.action_space, False, SetOptions((), "jobs", 5)
    )
    for seed in range(20):
        allowed = env_spaces.allowed(read(env_spaces, env.reset(seed=seed)[0]))[0]
        assert allowed.tolist() == [bool(env.mask[i]) and not env.count <= i < 5 for i in range(7)]


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("Prizes", ["--pick_from=prizes"], "up to 6 rows of 1 number, which had 1 to 4 in random"),
        ("PrizesOrPass", ["--pick_from=prizes", "--max_set_size=4"], "the first 4 the rows of"),
        ("AnyLarge", ['--env_kwargs={"choices": 9}'], "pass --pick_from=observation_prizes"),
        ("Bids", ["--pick_from=prizes"], "whose parts answer the rows of observation_prizes"),
        ("PrizeTable", [], "--sets=observation_prizes, and if choice i means row i, --pick_from="),
    ],
)
def test_check_says_how_a_set_is_read(name, flags, expected, capsys, monkeypatch):
    monkeypatch.setattr(
        "keras_a3c.envs.checks.probe.ON_REQUEST", keras_a3c.envs.checks.probe.BEFORE_TRAINING
    )
    assert main(["check", f"tests.set_envs:{name}", "--json", *flags]) == 0
    report = json.loads(capsys.readouterr().out)
    assert expected in str(report["reading"])
    # The padding's zeros would make it narrower.
    assert next(iter(report["ranges"].values()))["scale"] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("stack", [False, True])
def test_a_recording_reads_back_as_the_steps_that_a_rule_saw(stack):
    seen = []

    def rule(observation):
        seen.append(observation)
        return [0, 0], [1], 6

    env = {"env_id": "tests.set_envs:Workshop", "env_kwargs": {"stack": stack}}
    keras_a3c.evaluate(rule, episodes=5, record="log.csv", **env)
    made = plan(imitate="log.csv", **env, **WORKSHOP)
    expected = read(made.preprocessor.spaces, *seen)
    assert data_equivalence(imitation_of(made).sources.log.observations, expected, exact=True)


LOG = "observation_sign,observation_prizes_length,observation_prizes_0_0,observation_prizes_1_0,"
LOG += "action\n" + "0, 1, 0.5, , 0\n" * 10


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0,2,0.5,,0", "row 12, column 'observation_prizes_1_0' is empty"),
        ("0,3,0.5,1,0", "has 3, but the log has columns for 2 rows"),
        ("0,7,0.5,1,0", "has 7, which is more than the action's 6 choices"),
        ("0,1,0.5,,1", "row 12 has an action which is past the last row of observation_prizes"),
    ],
)
def test_a_log_whose_set_is_wrong_is_refused(line, message):
    Path("log.csv").write_text(LOG + line)
    with pytest.raises(ConfigError, match=message):
        plan(imitate="log.csv", pick_from="prizes")


def test_a_rule_that_picks_past_the_last_row_is_named():
    with pytest.raises(ConfigError, match="returned 5, which is past the last row"):
        plan(pick_from="prizes", imitate=lambda _: 5)
    assert imitation_of(plan(pick_from="prizes", imitate=set_envs.best_prize)).sources.expert
