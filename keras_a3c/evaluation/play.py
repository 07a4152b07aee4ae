"""Shows a stored policy at play, in a window or a video file."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_a3c.envs.batch import Episode
from keras_a3c.envs.video import VIDEO_SUFFIXES, VideoWriter, Window
from keras_a3c.errors import ConfigError
from keras_a3c.evaluation.environment import player_for, settings_for_play
from keras_a3c.evaluation.episodes import play_episodes
from keras_a3c.evaluation.network_policy import network_policy
from keras_a3c.serving.loading import StoredPolicy
from keras_a3c.serving.policy import Stepper
from keras_a3c.storage.atomic import output_file


class _WindowClosed(Exception):
    pass


def play(
    stored: StoredPolicy, seeds: list[int], video: Path | None, **overrides: Any
) -> Iterator[Episode]:
    """Yields each episode as it ends, until they are done or the user closes the window."""
    if video is not None and video.suffix.lower() not in VIDEO_SUFFIXES:
        raise ConfigError(
            f"--video={video}: expected a name that ends in {' or '.join(VIDEO_SUFFIXES)}."
        )
    config = settings_for_play(stored, None, **overrides)
    with contextlib.ExitStack() as cleanup:
        envs = cleanup.enter_context(player_for(stored.info, config, None, seeds, render=True)).envs
        frame_rate = envs.description.frame_rate
        assert frame_rate is not None
        screen: Window | VideoWriter
        if video is None:
            screen = Window(envs.spec.factory.name)
        else:
            screen = VideoWriter(cleanup.enter_context(output_file("video", video)), frame_rate)
        cleanup.callback(screen.close)
        stepper = Stepper(stored.load_step(), stored.info.spaces)
        shown = time.monotonic()

        def show(first: bool) -> None:
            nonlocal shown
            screen.add(envs.render())
            if isinstance(screen, Window):
                if screen.closed:
                    raise _WindowClosed
                time.sleep(max(0.0, shown + 1 / frame_rate - time.monotonic()))
                shown = time.monotonic()

        envs.viewers.append(show)
        with contextlib.suppress(_WindowClosed):
            yield from play_episodes(network_policy(stepper, greedy=config.greedy), envs, seeds)
