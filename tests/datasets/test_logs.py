"""Recording a log, drawing it, and reading it as people save it."""

import csv
import dataclasses
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import keras_a3c
from benchmarks.selection import resolved_config
from keras_a3c import ConfigError
from keras_a3c.cli.main import main
from keras_a3c.datasets.log import read_log
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from tests import rules

SPACES = EnvSpaces(spaces.Box(-np.inf, np.inf, (2,)), spaces.Box(0, 100, (1,)))
HEADER = "episode,step,observation_0,observation_1,action_0,reward,terminated"
ROWS = [f"{n // 4},{n % 4},{n}.5,-{n},{2 * n}.25,-1.5,{int(n == 3)}" for n in range(12)]
CLEAN = "\n".join([HEADER, *ROWS, ""])


def read(text=None, env_spaces=SPACES, limit=None, path="log.csv", encoding="utf-8", **settings):
    if text is not None:
        Path(path).write_bytes(text.encode(encoding))
    config = dataclasses.replace(resolved_config(), imitate=path, **settings)
    return read_log(config, Preprocessor(env_spaces), tuple(config.constraints), limit)


def without_columns(*names):
    kept = [i for i, name in enumerate(HEADER.split(",")) if name not in names]
    return "\n".join(",".join(line.split(",")[i] for i in kept) for line in [HEADER, *ROWS])


def test_a_clean_log_is_read():
    log, numbers = read(CLEAN), np.arange(12)
    assert log.observations["observation"].tolist() == [[n + 0.5, -n] for n in numbers]
    assert log.actions["action"].tolist() == [[2 * n + 0.25] for n in numbers]
    assert (log.first == (numbers % 4 == 0)).all() and (log.terminated == (numbers == 3)).all()
    assert log.rewards.tolist() == [-1.5] * 12


SEMICOLONS = CLEAN.replace(",", ";")
VARIANTS = {
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "title": "Log of the old controller\n\n" + CLEAN,
    "title from a spreadsheet": "Action log;;;;;;\n;;;;;;\n" + SEMICOLONS.replace(".", ","),
    "many comments": "".join(f"# setting {n}: a, b\n" for n in range(60)) + CLEAN,
    "empty rows": CLEAN.replace("\n1,", "\n\n,,,,,,\n1,"),
    "upper case": CLEAN.upper(),
    "brackets": CLEAN.replace("observation_1", "Observation[1]").replace("action_0", "action"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "words for flags": CLEAN.replace(",0\n", ",FALSE\n").replace(",1\n", ",True\n"),
    "labelled episodes": CLEAN.replace("\n", "\nweek ").removesuffix("week "),
    "sorted otherwise": "\n".join([HEADER, *sorted(ROWS, key=lambda row: -int(row[2]))]),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_log_as_people_save_it_reads_as_a_clean_one(name):
    np.testing.assert_equal(read(VARIANTS[name]).flat(), read(CLEAN).flat())


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_read(encoding):
    text = "Température du réservoir, en °C\n" + CLEAN
    np.testing.assert_equal(read(text, encoding=encoding).flat(), read(CLEAN).flat())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (without_columns("observation_1"), "no column 'observation_1'.*--imitate_columns"),
        (CLEAN.replace("2.5,-2", "2.5,"), "row 4, column 'observation_1' is empty"),
        (
            "Title\n\n" + CLEAN.replace("2.5,-2", "2.5,n/a"),
            "row 6, column 'observation_1' has 'n/a'",
        ),
        (CLEAN.replace("2.5,-2", "2.5,nan"), "row 4, .* not a finite number"),
        (CLEAN.replace(",4.25", ",104"), "row 4, column 'action_0' has 104, which is outside"),
        (CLEAN.replace(",4.25", ",-0.5"), "in the units that the environment's step takes"),
        (CLEAN.replace("2.5,-2", "2,5,-2"), "row 4 has more cells than the header"),
        (SEMICOLONS.replace("2.5;", "2,5;"), "row 4, column 'observation_0' has '2,5', but"),
        ("observation_0;observation_1;action\n" + "1,250;1;5\n" * 12, "decimals or thousands"),
        ("observation_0,observation_1,action\n" + "1,1,0.2\n1,1,0.9\n" * 6, "another scale"),
        (CLEAN.replace("reward", "action_0"), "2 columns named 'action_0'"),
        ("observation_0;observation_1;action\n" + "1.250;950;5\n" * 12, "decimals or thousands"),
        (CLEAN + "\n".join(ROWS), "the same episode and step in rows 2 and 14"),
        ("\n".join(reversed([*without_columns("episode").split()[1:], HEADER[8:]])), "backwards"),
        (
            "observation_0\tobservation_1\taction\n" + "1.250\t950\t5\n" * 12,
            "decimals or thousands",
        ),
        (CLEAN.replace("reward", "observation_2"), "has the column 'observation_2', but"),
        pytest.param("# note\n" * 1500 + CLEAN, "among its first 1,000 lines", id="long preamble"),
        pytest.param("1," * 2_000_000, "a line of over 2,000,000 bytes", id="long line"),
        (HEADER, "no rows below its header"),
        ("", "empty|cannot be read"),
    ],
)
def test_a_faulty_log_is_refused_with_the_place(text, message):
    with pytest.raises(ConfigError, match=message):
        read(text)


