"""Self-play, judged by opponents that had no part in it. It needs `pip install open-spiel`."""

import argparse
import copy
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyspiel
from pettingzoo.classic.connect_four import connect_four
from pettingzoo.classic.tictactoe import tictactoe

import keras_a3c
from benchmarks.measuring import COMMAND
from benchmarks.spiel import exploitability

_GAMES, _SIMULATIONS = 200, 100


def lost_lines(export: Path) -> str:
    """Tries every sequence of moves against the greedy policy, in both seats."""
    policy = keras_a3c.load(export)

    def losses(env: Any, agent: str, state: Any) -> int:
        if env.terminations[agent]:
            return int(env.rewards[agent] < 0)
        observation = env.observe(env.agent_selection)
        moves = np.flatnonzero(observation["action_mask"])
        if env.agent_selection == agent:
            move, state = policy.act(observation, state, greedy=True)
            moves = [move]
        total = 0
        for move in moves:
            (after := copy.deepcopy(env)).step(move)
            total += losses(after, agent, state)
        return total

    (start := tictactoe.raw_env()).reset()
    return "{} and {} lost lines".format(*(losses(start, agent, None) for agent in start.agents))


def against_search(export: Path) -> str:
    """Plays OpenSpiel's MCTS, as in its example: one random rollout, and solved endings."""
    policy, game, results = keras_a3c.load(export), pyspiel.load_game("connect_four"), []
    for number in range(_GAMES):
        rollouts = pyspiel.RandomRolloutEvaluator(1, number)
        search = pyspiel.MCTSBot(game, rollouts, 2.0, _SIMULATIONS, 1000, True, number, False)
        env, position, state = connect_four.raw_env(), game.new_initial_state(), None
        env.reset()
        while not position.is_terminal():
            if position.current_player() == number % 2:
                move, state = policy.act(env.observe(env.agent_selection), state)
            else:
                move = search.step(position)
            position.apply_action(int(move))
            env.step(move)
        results.append(position.returns()[number % 2])
    counts = ", ".join(str(results.count(result)) for result in (1, 0, -1))
    return f"{(1 + np.mean(results)) / 2:.1%} of the points (won, drawn, lost: {counts})"


def poker(name: str) -> tuple[list[str], Callable[[Path], str]]:
    flags = ["benchmarks.spiel:Spiel", f'--env_kwargs={{"game": "{name}"}}', "--preset=poker"]
    return flags, lambda export: f"exploitability {exploitability(name, export):.3f}"


TASKS = {
    "tic_tac_toe": ([f"{tictactoe.__name__}:env"], lost_lines),
    "connect_four": ([f"{connect_four.__name__}:env"], against_search),
    "kuhn": poker("kuhn_poker"),
    "leduc": poker("leduc_poker"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `train`.")
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[81, 82, 83])
    parser.add_argument("--keep", type=Path, help="a folder to keep the runs in")
    options, flags = parser.parse_known_args()
    own_flags, judge = TASKS[options.task]
    print(
        "| Task | Seed | Result | Seconds | Thousand moves | Ended by |\n|---|---|---|---|---|---|"
    )
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as folder:
            run_dir, started = (
                Path(options.keep or folder, f"{options.task}-{seed}"),
                time.monotonic(),
            )
            command = [
                *COMMAND,
                "train",
                *own_flags,
                *flags,
                f"--seed={seed}",
                f"--run_dir={run_dir}",
            ]
            subprocess.check_output(command)
            seconds = time.monotonic() - started
            status = json.loads((run_dir / "status.json").read_text())
            cells = [options.task, seed, judge(run_dir / "export/1"), round(seconds)]
            cells += [f"{status['steps'] / 1000:,.0f}", status["reason"]]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
