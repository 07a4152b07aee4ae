"""Scores against an opponent, ratings, the choice of a game's best policy, and human play."""

import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_a3c
from keras_a3c import Config
from keras_a3c.cli.main import main
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.checks.games import seats_compete
from keras_a3c.errors import ConfigError
from keras_a3c.estimates import Estimate
from keras_a3c.evaluation.outcomes import Outcomes, count_outcomes
from keras_a3c.extensions.self_play.ladder import (
    EloLadder,
    Member,
    Rating,
    elo_difference,
    points_of,
)
from keras_a3c.extensions.self_play.selector import GameSelector
from keras_a3c.runtime.interface import Weights
from keras_a3c.seeds import Stream
from keras_a3c.training.planning.plan import make_plan
from keras_a3c.training.selection.requests import EvaluationResult
from keras_a3c.training.selection.selector import Candidate
from tests.games import TIC_TAC_TOE, Guess, perfect_nim, take_one
from tests.lab import Lab

NIM = "tests.games:Nim"


def game(seat, *returns):
    return Episode(0, 0, 1, False, {}, returns=returns, infos=({},) * len(returns)).for_seat(seat)


def duel(seat, result):
    return game(seat, *((result, -result) if seat == 0 else (-result, result)))


def test_the_policy_takes_each_seat_in_turn_and_scores_its_own_return():
    result = keras_a3c.evaluate(perfect_nim, env_id=NIM, opponent=perfect_nim, episodes=5)
    assert result.scores == [1, -1, 1, -1, 1]
    assert result.seats == [Outcomes(wins=3), Outcomes(losses=2)]
    scores = keras_a3c.evaluate("random", env_id="tests.games:Scripted", episodes=4).scores
    assert scores == [71, 2040, 888, 71]


def test_a_baseline_meets_the_same_opponent_in_the_same_seats(capsys):
    flags = [f"--env_id={NIM}", "--opponent=tests.games:take_one", "--episodes=20"]
    assert (
        main(["evaluate", "tests.games:perfect_nim", *flags, "--baseline=tests.games:take_one"])
        == 0
    )
    shown = capsys.readouterr().out
    assert "in seat 1 it won 10, drew 0 and lost 0; in seat 2 it won 10" in shown
    assert "which scores 0.00 on the same seeds" in shown
    assert main(["evaluate", "random", *flags, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["opponent"] == "tests.games:take_one"


def test_only_a_turn_based_game_has_an_opponent_unasked():
    assert keras_a3c.evaluate(perfect_nim, env_id=NIM).opponent == "random play"
    assert keras_a3c.evaluate(perfect_nim, env_id=NIM, opponent="none").scores == [0] * 10
    assert keras_a3c.evaluate("random", env_id="tests.games:Pennies").opponent is None
    result = keras_a3c.evaluate(
        take_one, env_id="tests.games:Pennies", opponent=take_one, episodes=2
    )
    assert result.scores == [2, -2]
    with pytest.raises(ConfigError, match="two seats or more"):
        keras_a3c.evaluate("random", env_id="CartPole-v1", opponent="random")


def test_a_record_has_the_policys_moves_and_what_its_seat_was_paid_after_each():
    keras_a3c.evaluate("random", env_id="tests.games:Scripted", episodes=3, record="log.csv")
    with open("log.csv") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["reward"]) for row in rows] == [1, 6, 64, 40, 16, 0, -128]
    assert [row["terminated"] in ("1", "True") for row in rows] == [0, 0, 1, 1, 0, 0, 1]


def test_a_stored_opponent_that_is_code_needs_trust():
    lab = Lab(NIM, lstm_units=0, opponent="os:getcwd")
    with pytest.raises(ConfigError, match=r"--opponent='os:getcwd'.*--trust"):
        keras_a3c.evaluate(run := lab.save("run"))
    assert keras_a3c.evaluate(run, opponent=run, episodes=2).opponent == str(run)


def test_sharing_the_top_wins_unless_everyone_does():
    games = [game(0, 1, 1, -2), game(1, 3, 3, 3), game(2, 2, 0, 1), game(2, 0, 0, 5)]
    assert count_outcomes(games) == [Outcomes(wins=1), Outcomes(draws=1), Outcomes(1, 0, 1)]


def test_a_game_that_is_truncated_with_no_winner_is_no_draw(capsys):
    flags = ["--env_id=tests.games:Marathon", '--env_kwargs={"length": 1, "truncates": true}']
    assert main(["evaluate", "random", *flags]) == 0
    out, err = capsys.readouterr()
    assert "drew 0" in out and "10 games were truncated with no winner" in out and "Warning" in err


@given(st.integers(0, 2**32), st.sampled_from([-7, 0.5, 1, 100]), st.booleans(), st.booleans())
def test_a_constant_for_both_seats_changes_no_judgement(seed, bonus, are_rivals, takes_turns):
    random = np.random.default_rng(seed)
    games = [random.choice([-1.0, 0, 1], random.integers(1, 6)) for _ in range(20)]
    games = [np.stack([each, -each if are_rivals else each], axis=1) for each in games]

    def judgements(bonus):
        played = [
            game(n % 2, *(steps + bonus).sum(axis=0))._replace(length=len(steps))
            for n, steps in enumerate(games)
        ]
        compete = seats_compete(played, np.concatenate(games) + bonus, takes_turns=takes_turns)
        return compete, count_outcomes(played), round(points_of(played).value, 9)

    assert judgements(bonus) == judgements(0) and judgements(0)[0] == are_rivals


