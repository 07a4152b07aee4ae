"""Turns a screen into a small grey frame, with arithmetic that the export repeats exactly."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from keras_a3c.errors import ConfigError

# ALE's grey is round(.2989 R + .587 G + .114 B).
_GREY_WEIGHTS = np.array([[2989], [5870], [1140]], np.float32)
_GREY_TOTAL = 10_000


class FrameReducer:
    """Grey, crop and area resize, as matrix products.

    The weights are whole numbers and, for screens of up to 65,000 pixels, every sum stays
    under 2**24. So float32 is exact in any order, and NumPy and TensorFlow agree to the bit.
    """

    def __init__(self, screen: spaces.Space, size: int, crop: tuple[int, ...] = ()) -> None:
        shape = screen.shape or ()
        is_screen = isinstance(screen, spaces.Box) and len(shape) >= 2 and shape[2:] in ((), (3,))
        if not is_screen or screen.dtype != np.uint8:
            raise ConfigError(
                f"--frame_size needs one grey or RGB uint8 image to observe, not {screen}. "
                "Pass --frame_size=none."
            )
        self._top, self._bottom = crop or (0, shape[0])
        if self._bottom > shape[0]:
            raise ConfigError(
                f"--frame_crop ends at row {self._bottom}, but the image has {shape[0]}."
            )
        self._rows = _area_weights(self._bottom - self._top, size)
        self._columns = _area_weights(shape[1], size).T.copy()
        self._size = size
        # Several pixels to a row, because a product with only three columns is slow.
        self._grey = np.kron(np.eye(math.gcd(shape[1], 16), dtype=np.float32), _GREY_WEIGHTS)
        self._total = int(self._rows[0].sum() * self._columns[:, 0].sum())
        self.space = spaces.Box(0, 255, (size, size, 1), np.uint8)

    def __call__(self, screen: np.ndarray) -> np.ndarray:
        """Reduces one screen, `[H, W]` or `[H, W, 3]`, to `[size, size, 1]`."""
        cropped = screen[self._top : self._bottom].astype(np.float32)
        if screen.ndim == 3:
            return np.asarray(self.reduce(cropped[None], np)[0], np.uint8)
        # `reduce` in as few calls as will do, because Atari takes this path at every step.
        low = self._rows @ cropped.reshape(-1, self._rows.shape[1], screen.shape[1])
        sums = low.reshape(-1, len(self._columns)) @ self._columns
        sums += self._total // 2 + 0.5
        sums *= 1 / self._total
        frame: np.ndarray = sums.astype(np.uint8).reshape(self._size, self._size, 1)
        return frame

    def crop(self, screens: Any) -> Any:
        return screens[:, self._top : self._bottom]

    def reduce(self, screens: Any, ops: Any) -> Any:
        """Reduces a batch of cropped float32 screens. `ops` is `numpy` or `tensorflow`."""
        if len(screens.shape) == 4:
            weighted = ops.matmul(ops.reshape(screens, (-1, len(self._grey))), self._grey)
            screens = ops.reshape(_divide(weighted, _GREY_TOTAL, ops), (-1, *screens.shape[1:3]))
        narrow = ops.matmul(ops.reshape(screens, (-1, len(self._columns))), self._columns)
        bands = ops.reshape(narrow, (-1, self._rows.shape[1], self._size))
        sums = ops.reshape(ops.matmul(self._rows, bands), (-1, self._size, self._size))
        return _divide(sums, self._total, ops)[..., None]


def _divide(sums: Any, total: int, ops: Any) -> Any:
    """Rounds `sums / total` half up. The added 0.5 keeps exact multiples off the edge."""
    return ops.floor((sums + np.float32(total // 2 + 0.5)) * np.float32(1 / total))


def _area_weights(source: int, target: int) -> np.ndarray:
    """How much of each source pixel lies in each target pixel, until the pattern repeats."""
    repeats = math.gcd(source, target)
    source, target = source // repeats, target // repeats
    target_edges = np.arange(target + 1)[:, None] * source
    source_edges = np.arange(source + 1) * target
    overlap = np.minimum(target_edges[1:], source_edges[1:]) - np.maximum(
        target_edges[:-1], source_edges[:-1]
    )
    weights: np.ndarray = np.maximum(overlap, 0)
    return weights.astype(np.float32)
