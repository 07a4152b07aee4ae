"""Shows a stored policy at play, in a window or a video file."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from keras_a3c.envs.watching import VIDEO_SUFFIXES, VideoWriter, Window, frame_rate
from keras_a3c.serving.episodes import Outcome, play_episodes
from keras_a3c.serving.loading import StoredPolicy
from keras_a3c.serving.policy import Stepper
from keras_a3c.settings.errors import ConfigError
from keras_a3c.storage.atomic import output_file


class _WindowClosed(Exception):
    pass


def play(
    stored: StoredPolicy, seeds: list[int], video: Path | None, **overrides: Any
) -> Iterator[Outcome]:
    """Yields each episode's outcome, until they are done or the user closes the window."""
    if video is not None and video.suffix.lower() not in VIDEO_SUFFIXES:
        raise ConfigError(
            f"--video={video}: expected a name that ends in {' or '.join(VIDEO_SUFFIXES)}."
        )
    config, source = stored.environment(None, render=True, **overrides)
    with contextlib.ExitStack() as cleanup:
        env = cleanup.enter_context(source.make(config, render=True))
        screen: Window | VideoWriter
        if video is None:
            screen = Window(source.name)
        else:
            screen = VideoWriter(
                cleanup.enter_context(output_file("video", video)), frame_rate(env)
            )
        cleanup.callback(screen.close)
        stepper = Stepper(stored.load_step(), stored.info.spaces)
        shown = time.monotonic()

        def show() -> None:
            nonlocal shown
            screen.add(np.asarray(env.render()))
            if isinstance(screen, Window):
                if screen.closed:
                    raise _WindowClosed
                time.sleep(max(0.0, shown + 1 / frame_rate(env) - time.monotonic()))
                shown = time.monotonic()

        with contextlib.suppress(_WindowClosed):
            yield from play_episodes(stepper, [env], seeds, config, show)
