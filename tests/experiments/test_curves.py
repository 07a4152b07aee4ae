from pathlib import Path

import numpy as np

from keras_a3c.cli.main import main
from keras_a3c.experiments.curves import read_curves


def fake_run(name, seed, gamma, score, steps=400):
    Path(name).mkdir()
    Path(name, "config.flags").write_text(
        f"--env_id=$\\bad{{$\n--algorithm=ppo\n--seed={seed}\n--gamma={gamma}\n"
    )
    rows = "".join(f"{step},{step / 10},0,{score},5\n" for step in range(1, steps + 1))
    Path(name, "episodes.csv").write_text("step,seconds,runner,score,length\n" + rows)
    return Path(name)


def test_runs_that_differ_only_by_seed_form_one_curve():
    runs = [fake_run("a", 1, 0.9, 2), fake_run("b", 1, 0.5, 7), fake_run("c", 2, 0.9, 4)]
    both, single = read_curves(runs, "seconds")
    assert both.label.endswith("gamma=0.9 (2 seeds)") and single.label.endswith("gamma=0.5")
    np.testing.assert_allclose(both.scores.T, [[2, 4]] * 100)
    assert 39 < both.x[-1] < 40
    assert main(["plot", *map(str, runs), "--output", "curves.png", "--x=time"]) == 0
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")


def test_a_seed_that_was_run_three_times_is_one_seed():
    runs = [fake_run(name, 1, 0.9, score) for name, score in zip("abc", (1, 2, 6), strict=True)]
    [curve] = read_curves(runs, "step")
    assert "seeds" not in curve.label and curve.scores.tolist() == [[3] * 100]
    [curve] = read_curves([*runs, fake_run("d", 2, 0.9, 9)], "step")
    assert curve.label.endswith("(2 seeds)") and curve.scores[:, 0].tolist() == [3, 9]


def test_a_seed_that_stops_early_keeps_counting():
    [curve] = read_curves([fake_run("a", 1, 0.9, 9, steps=100), fake_run("b", 2, 0.9, 1)], "step")
    np.testing.assert_allclose(curve.scores.mean(axis=0), 5)


def test_evaluation_scores_are_drawn_point_by_point():
    runs = [fake_run("a", 1, 0.9, 0), fake_run("b", 2, 0.9, 0)]
    for run, rows in zip(runs, ["10,1,2,0,5\n30,3,6,0,5\n", "20,2,1,0,5\n"], strict=True):
        (run / "evaluations.csv").write_text("step,seconds,mean,std,episodes\n" + rows)
    [curve] = read_curves([Path()], "step", "evaluation")
    np.testing.assert_equal([curve.x, *curve.scores], [[10, 20, 30], [2, 4, 6], [np.nan, 1, 1]])
    assert main(["plot", "a", "b", "--y=evaluation", "--output=curves.svg"]) == 0
