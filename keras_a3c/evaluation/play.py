"""Shows a policy playing, in a window or a video file."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.video import VIDEO_SUFFIXES, VideoWriter, Window
from keras_a3c.errors import ConfigError
from keras_a3c.evaluation.environment import find_match, opened
from keras_a3c.evaluation.episodes import play_episodes
from keras_a3c.storage.atomic import output_file


class _WindowClosed(Exception):
    """Ends the play from inside a step, when the user has closed the window."""


def play(name: str, video: Path | None, **options: Any) -> Iterator[Episode]:
    """Yields each episode as it ends, until all have ended or the user closes the window.

    Args:
        video: the file to write. With None, a window shows the frames.
        options: the arguments of `evaluate`.
    """
    if video is not None and video.suffix.lower() not in VIDEO_SUFFIXES:
        raise ConfigError(
            f"--video={video}: expected a name that ends in {' or '.join(VIDEO_SUFFIXES)}."
        )
    with contextlib.ExitStack() as cleanup:
        match = find_match(name, **options)
        player = cleanup.enter_context(opened(match, render=True))
        envs, frame_rate = player.envs, player.envs.description.frame_rate
        assert frame_rate is not None
        screen: Window | VideoWriter
        if video is None:
            screen = Window(envs.spec.factory.name)
        else:
            screen = VideoWriter(cleanup.enter_context(output_file("video", video)), frame_rate)
        cleanup.callback(screen.close)
        policy, last_frame_time = match.source.load(envs.description.spaces), time.monotonic()
        opposition = match.opposition(envs.description)

        def show(first: bool) -> None:
            nonlocal last_frame_time
            screen.add(envs.render())
            if isinstance(screen, Window):
                if screen.closed:
                    raise _WindowClosed
                time.sleep(max(0.0, last_frame_time + 1 / frame_rate - time.monotonic()))
                last_frame_time = time.monotonic()

        envs.viewers.append(show)
        with contextlib.suppress(_WindowClosed):
            yield from play_episodes(policy, envs, match.seeds, opposition=opposition)
