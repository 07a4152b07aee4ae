import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from keras_a3c.cli.main import main
from keras_a3c.experiments.comparison import WORSE, Row, compare, judge
from keras_a3c.experiments.significance import ALPHA, beats


def fake_runs(name, scores, env_id="Maze-v0", seeds=None, **settings):
    for index, score in enumerate(scores):
        folder = Path(f"runs/{name}-{index}")
        folder.mkdir(parents=True)
        flags = {"env_id": env_id, "seed": seeds[index] if seeds else index, "gamma": 0.9}
        lines = [f"--{flag}={value}\n" for flag, value in (flags | settings).items()]
        (folder / "config.flags").write_text("".join(lines))
        status = {"format_version": 3, "state": "finished", "steps": 1000, "seconds": index}
        status["score_episodes"] = 100
        (folder / "status.json").write_text(json.dumps(status | {"best_score": score}))


def test_each_group_gets_its_settings_interval_and_verdict(capsys):
    fake_runs("good", [10, 11, 12])
    fake_runs("near", [8.5, 10, 12.5], gamma=0.8)
    fake_runs("bad", [1, 2, 3], gamma=0.5)
    fake_runs("lucky", [20, 20.1], gamma=0.7)
    assert main(["compare", "runs", "runs/good-0", "--json"]) == 0
    groups = json.loads(capsys.readouterr().out)["groups"]
    assert [(group["settings"], group["seeds"], group["verdict"]) for group in groups] == [
        ({"gamma": "0.7"}, 2, "too few seeds"),
        ({"gamma": "0.9"}, 3, "highest"),
        ({"gamma": "0.8"}, 3, "cannot tell"),
        ({"gamma": "0.5"}, 3, "worse"),
    ]
    assert groups[1]["interval"] == pytest.approx(stats.t.interval(0.95, 2, 11, 3**-0.5))
    assert (groups[1]["steps"], groups[1]["seconds"]) == (1000, 1)
    assert main(["compare", "runs"]) == 0
    shown = capsys.readouterr().out
    assert "0.9    3      11.00  8.52 to 13.48" in shown and "too few seeds to tell" in shown


def test_a_seed_run_twice_is_one_seed_and_other_environments_are_not_compared(capsys):
    fake_runs("twice", [1, 3, 5], seeds=[7, 7, 8])
    fake_runs("elsewhere", [100, 101, 102, None], env_id="Other-v0")
    assert [(row.scores, row.verdict) for row in compare([Path("runs")])] == [
        ([100, 101, 102], ""),
        ([2, 5], ""),
    ]
    assert "elsewhere-3 has no score" in capsys.readouterr().err


def test_a_time_limit_sets_runs_apart_once_it_has_stopped_one():
    fake_runs("short", [1, 2], max_seconds=30)
    fake_runs("long", [7, 8], max_seconds=300)
    assert [row.scores for row in compare([Path("runs")])] == [[4, 5]]
    status = Path("runs/short-0/status.json")
    status.write_text(
        status.read_text().replace('"finished"', '"stopped", "reason": "max_seconds"')
    )
    assert [row.scores for row in compare([Path("runs")])] == [[7, 8], [1, 2]]


def test_an_interrupted_duplicate_is_left_out_and_a_long_setting_shows_where_it_differs(capsys):
    kwargs = '{"warehouses": 3, "holding_cost": 0.25, "lead_time": %d}'
    for name, score, days in (("whole", 500, 2), ("cut", 20, 2), ("other", 1, 9)):
        fake_runs(name, [score], env_kwargs=kwargs % days)
    cut = Path("runs/cut-0/status.json")
    cut.write_text(cut.read_text().replace("finished", "stopped"))
    assert main(["compare", "runs"]) == 0
    shown = capsys.readouterr().out
    assert '"lead_time": 2}  1      500.00' in shown and '"lead_time": 9}  1      1.00' in shown


def slow(*seeds):
    return pytest.param(seeds, marks=pytest.mark.slow)


