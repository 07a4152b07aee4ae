"""Shows an environment's frames in a window, or writes them to a video."""

import contextlib
import ctypes.util
import io
import math
import os
import re
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import imageio_ffmpeg
import numpy as np
from PIL import Image

from keras_a3c.console import warn
from keras_a3c.errors import ConfigError

_ENCODERS: dict[str, dict[str, Any]] = {
    ".mp4": {"macro_block_size": 2},
    # Each frame gets its own palette, because a shared one would need every frame in memory.
    ".gif": {
        "codec": "gif",
        "pix_fmt_out": "pal8",
        "quality": None,
        "macro_block_size": 1,
        "output_params": [
            "-vf",
            "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1",
        ],
    },
}
VIDEO_SUFFIXES = tuple(_ENCODERS)
_PREVIEW_FRAMES = 300
_PREVIEW_SIDE = 240


def prepare_to_render() -> None:
    """Keeps pygame from printing a greeting, opening a sound card or taking over Ctrl-C.

    If there is no display, it also tells pygame and MuJoCo to draw off screen.
    """
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        # SDL's own search would print errors, and under "dummy" highway-env draws nothing.
        os.environ.setdefault("SDL_VIDEODRIVER", "offscreen")
        if "MUJOCO_GL" not in os.environ:
            os.environ["MUJOCO_GL"] = "osmesa" if ctypes.util.find_library("OSMesa") else "egl"


def opengl_advice(error: BaseException) -> str:
    """Returns a sentence to append to the error if MuJoCo lacks OpenGL, and otherwise ""."""
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    if any(re.search(r"/(OpenGL|mujoco/(egl|osmesa))/|mujoco_rendering", file) for file in files):
        return ". With no display, MuJoCo needs OSMesa: apt-get install libosmesa6"
    return ""


class VideoWriter:
    """Streams frames to an mp4 or gif, so that memory use does not grow with the video."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._fps = path, fps
        self._encoder: Any = None
        self._is_blank = True  # whether each frame so far has only one colour

    def add(self, frame: np.ndarray) -> None:
        if self._encoder is None:
            self._encoder = imageio_ffmpeg.write_frames(
                str(self._path.absolute()),
                frame.shape[1::-1],
                fps=self._fps,
                ffmpeg_log_level="error",
                **_ENCODERS[self._path.suffix.lower()],
            )
            self._encoder.send(None)
        self._encoder.send(np.ascontiguousarray(frame, np.uint8))
        self._is_blank = self._is_blank and bool(np.all(frame == frame[0, 0]))

    def close(self) -> None:
        if self._encoder is not None:
            self._encoder.close()
            if self._is_blank:
                warn("Every frame of the video is all one colour, so render() drew nothing.")


class Window:
    """A window that shows frames until the user closes it.

    Raises:
        ConfigError: if there is no display.
    """

    def __init__(self, title: str) -> None:
        prepare_to_render()
        import pygame

        self._pygame = pygame
        self._title = title
        self._screen: Any = None
        self.closed = False
        with contextlib.suppress(pygame.error):
            pygame.display.init()
        # With no display SDL picks a driver that draws nowhere, and reports no error.
        if not pygame.display.get_init() or pygame.display.get_driver() in ("offscreen", "dummy"):
            self.close()
            raise ConfigError(
                "There is no display to open a window on. Record instead: `play --video=FILE.mp4`, "
                "or `train --monitor`."
            )

    def add(self, frame: np.ndarray) -> None:
        pygame = self._pygame
        if self.closed:
            return
        if self._screen is None:
            zoom = max(1, 640 // max(frame.shape))
            self._screen = pygame.display.set_mode((frame.shape[1] * zoom, frame.shape[0] * zoom))
            pygame.display.set_caption(self._title)
        image = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        self._screen.blit(pygame.transform.scale(image, self._screen.get_size()), (0, 0))
        pygame.display.flip()
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            self.close()

    def close(self) -> None:
        self.closed = True
        self._pygame.display.quit()


class LiveView:
    """Shows a batch in a window, at no more than 30 frames a second so as not to slow training."""

    def __init__(self, render: Callable[[], np.ndarray], title: str) -> None:
        self._render, self._window = render, Window(title)
        self._next_frame = 0.0

    def __call__(self, first: bool) -> None:
        if not self._window.closed and time.monotonic() >= self._next_frame:
            self._window.add(self._render())
            self._next_frame = time.monotonic() + 1 / 30

    def close(self) -> None:
        self._window.close()


class Recording(NamedTuple):
    """An episode's video, as bytes because the runner that played it may be on another machine."""

    mp4: bytes
    gif: bytes  # a small preview of its start, for TensorBoard


class Recorder:
    """Records the episodes of a batch's first copy whose numbers are cubes: 0, 1, 8, 27, ..."""

    def __init__(self, render: Callable[[], np.ndarray], frame_rate: float) -> None:
        self._render, self._frame_rate = render, frame_rate
        self._recordings: list[Recording] = []
        self._episodes = 0
        self._folder = tempfile.TemporaryDirectory(prefix="keras-a3c-")
        self._file = Path(self._folder.name, "episode.mp4")
        self._writer: VideoWriter | None = None
        self._preview: list[np.ndarray] = []

    def __call__(self, first: bool) -> None:
        if first:
            self._finish()
            if round(self._episodes ** (1 / 3)) ** 3 == self._episodes:
                self._writer = VideoWriter(self._file, self._frame_rate)
            self._episodes += 1
        self._capture()

    def take(self) -> list[Recording]:
        """Returns the recordings that have ended since the last call."""
        recordings, self._recordings = self._recordings, []
        return recordings

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self._folder.cleanup()

    def _capture(self) -> None:
        if self._writer is not None:
            frame = np.asarray(self._render(), np.uint8)
            self._writer.add(frame)
            if len(self._preview) < _PREVIEW_FRAMES:
                stride = math.ceil(max(frame.shape) / _PREVIEW_SIDE)
                self._preview.append(frame[::stride, ::stride].copy())

    def _finish(self) -> None:
        if self._writer is not None:
            self._writer.close()
            duration = 1000 / self._frame_rate
            gif = io.BytesIO()
            first, *rest = map(Image.fromarray, self._preview)
            first.save(gif, "GIF", save_all=True, append_images=rest, duration=duration, loop=0)
            self._recordings.append(Recording(self._file.read_bytes(), gif.getvalue()))
            self._writer, self._preview = None, []
