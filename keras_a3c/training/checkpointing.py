"""Saves a run's checkpoints, its replay memory and its best policy."""

import contextlib
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from keras_a3c.algorithms.learner import Learner
from keras_a3c.console import warn
from keras_a3c.model.weights import arrays_to_vector, vector_to_arrays
from keras_a3c.runtime.interface import Weights
from keras_a3c.storage.checkpoint import Checkpoint
from keras_a3c.storage.replay_files import drop_replay, read_replay, write_replay
from keras_a3c.training.planning.plan import Plan
from keras_a3c.training.planning.set_capacity import repadded
from keras_a3c.training.selection.schedule import crossed
from keras_a3c.training.selection.selector import Candidate
from keras_a3c.training.status import RunStatus

_MAX_SECONDS_BETWEEN_CHECKPOINTS = 300.0


class _SavedReplay(NamedTuple):
    """The state of the replay memory when it was last written to disk."""

    step: int  # the run's step, which names the file
    end: int  # `Replay.end`, where the next file begins
    length: int  # how many steps the memory held


class Checkpointer:
    """Decides when a checkpoint is due, and writes it in an order that survives a kill."""

    def __init__(self, plan: Plan, learner: Learner, status: RunStatus) -> None:
        self._plan, self._learner, self._status = plan, learner, status
        self._saved_step, self._saved_at = status.step, time.monotonic()
        self._saved_replay = _SavedReplay(step=-1, end=0, length=0)

    @contextlib.contextmanager
    def saving_at_start_and_end(self) -> Iterator[None]:
        """Saves a checkpoint before and after the block, also if the block raises.

        A resumed run already has the first checkpoint, and restores its replay memory instead.
        Nothing is saved after an `OSError`, or if the weights are no longer finite.
        """
        if self._plan.resumed is None:
            self.save()
        else:
            self._restore_replay(self._plan.resumed.replay_steps)
        try:
            yield
        except BaseException as error:
            if not isinstance(error, OSError) and np.isfinite(self._learner.weights).all():
                self.save()
            raise
        self.save()

    def save_if_due(self) -> None:
        interval = self._plan.config.checkpoint_interval
        overdue = time.monotonic() - self._saved_at >= _MAX_SECONDS_BETWEEN_CHECKPOINTS
        if overdue or crossed(interval, self._saved_step, self._status.step):
            self.save()

    def stored_best(self) -> Candidate | None:
        """Returns the best policy from before a resume, which later policies have to beat."""
        if (best := self._status.best.policy) is None:
            return None
        vector = arrays_to_vector(self._learner.network, best.weights)
        weights = Weights(best.updates, best.info.step, vector)
        samples = self._plan.config.greedy is None and not best.info.greedy
        stored = Candidate(weights, best.seconds, confirmed=best.confirmed, samples=samples)
        stored.has_improved = self._status.stopping.improved_at is not None
        stored.episodes_used = best.episodes_used
        return stored

    def save_as_best(self, candidate: Candidate) -> None:
        # Resuming discards the history after the last checkpoint. Saving a checkpoint first keeps
        # the best policy's evaluation in the history.
        self.save()
        weights = candidate.weights
        self._status.best.replace(
            Checkpoint(
                self._plan.policy_info(weights.step, samples=candidate.samples),
                vector_to_arrays(self._learner.network, weights.vector),
                seconds=candidate.seconds,
                updates=weights.version,
                confirmed=candidate.confirmed,
                episodes_used=len(candidate.episodes) + len(candidate.confirmation),
            )
        )
        self._status.write()

    def save(self) -> None:
        status, learner = self._status, self._learner
        folder, replay = status.folder, learner.algorithm.replay
        saved = self._saved_replay
        # A failed update adds to the replay memory without advancing the step. Writing then would
        # overwrite the replay file that already has this step's name.
        if replay is not None and replay.end > saved.end and status.step > saved.step:
            # The replay file is written first, so that no checkpoint lacks its file. Resuming
            # deletes a replay file that is newer than the last checkpoint.
            pieces = replay.pieces_since(saved.end)
            write_replay(folder.pinned(folder.checkpoints), status.step, pieces)
            self._saved_replay = _SavedReplay(status.step, replay.end, len(replay))
        states, arrays = self._plan.extensions.stored()
        folder.save_checkpoint(
            Checkpoint(
                self._plan.policy_info(status.step, samples=not status.best.config.greedy),
                *learner.arrays(),
                status.seconds(),
                learner.updates,
                replay_steps=self._saved_replay.length,
                stopping=status.stopping.to_json(),
                fingerprints=self._plan.fingerprints,
                extensions=states,
                extension_arrays=arrays,
            )
        )
        if replay is not None:
            self._drop_unneeded_replay(replay.capacity)
        self._saved_step, self._saved_at = status.step, time.monotonic()

    def _drop_unneeded_replay(self, capacity: int) -> None:
        """Deletes the replay files whose steps have all left the memory.

        Files that only the older checkpoints need are kept too, unless they would add more than
        half of `capacity`.
        """
        folder, newest = self._status.folder, self._status.step
        oldest = folder.oldest_checkpoint_step()
        needed_from = (oldest if newest - oldest <= capacity / 2 else newest) - capacity
        drop_replay(folder.checkpoints, lambda written_at: written_at <= needed_from)

    def _restore_replay(self, saved_length: int) -> None:
        if (replay := self._learner.algorithm.replay) is None:
            return
        for arrays in read_replay(self._status.folder.checkpoints, warn):
            replay.restore(arrays | repadded(arrays, self._plan.preprocessor.spaces.sequences))
        self._saved_replay = _SavedReplay(self._status.step, replay.end, len(replay))
        expected = min(saved_length, replay.capacity)
        if len(replay) < expected:
            warn(
                f"A file of the replay memory is lost, so the run goes on with {len(replay):,} of "
                f"its {expected:,} steps."
            )