DISTRIBUTIONS = {
    "normal": lambda random, n: random.normal(size=n),
    "skewed": lambda random, n: random.exponential(size=n),
    "solved or not": lambda random, n: np.where(
        random.random(n) < 0.5, 500, random.normal(200, 9, n)
    ),
}


@pytest.mark.parametrize("seeds", [(3, 3), slow(5, 5), slow(3, 10), slow(3, 3, 3, 3, 5)])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_equal_groups_are_called_different_at_no_more_than_the_stated_rate(distribution, seeds):
    random, false_positives, repeats = np.random.default_rng(0), 0, 1000
    for _ in range(repeats):
        groups = sorted((DISTRIBUTIONS[distribution](random, n) for n in seeds), key=np.mean)[::-1]
        judge(rows := [Row({}, [], len(each), list(each), 0, None, 0, 0) for each in groups])
        false_positives += any(row.verdict == WORSE for row in rows)
    assert false_positives <= stats.binom.ppf(0.99, repeats, ALPHA)


@pytest.mark.parametrize(
    "seeds", [(3, 3), (3, 4), (4, 4), (3, 9), slow(5, 8), slow(8, 8), slow(12, 12)]
)
def test_the_false_positive_rate_holds_exactly_for_seeds_that_score_0_or_1(seeds):
    false_positives = []
    for solved in itertools.product(*(range(n + 1) for n in seeds)):
        groups = [[1] * k + [0] * (n - k) for k, n in zip(solved, seeds, strict=True)]
        groups.sort(key=np.mean, reverse=True)
        judge(rows := [Row({}, [], len(each), each, 0, None, 0, 0) for each in groups])
        false_positives += [solved] * (rows[1].verdict == WORSE)
    assert (seeds[0], 0) in false_positives
    for chance in np.linspace(0.05, 0.95, 19):
        assert stats.binom.pmf(false_positives, seeds, chance).prod(axis=1).sum() <= ALPHA


def test_the_order_of_json_keys_makes_no_other_group():
    fake_runs("one", [1], seeds=[1], env_kwargs='{"a": 1, "b": [{"c": 2, "d": 3}]}')
    fake_runs("other", [2], seeds=[2], env_kwargs='{"b": [{"d": 3, "c": 2}], "a": 1}')
    assert [row.scores for row in compare([Path("runs")])] == [[1, 2]]


@pytest.mark.parametrize("command", [["compare"], ["plot", "--output=a.png"]])
def test_an_empty_flag_file_is_named_as_damaged(command, capsys):
    fake_runs("some", [1, 2])
    Path("runs/some-1/config.flags").write_text("")
    assert main([*command, "runs"]) == 2
    assert "runs/some-1/config.flags is damaged" in capsys.readouterr().err


def test_other_kinds_of_score_are_marked_and_not_compared_with_test_scores(capsys):
    fake_runs("new", [1, 2, 3])
    fake_runs("old", [11, 12, 13])
    fake_runs("unevaluated", [None], seeds=[9], eval_episodes=0)
    Path("runs/unevaluated-0/episodes.csv").write_text("step,score\n1,0\n2,50\n")
    for file in Path("runs").glob("old-*/status.json"):
        file.write_text(file.read_text().replace('"score_episodes": 100, ', ""))
    assert [(row.score, row.scored_by, row.verdict) for row in compare([Path("runs")])] == [
        (2, "test episodes", ""),
        (12, "best evaluation", ""),
        (50, "training episodes", ""),
    ]
    assert main(["compare", "runs"]) == 0
    assert "best evaluation: not a test score" in capsys.readouterr().out


def test_a_gain_on_the_same_seeds_counts_only_if_it_is_steady():
    baseline = [10, 50, 90, 30, 70]
    assert beats([12, 53, 92, 33, 72], baseline, 3)
    assert not beats([40, 30, 120, 20, 80], baseline, 3)
    assert not beats(baseline, baseline, 3) and not beats([8, 47, 88, 27, 68], baseline, 3)
