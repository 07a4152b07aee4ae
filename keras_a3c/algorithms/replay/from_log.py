"""Puts a log's steps into a replay memory of their own, where nothing overwrites them."""

import numpy as np

from keras_a3c.algorithms.replay.memory import Replay
from keras_a3c.algorithms.steps import Steps

_ROW_STEPS = 2000  # the log is cut into rows of this length, which are added side by side


def replay_of_log(log: Steps, segment_length: int, core_size: int) -> Replay:
    """Takes columns `[N, ...]`. A segment's recurrent state is unknown, so it is stored as zeros.

    A log lacks the observation that follows an episode's last step. So unless that step is
    terminated, its own observation serves as the final one, and the step before it is the last.
    """
    count = len(log.first)
    is_final = np.append(log.first[1:], True) & ~log.terminated
    truncated = np.append(is_final[1:], False) & ~np.append(log.first[1:], True)
    columns = log.select(
        "observations", "first", "samples", "rewards", "terminated", "info", "elapsed"
    )
    replay, row_starts = Replay(count, segment_length), np.arange(0, count, _ROW_STEPS)
    for start in range(0, min(count, _ROW_STEPS), segment_length):
        offsets = np.arange(start, min(start + segment_length, _ROW_STEPS))[:, None]
        wanted = row_starts + offsets
        index, following = np.minimum(wanted, count - 1), np.minimum(wanted + 1, count - 1)
        if (playing := (wanted < count) & ~is_final[index]).any():
            steps = columns.map(lambda column, index=index: column[index]).with_columns(  # type: ignore[misc]
                playing=playing,
                truncated=truncated[index] & playing,
                final_observations={name: x[following] for name, x in log.observations.items()},
                stream=row_starts[None],
                initial_state=np.zeros((1, len(row_starts), core_size), np.float32),
            )
            replay.add(steps)
    return replay
