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
    """Crops a screen, converts it to grey and resizes it by area, all with matrix products.

    The weights are whole numbers and, for screens of up to 65,000 pixels, every sum stays under
    2**24. Float32 is then exact in any order of summation, so NumPy and TensorFlow agree exactly.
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
        self._row_weights = _area_weights(self._bottom - self._top, size)
        self._column_weights = _area_weights(shape[1], size).T.copy()
        self._size = size
        # This converts several pixels at once, because a product with only three columns is slow.
        identity = np.eye(math.gcd(shape[1], 16), dtype=np.float32)
        self._grey_weights = np.kron(identity, _GREY_WEIGHTS)
        self._total_weight = int(self._row_weights[0].sum() * self._column_weights[:, 0].sum())
        self.space = spaces.Box(0, 255, (size, size, 1), np.uint8)

    def __call__(self, screen: np.ndarray) -> np.ndarray:
        """Reduces one screen, `[H, W]` or `[H, W, 3]`, to `[size, size, 1]`."""
        cropped = screen[self._top : self._bottom].astype(np.float32)
        if screen.ndim == 3:
            return np.asarray(self.reduce(cropped[None], np)[0], np.uint8)
        # This repeats `reduce` in fewer NumPy calls, because Atari takes this path at every step.
        rows, columns = self._row_weights, self._column_weights
        shortened = rows @ cropped.reshape(-1, rows.shape[1], screen.shape[1])
        sums = shortened.reshape(-1, len(columns)) @ columns
        sums += self._total_weight // 2 + 0.5
        sums *= 1 / self._total_weight
        frame: np.ndarray = sums.astype(np.uint8).reshape(self._size, self._size, 1)
        return frame

    def crop(self, screens: Any) -> Any:
        return screens[:, self._top : self._bottom]

    def reduce(self, screens: Any, ops: Any) -> Any:
        """Reduces a batch of cropped float32 screens. `ops` is `numpy` or `tensorflow`."""
        grey, rows, columns = self._grey_weights, self._row_weights, self._column_weights
        if len(screens.shape) == 4:
            weighted = ops.matmul(ops.reshape(screens, (-1, len(grey))), grey)
            screens = ops.reshape(_divide(weighted, _GREY_TOTAL, ops), (-1, *screens.shape[1:3]))
        narrowed = ops.matmul(ops.reshape(screens, (-1, len(columns))), columns)
        bands = ops.reshape(narrowed, (-1, rows.shape[1], self._size))
        sums = ops.reshape(ops.matmul(rows, bands), (-1, self._size, self._size))
        return _divide(sums, self._total_weight, ops)[..., None]


def _divide(sums: Any, total: int, ops: Any) -> Any:
    """Rounds `sums / total` half up. The extra 0.5 absorbs the rounding error of `1 / total`."""
    return ops.floor((sums + np.float32(total // 2 + 0.5)) * np.float32(1 / total))


def _area_weights(source: int, target: int) -> np.ndarray:
    """Returns how much of each source pixel lies in each target pixel, as whole numbers.

    The pattern repeats `gcd(source, target)` times along the axis, and this is one period of it.
    """
    repeats = math.gcd(source, target)
    source, target = source // repeats, target // repeats
    target_edges = np.arange(target + 1)[:, None] * source
    source_edges = np.arange(source + 1) * target
    overlap = np.minimum(target_edges[1:], source_edges[1:]) - np.maximum(
        target_edges[:-1], source_edges[:-1]
    )
    weights: np.ndarray = np.maximum(overlap, 0)
    return weights.astype(np.float32)
