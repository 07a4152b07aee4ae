"""The code in docs/simulations.md runs as it stands."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.processes import run, status
from tests.test_docs import code_blocks

pytestmark = pytest.mark.slow
PAGE = "simulations.md"
ROOM = """
from pythonfmu import Fmi2Causality, Fmi2Initial, Fmi2Slave, Real

class Room(Fmi2Slave):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.power, self.temperature = 0.0, 20.0
        self.register_variable(Real("power", causality=Fmi2Causality.input))
        output = {"causality": Fmi2Causality.output, "initial": Fmi2Initial.exact}
        self.register_variable(Real("temperature", **output))

    def do_step(self, current_time, step_size):
        self.temperature += step_size * (self.power - 50 * (self.temperature - 10)) / 60_000
        return True
"""


def follow(block):
    """Runs the commands in one of the page's blocks, and returns their output."""
    output = ""
    for program, *arguments in map(shlex.split, code_blocks(PAGE, "sh")[block].splitlines()):
        if program == "keras-a3c":
            done = run(*arguments)
        else:
            done = subprocess.run([program, *arguments], capture_output=True, text=True)
        assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
        output += done.stdout
    return output


def test_the_simpy_model_is_trained_and_then_runs_with_the_export():
    model, _, client = code_blocks(PAGE)
    Path("plant.py").write_text(model)
    output = follow(0)
    assert "Clock: info['elapsed']" in output and "clearly beats plant:longest_queue" in output
    Path("client.py").write_text(client)
    score = float(subprocess.check_output([sys.executable, "client.py"]))
    assert 2 * status("runs/plant")["best_score"] < score < 0


def test_the_program_in_c_learns_the_best_shift():
    Path("jobs.c").write_text(code_blocks(PAGE, "c")[0])
    assert re.search(r"Mean score 200\b", follow(1))


def test_the_fmu_learns_to_hold_its_temperature():
    Path("room.py").write_text(ROOM)
    subprocess.run([sys.executable, "-m", "pythonfmu", "build", "-f", "room.py"], check=True)
    Path("Room.fmu").rename("room.fmu")
    Path("heater.py").write_text(code_blocks(PAGE)[1])
    assert "clearly ahead of random play" in follow(2)
    assert status("runs/heater")["best_score"] > -60  # within a degree, on average
