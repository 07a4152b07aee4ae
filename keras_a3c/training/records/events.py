"""Writes TensorBoard's event files."""

import dataclasses
import os
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import DATA_CLASS_SCALAR, Summary
from tensorboard.plugins.custom_scalar import layout_pb2 as layout
from tensorboard.plugins.custom_scalar.metadata import CONFIG_SUMMARY_TAG, PLUGIN_NAME
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.scalar.metadata import create_summary_metadata
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from keras_a3c.redaction import PLACEHOLDER
from keras_a3c.settings import parsers
from keras_a3c.settings.algorithm_settings import setting_values
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.storage import atomic
from keras_a3c.training.records.tags import description_of


class EventLog:
    """Writes the event file of one call of `train`.

    Nothing is buffered, so a full disk raises `OSError` in the call that writes.
    """

    def __init__(self, folder: Callable[[], Path], config: ResolvedConfig, first_step: int) -> None:
        """Starts a new file, and removes from earlier files what this run will write again.

        Args:
            folder: returns TensorBoard's folder. It is called before each write, because the run
                folder may be moved during training.
        """
        self._folder = folder
        for file in folder().glob("events.out.tfevents.*"):
            if re.fullmatch(r"events\.out\.tfevents\.\d+\.\d{6}", file.name):  # as named below
                _remove_outdated_events(file, first_step)
        # TensorBoard reads files in the order of their names.
        self._name = f"events.out.tfevents.{time.time():.6f}"
        self._write(Event(file_version="brain.Event:2"))
        # A TensorBoard that is already running has read the events that were just removed. With
        # --load_fast=false, a START event makes it discard them. It ignores the first START that it
        # sees, so a new run writes one too.
        self._write(Event(step=first_step + 1, session_log=SessionLog(status=SessionLog.START)))
        shared = config.shareable()
        settings = setting_values(
            dataclasses.replace(shared, algorithm_settings=config.algorithm_settings)
        )
        settings |= {
            k: text for k, text in shared.algorithm_settings.items() if text == PLACEHOLDER
        }
        hparams = {
            name: value if isinstance(value, int | float) else parsers.to_text(value)[:1000]
            for name, value in settings.items()
        }
        name = _valid_tag(folder().resolve().parent.name)
        for summary in (hparams_pb(hparams, trial_id=name), _scores_beside_baselines()):
            self._write(Event(summary=Summary.FromString(summary.SerializeToString())))
        self._described: set[str] = set()

    def scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        entries = [Summary.Value(tag=_valid_tag(k), simple_value=v) for k, v in scalars.items()]
        for entry in (entry for entry in entries if entry.tag not in self._described):
            self._described.add(entry.tag)
            entry.metadata.CopyFrom(create_summary_metadata(None, description_of(entry.tag)))
            entry.metadata.data_class = DATA_CLASS_SCALAR  # or the fast loader drops the rest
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


def _scores_beside_baselines() -> Summary:
    """Returns the layout of a chart with several tags, for the tab Custom Scalars."""
    tags = ["episode/score$", "evaluation/(score|baseline|random_play)$"]
    chart = layout.Chart(title="Scores", multiline=layout.MultilineChartContent(tag=tags))
    category = layout.Category(title="The policy and its baselines", chart=[chart])
    content = layout.Layout(category=[category]).SerializeToString()
    value = Summary.Value(tag=CONFIG_SUMMARY_TAG, tensor=make_tensor_proto(content))
    value.metadata.plugin_data.plugin_name = PLUGIN_NAME
    return Summary(value=[value])


def _remove_outdated_events(file: Path, resumed_step: int) -> None:
    """Removes a file's settings, and its points from after the checkpoint that resumes.

    TensorBoard would otherwise show the old settings forever, and each outdated point until its
    tag is written again.
    """
    # The loader stops at a record that a kill or a power cut has damaged, as TensorBoard does.
    events = [Event.FromString(record) for record in RawEventFileLoader(os.fsencode(file)).Load()]
    kept = [event for event in events if event.step <= resumed_step and not _has_settings(event)]
    if len(kept) < len(events):
        with atomic.replacing(file) as replacement:
            for event in kept:
                RecordWriter(replacement).write(event.SerializeToString())


def _has_settings(event: Event) -> bool:
    return any(
        value.tag.startswith(("_hparams_", CONFIG_SUMMARY_TAG)) for value in event.summary.value
    )


def _valid_tag(name: str) -> str:
    """Cleans a name, which may be a key of the environment's `info` and hold any character."""
    return re.sub(r"[^\w/.-]", "_", name)[:200]


def read_scalars(folder: Path, tag: str) -> list[tuple[int, float]]:
    """Returns the steps and the values that were written under a tag."""
    files = sorted(folder.glob("events.out.tfevents.*"))
    records = (record for file in files for record in RawEventFileLoader(os.fsencode(file)).Load())
    return [
        (event.step, value.simple_value)
        for event in map(Event.FromString, records)
        for value in event.summary.value
        if value.tag == _valid_tag(tag)
    ]
