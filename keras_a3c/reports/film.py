"""A short film of an episode, small enough to be part of a page."""

import base64
import contextlib
import io
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from keras_a3c.console import warn
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.video import VideoWriter
from keras_a3c.evaluation.environment import Match, opened
from keras_a3c.evaluation.episodes import play_episodes
from keras_a3c.progress_line import reminding
from keras_a3c.training.planning.probe import rendering_warnings
from keras_a3c.user_code import one_line

_MOST_FRAMES, _SIDE, _TIMEOUT = 200, 400, 120.0


class Film(NamedTuple):
    """`video` and `poster` are data URLs. The poster is the last frame, which paper shows."""

    video: str
    poster: str
    steps: int


def film_of(match: Match, episode: Episode) -> Film | None:
    """Plays the start of an episode again. Returns None if the environment does not render."""
    if not match.factory.takes_render_mode:
        return None
    try:
        for fault in rendering_warnings(match.factory, _TIMEOUT):  # it may crash its process
            raise RuntimeError(fault)
        with reminding("filming an episode"):
            return _encoded(*_frames(match._replace(most_steps=None), episode))
    except Exception as error:
        if "does not render" not in str(error):
            warn(f"The report has no film: {one_line(error)}")
        return None


def _frames(match: Match, episode: Episode) -> tuple[list[Image.Image], float]:
    frames: list[Image.Image] = []
    with opened(match, render=True) as player, contextlib.suppress(_Enough):
        envs = player.envs

        def add(first: bool) -> None:
            frames.append(Image.fromarray(envs.render().astype(np.uint8)))
            frames[-1].thumbnail((_SIDE, _SIDE), Image.Resampling.BILINEAR)
            if len(frames) > _MOST_FRAMES:
                raise _Enough

        envs.viewers.append(add)
        opposition = match.opposition(envs.description)
        opposition = opposition and opposition._replace(turns=[episode.number])
        policy = match.source.load(envs.description.spaces)
        list(play_episodes(policy, envs, [episode.seed or 0], opposition=opposition))
    return frames, envs.description.frame_rate or 1.0


class _Enough(Exception):
    """Ends the play from inside a step."""


def _encoded(frames: list[Image.Image], frame_rate: float) -> Film:
    with tempfile.TemporaryDirectory(prefix="keras-a3c-") as folder:
        with contextlib.closing(
            VideoWriter(file := Path(folder, "film.mp4"), frame_rate)
        ) as writer:
            for frame in frames:
                writer.add(np.asarray(frame))
        video = base64.b64encode(file.read_bytes()).decode()
    frames[-1].save(picture := io.BytesIO(), "JPEG", quality=85)
    poster = base64.b64encode(picture.getvalue()).decode()
    return Film(
        f"data:video/mp4;base64,{video}", f"data:image/jpeg;base64,{poster}", len(frames) - 1
    )
