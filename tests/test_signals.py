import subprocess
import sys

from tests.processes import ENVIRONMENT

# This program raises SIGINT just as the Atari emulator's C extension calls Python while loading.
PROGRAM = """
import signal, sys
from keras_a3c.signals import stop_signals

def watch(frame, event, _):
    loading = frame.f_back and frame.f_back.f_code.co_name == "_call_with_frames_removed"
    if event == "call" and loading and "_ale_py" in repr(frame.f_back.f_locals["args"])[:200]:
        if frame.f_code.co_filename.endswith("enum.py"):
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

import gymnasium
try:
    with stop_signals():
        sys.setprofile(watch)
        import ale_py
except KeyboardInterrupt:
    sys.exit(130)
"""


def test_ctrl_c_does_not_crash_an_extension_that_is_loading():
    assert subprocess.call([sys.executable, "-c", PROGRAM], env=ENVIRONMENT) == 130