def test_a_number_that_a_step_did_not_report_counts_as_zero():
    text = "observation_0,observation_1,action,info_lost\n" + "1,1,50,\n1,1,60,2\n" * 6
    assert read(text, constraints={"lost": 1}).info["lost"].tolist() == [0, 2] * 6


def test_a_cost_that_no_step_reported_is_refused():
    with pytest.raises(ConfigError, match="no number in all of its column 'info_lost'"):
        read(
            "observation_0,observation_1,action,info_lost\n" + "1,1,50,\n" * 12,
            constraints={"lost": 1},
        )


NOTES = ['"late, no stock"', '"two\nlines"', '"5"" pipe"', "Köln", "a;b", "it's", "1.250", ""]


@given(
    st.integers(1, 5999) | st.just(5999),
    st.sampled_from(NOTES),
    st.sampled_from(["1e2", " 100", "+100.0", '"100"', "−100", "1.250", "", "n/a"]),  # noqa: RUF001
    st.sampled_from([",", "\t"]),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_where_a_cell_stands_does_not_change_how_it_is_read(row, note, cell, delimiter, encoding):
    def reading(row):
        rows = [["7", "8", "50", ""] for _ in range(6000)]
        rows[row] = [cell, "8", "50", note]
        header = ["observation_0", "observation_1", "action", "note"]
        try:
            log = read("\n".join(map(delimiter.join, [header, *rows])), encoding=encoding)
        except ConfigError as error:
            return str(error).replace(f"row {row + 2:,}", "the row")
        return np.roll(log.observations["observation"], -row, axis=0).tolist()

    assert reading(row) == reading(0)


@pytest.mark.parametrize(
    ("note", "encoding"), [('"late, no stock"', "utf-8"), ("Köln", "utf-8"), ("Köln", "cp1252")]
)
def test_the_first_quote_or_accent_may_come_in_the_last_row(note, encoding):
    text = "observation_0,observation_1,action,note\n" + "1,2,50,\n" * 30_000 + f"3,4,60,{note}\n"
    assert read(text, encoding=encoding).actions["action"][-2:].tolist() == [[50], [60]]


def test_an_episode_is_split_where_steps_are_missing():
    text = "step,observation_0,observation_1,action\n"
    text += "".join(f"{minute},1,2,50\n" for minute in [0, 5, 10, 15, 30, 35, 40, 45, 50, 55, 60])
    log = read(text)
    assert np.flatnonzero(log.first).tolist() == [0, 4] and not log.terminated.any()


def test_own_names_are_mapped():
    text = CLEAN.replace(HEADER, "Week,day,On hand,Due,Order,cost,over")
    names = {"observation": ["on hand", "due"], "action": "order", "episode": "week"}
    log = read(text, imitate_columns=names)
    assert log.actions["action"][1] == 2.25 and log.first.sum() == 3 and "rewards" not in log
    with pytest.raises(ConfigError, match="1 names for 'observation', which needs 2"):
        read(text, imitate_columns=names | {"observation": ["due"]})


def test_without_an_episode_column_the_endings_divide_a_log():
    assert np.flatnonzero(read(without_columns("episode", "step")).first).tolist() == [0, 4]
    assert np.flatnonzero(read(without_columns("episode", "terminated")).first).tolist() == [
        0,
        4,
        8,
    ]


@pytest.mark.parametrize(
    ("column", "limit", "is_terminated"),
    [("terminated", 4, False), ("terminated", 5, True), ("done", None, False), ("done", 5, True)],
)
def test_a_time_out_is_not_taken_for_an_ending(column, limit, is_terminated):
    assert read(CLEAN.replace("terminated", column), limit=limit).terminated[3] == is_terminated


def test_a_recording_has_every_step_and_reads_back_exactly():
    seen = []

    def rule(observation, action_mask):
        seen.append(observation)
        return rules.highest_open(observation, action_mask)

    result = keras_a3c.evaluate(rule, env_fn=rules.Doors, episodes=4, record="log.csv")
    rows = list(csv.DictReader(Path("log.csv").read_text().splitlines()))
    assert list(rows[0]) == [
        *("episode", "step", "observation_noise_0", "observation_noise_1", "observation_shut"),
        *("action_mask_0", "action_mask_1", "action_mask_2", "action", "reward"),
        *("terminated", "truncated", "info_=time"),
    ]
    assert [row["info_=time"] for row in rows] == ["1.0", "2.0", "3.0"] * 4
    env_spaces = EnvSpaces(rules.Doors.observation_space, rules.Doors.action_space, True)
    log = read(env_spaces=env_spaces, constraints={"=time": 1})
    np.testing.assert_equal(log.observations["observation_noise"], [x["noise"] for x in seen])
    assert log.rewards.reshape(4, 3).sum(axis=1).tolist() == result.scores
    assert log.terminated.tolist() == [False, False, True] * 4 and log.info["=time"][1] == 2


def test_the_episodes_before_a_failure_are_recorded():
    calls = iter(range(7))
    with pytest.raises(ConfigError, match="StopIteration"):
        keras_a3c.evaluate(
            lambda _: next(calls) % 2, env_id="tests.tasks:Counter", record="log.csv"
        )
    assert len(Path("log.csv").read_text().splitlines()) == 1 + 2 * 3


def test_a_picture_is_left_out_with_a_word_on_it(capsys):
    kwargs = {"shape": (40, 40), "dtype": "uint8", "row_axis": 0}
    keras_a3c.evaluate(
        "random", env_id="tests.tasks:WhichHalf", env_kwargs=kwargs, record="log.csv"
    )
    assert "leaves out observation, whose 1,600 numbers" in capsys.readouterr().err
    assert Path("log.csv").read_text().startswith("episode,step,action,reward")


def test_a_teams_agents_are_recorded_and_read_apart():
    env_id = "mpe2.simple_spread_v4:parallel_env"
    keras_a3c.evaluate("random", env_id=env_id, episodes=2, record="log.csv")
    log = read(env_spaces=EnvSpaces(spaces.Box(-np.inf, np.inf, (18,)), spaces.Discrete(5)))
    assert np.flatnonzero(log.first).tolist() == list(range(0, 2 * 3 * 25, 25))
    assert len(keras_a3c.plot("log.csv", episode=1).axes[0].lines) == 3


def test_plot_draws_the_chosen_episode():
    Path("log.csv").write_text(CLEAN)
    panels = keras_a3c.plot("log.csv", episode=1).axes
    assert [axes.get_ylabel() for axes in panels] == HEADER.split(",")[2:6]
    assert panels[2].lines[0].get_ydata().tolist() == [8.25, 10.25, 12.25, 14.25]
    assert main(["plot", "log.csv", "--output=episode.png"]) == 0
    assert Path("episode.png").read_bytes().startswith(b"\x89PNG")
    assert main(["plot", "log.csv", "--output=episode.png", "--episode=3"]) == 2


def test_plot_draws_a_log_with_names_of_its_own():
    Path("log.csv").write_text(CLEAN.replace(HEADER, "Week,day,On hand,Due,Order,cost,over"))
    assert main(["plot", "log.csv", "--output=all.png"]) == 0
    panels = keras_a3c.plot(
        "log.csv", episode=1, imitate_columns={"episode": "week", "step": "day"}
    ).axes
    assert [axes.get_ylabel() for axes in panels] == ["On hand", "Due", "Order", "cost", "over"]
    assert panels[2].lines[0].get_ydata().tolist() == [8.25, 10.25, 12.25, 14.25]


def test_a_minari_data_set_is_read_without_each_last_observation():
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    Path("set").mkdir()
    storage = MinariStorage.new(
        Path("set/data").absolute(), SPACES.observation_space, SPACES.action_space
    )
    storage.update_metadata({"dataset_id": "test/set-v0", "minari_version": minari.__version__})
    clean = read(CLEAN)
    for start in (0, 4, 8):
        steps = clean.map(lambda column, start=start: column[start : start + 4])
        buffer = EpisodeBuffer(
            observations=[*steps.observations["observation"], np.float32([99, 99])],
            actions=list(steps.actions["action"]),
            rewards=list(steps.rewards),
            terminations=list(steps.terminated),
            truncations=[False] * 4,
        )
        storage.update_episodes([buffer])
    np.testing.assert_equal(read(path="set").flat(), clean.flat())