def test_points_and_ratings_are_elos():
    games = [duel(index % 2, result) for index, result in enumerate([1] * 13 + [0] * 4 + [-1] * 3)]
    assert points_of(games).value == pytest.approx(0.75)
    assert elo_difference(points_of(games)) == pytest.approx(190.8, abs=0.1)
    assert 0 < elo_difference(points_of([duel(0, 1), duel(1, 1)] * 50)) < 900
    # The first seat always wins, so this match is even, and nothing about it is uncertain.
    assert points_of([duel(0, 1), duel(1, -1)] * 5)[:2] == (0.5, 0)
    # Many small wins do not make up for one large loss.
    assert points_of([duel(0, 1), duel(1, 1), duel(0, 1), duel(1, -9)]).value < 0.5


def play_out(procedure, random):
    """Answers a procedure's rounds. A policy's one weight is its rating, and all beat random."""
    result = None
    try:
        while True:
            weights = procedure.send(result)
            stream, first, end, *_ = weights.task
            gap = weights.vector[0] - weights.vector[-1] if stream == Stream.MATCHES else 1e4
            wins = random.random(end - first) < 1 / (1 + 10 ** (-gap / 400))
            games = [duel(number % 2, 2 * won - 1) for number, won in enumerate(wins, first)]
            result = EvaluationResult(games)
    except StopIteration:
        return


def run_league(strength_at, seed):
    """Returns the ladder, the selection, and the step of the last improvement."""
    ladder, random, improved_at = EloLadder(2), np.random.default_rng(seed), None
    ladder.members = [Member(0, 0.0, np.zeros(1))]
    selection = GameSelector(make_plan(Config(env_id=NIM), None, None, None).config, None, ladder)
    for step in (round(1000 * 1.2**power) for power in range(30)):
        candidate = Candidate(Weights(0, step, np.float32([strength_at(step)])), 0.0)
        play_out(selection.evaluate(candidate, 2000, 1000), random)
        ladder.add(step, candidate.weights.vector, selection.ratings[candidate])
        assert len(ladder.members) <= 5
        improved_at = step if candidate.has_improved else improved_at
    return ladder, selection, improved_at


@pytest.mark.parametrize("seed", range(5))
def test_matches_rate_a_run_and_see_when_it_stops_gaining(seed):
    ladder, _, improved_at = run_league(lambda step: 200 * np.log(min(step, 20_000) / 1000), seed)
    assert ladder.rating == pytest.approx(600, abs=130)
    assert 10_000 < improved_at < 80_000


@pytest.mark.parametrize("seed", range(5))
def test_the_best_policy_is_the_one_that_wins_matches_although_all_beat_the_opponent(seed):
    _, selection, _ = run_league(lambda step: 600 - 200 * abs(np.log(step / 20_000)), seed)
    assert selection.best.weights.vector[0] > 480


def test_a_league_is_stored_with_its_latest_matches():
    ladder = EloLadder(2)
    ladder.members = [Member(0, 0.0, np.zeros(1))]
    for step in (10, 20, 40):
        ladder.add(step, np.zeros(1), Rating(step, Estimate(0.5, 0.01, 99)))
    restored = EloLadder(2, json.loads(json.dumps(ladder.to_json())))
    assert (restored.rating, restored.points.value) == (40, 0.5)


def play_human(monkeypatch, capsys, typed, *arguments):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    assert main(["play", *arguments, "--opponent=human"]) == 0
    return capsys.readouterr().out


def first_free(observation):
    return np.argmax(observation["action_mask"])


def test_a_person_sees_the_board_and_the_legal_moves_and_is_asked_again(monkeypatch, capsys):
    arguments = f"{__name__}:first_free", f"--env_id={TIC_TAC_TOE}"
    shown = play_human(monkeypatch, capsys, "4\n4\nfour\n\n 3 \n5\n", *arguments)
    assert "O 1 2\n3 X 5\n6 7 8\nYour move (1, 2, 3, 5, 6, 7, 8): '4' is not a legal" in shown
    assert "'four' is not a legal move" in shown
    assert shown.endswith("O O 2\nX X X\n6 7 8\nYou won. Your score is 1.\n")


def test_a_person_changes_seats_reads_the_games_own_text_and_may_leave(monkeypatch, capsys):
    arguments = "tests.games:perfect_nim", f"--env_id={NIM}", "--episodes=3"
    shown = play_human(monkeypatch, capsys, "0\n0\n0\n", *arguments)
    assert "Stones: 0\nYou lost. Your score is -1.\nGame 2. You have seat 2 of 2" in shown
    assert shown.endswith("Stones: 8\nYour move (0, 1, 2): ")


class PrintedGuess(Guess):
    metadata = {"render_modes": ["ansi"]}  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__(dealt=True)
        self.render_mode = render_mode

    def render(self):
        return f"The secret is {self.side}."


def test_a_person_is_not_shown_a_text_that_may_give_away_the_other_hand(monkeypatch, capsys):
    shown = play_human(monkeypatch, capsys, "0\n", "random", f"--env_id={__name__}:PrintedGuess")
    assert "Your move" in shown and "secret" not in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["play", "random", "--env_id=CartPole-v1"], "two seats or more"),
        (["play", "random", f"--env_id={NIM}", "--video=a.gif"], "cannot write a --video"),
        (["evaluate", "random", f"--env_id={NIM}"], "only be the --opponent of `play`"),
        (["check", NIM], "only be the --opponent of `play`"),
    ],
)
def test_a_person_is_refused_where_none_can_play(arguments, message, capsys):
    assert main([*arguments, "--opponent=human"]) == 2
    assert message in capsys.readouterr().err
