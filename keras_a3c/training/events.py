"""Writes TensorBoard's event files."""

import os
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from keras_a3c.redaction import without_secrets
from keras_a3c.settings import parsers
from keras_a3c.settings.algorithm_settings import setting_values
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.storage import atomic


class EventLog:
    """One file for each call of `train`. It buffers nothing, so a full disk is an error here."""

    def __init__(self, folder: Callable[[], Path], config: ResolvedConfig, first_step: int) -> None:
        """`folder` is asked before each write, because a run's folder may be moved."""
        self._folder = folder
        for file in folder().glob("events.out.tfevents.*"):
            if re.fullmatch(r"events\.out\.tfevents\.\d+\.\d{6}", file.name):  # one of ours
                _drop_outdated(file, first_step)
        # TensorBoard reads files in the order of their names.
        self._name = f"events.out.tfevents.{time.time():.6f}"
        self._write(Event(file_version="brain.Event:2"))
        # A TensorBoard that is already running has read the events that were just dropped. With
        # --load_fast=false this makes it forget them, provided that the first start wrote one too.
        self._write(Event(step=first_step + 1, session_log=SessionLog(status=SessionLog.START)))
        settings = without_secrets(setting_values(config))
        plain = {
            k: v if isinstance(v, int | float) else parsers.to_text(v)[:1000]
            for k, v in settings.items()
        }
        self._write(Event(summary=Summary.FromString(hparams_pb(plain).SerializeToString())))

    def scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        entries = [
            Summary.Value(tag=_tag(name), simple_value=value) for name, value in scalars.items()
        ]
        self._write(Event(step=step, summary=Summary(value=entries)))

    def animation(self, step: int, name: str, gif: bytes) -> None:
        image = Summary.Image(encoded_image_string=gif)
        self._write(Event(step=step, summary=Summary(value=[Summary.Value(tag=name, image=image)])))

    def _write(self, event: Event) -> None:
        event.wall_time = time.time()
        folder = self._folder()
        folder.mkdir(exist_ok=True)
        with (folder / self._name).open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())


def _drop_outdated(file: Path, resumed_step: int) -> None:
    """Removes the settings, and the points past the checkpoint, which are about to be written anew.

    TensorBoard would keep the first settings for good, and a lost point until its tag came again.
    """
    # The loader stops at a record that a kill or a power cut has damaged, as TensorBoard does.
    events = [Event.FromString(record) for record in RawEventFileLoader(os.fsencode(file)).Load()]
    kept = [event for event in events if event.step <= resumed_step and not _has_settings(event)]
    if len(kept) < len(events):
        with atomic.replacing(file) as replacement:
            for event in kept:
                RecordWriter(replacement).write(event.SerializeToString())


def _has_settings(event: Event) -> bool:
    return any(value.tag.startswith("_hparams_") for value in event.summary.value)


def _tag(name: str) -> str:
    """Keys of an environment's `info` may hold anything."""
    return re.sub(r"[^\w/.-]", "_", name)[:200]
