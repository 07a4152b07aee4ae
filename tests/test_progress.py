"""What the screen shows while a command is at work."""

import time

import pytest

from keras_a3c import progress_line as progress
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.info import Means
from keras_a3c.runtime.report import Report
from keras_a3c.training.records.metrics import Metrics


@pytest.fixture
def wait_for(capsys, monkeypatch):
    """Blocks the main thread until a text has been printed, and returns what was printed."""
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.02)

    def wait(text):
        printed, deadline = "", time.monotonic() + 30
        while text not in printed:
            assert time.monotonic() < deadline, printed
            time.sleep(0.01)
            printed += capsys.readouterr().err
        return printed

    return wait


def test_lines_come_while_the_main_thread_is_busy(wait_for):
    with progress.reminding("compiling"):
        wait_for("Still compiling, after 00:0")
    with progress.ProgressLine(100, "steps"):
        wait_for("0/100 steps, none in the last")


@pytest.mark.parametrize(("total", "count"), [(None, "1,500 steps"), (2000, "1,500/2,000 steps")])
def test_only_a_known_end_has_a_time_left(wait_for, total, count):
    with progress.ProgressLine(total, "steps") as shown:
        shown.show(1500, "score 3")
        printed = wait_for("steps/s, score 3")
    assert count in printed and (" left" in printed) == bool(total)


def test_the_note_shows_how_episodes_end_and_a_success_rate_only_where_info_has_one():
    def note(*infos):
        metrics, episodes = Metrics(0), [Episode(0, 2.0, 7, bool(x), x) for x in infos]
        metrics.add_report(Report(0, 0, 4, None, {}, episodes, 0.0, Means(), {}, [], {}))
        return metrics.progress_note()

    assert note({}, {"late": 1}) == "score 2, length 7, 50% terminate"
    assert note(*({"is_success": n == 0} for n in range(4))).endswith("terminate, success 25%")
