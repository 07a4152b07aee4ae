import pytest


@pytest.fixture(autouse=True)
def _random_play_in_this_process(request, monkeypatch):
    """Plays a user's environment in the test's own process, which saves starting an interpreter.

    A test of what the child process adds asks for the fixture `child_process`.
    """
    if "child_process" not in request.fixturenames:
        monkeypatch.setattr(
            "keras_a3c.training.planning.probe.isolated", lambda function, _: function()
        )


@pytest.fixture
def child_process():
    """Leaves random play in a child process, as it is outside the tests."""
