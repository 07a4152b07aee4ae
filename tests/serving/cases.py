"""The policies that the tests of the SavedModel and of single files both export."""

import pytest

from keras_a3c.settings.variants import CORES
from tests.tasks import SPACES


def _spaced(kind, **settings):
    return "tests.tasks:Spaced", {"env_kwargs": {"kind": kind}} | settings


# The environment and the settings of each case.
CASES = {
    **{kind: _spaced(kind, **SPACES[kind][2]) for kind in SPACES},
    **{core: ("CartPole-v1", {"core": core}) for core in CORES if core != "lstm"},
    "own torso": _spaced("nested", torso="tests.tasks:dense_torso", **SPACES["nested"][2]),
    "previous": _spaced("nested", previous_action=True, previous_reward=True, lstm_units=0),
    "given mask": ("Taxi-v4", {"action_mask": True, "max_episode_length": 8, "lstm_units": 0}),
}
# Between them, these have a recurrent core, a mask, a frame stack and both kinds of action.
_QUICK_CASES = ("masked", "box")


def case_params(names):
    """Returns parameters for pytest, with all but the quick cases marked as slow."""
    return [
        pytest.param(name, marks=() if name in _QUICK_CASES else pytest.mark.slow) for name in names
    ]
