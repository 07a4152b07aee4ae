"""A small process that marks a run as failed, if the trainer ends with no chance to say so."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.user_code import search_path


@contextlib.contextmanager
def sentinel(folder: RunFolder, cause: str) -> Iterator[None]:
    """Runs a process that writes `cause` to `status.json` if this process dies inside the block.

    `folder` has to be claimed. The sentinel inherits its lock, so that the run cannot be resumed
    before the sentinel has written, and a resumed run is never marked as failed by mistake.
    """
    assert folder.lock is not None
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, cause],
        stdin=subprocess.PIPE,  # never written: it closes when the trainer dies
        stdout=2,
        cwd=folder.path,
        pass_fds=[folder.lock.fileno()],
        process_group=0,
        env=os.environ | {"PYTHONPATH": search_path()},
    ) as process:
        try:
            yield
        finally:
            process.kill()


def _watch(cause: str) -> None:
    sys.stdin.read()
    folder = RunFolder(".")
    status = folder.read_status()
    if status.get("state") == "running":
        steps, seconds = status["steps"], status["seconds"]
        folder.write_status("failed", cause, steps, seconds, folder.read_score())
        print(f"Error: {cause}", file=sys.stderr)


if __name__ == "__main__":
    _watch(sys.argv[1])
