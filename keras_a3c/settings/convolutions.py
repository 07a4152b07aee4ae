"""The built-in torsos' convolutions, as numbers that can be checked without TensorFlow."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from keras_a3c.settings.errors import ConfigError


class Design(NamedTuple):
    filters: tuple[int, ...]  # the default of `conv_filters`
    windows: tuple[tuple[int, int], ...]  # (kernel, stride) by layer; the last repeats
    padding: str
    activation: str
    layer_norm: bool

    def window(self, layer: int) -> tuple[int, int]:
        return self.windows[min(layer, len(self.windows) - 1)]


BUILT_IN_TORSOS = {
    "default": Design((16, 16, 32, 32), ((3, 2),), "same", "relu", layer_norm=True),
    "compact": Design((16, 32, 32), ((6, 3), (3, 2), (3, 1)), "valid", "relu", layer_norm=True),
    "original": Design((32, 32, 32, 64), ((3, 2),), "same", "elu", layer_norm=False),
    "nature": Design((32, 64, 64), ((8, 4), (4, 2), (3, 1)), "valid", "relu", layer_norm=False),
}


def feature_maps(
    torso: str, filters: Sequence[int], image: Sequence[int]
) -> list[tuple[int, int, int]]:
    """Returns each convolution's output shape, or raises `ConfigError` if the image runs out."""
    design, (height, width), maps = BUILT_IN_TORSOS[torso], image[:2], []
    for layer, channels in enumerate(filters):
        kernel, stride = design.window(layer)
        lost = kernel - 1 if design.padding == "valid" else 0
        height, width = math.ceil((height - lost) / stride), math.ceil((width - lost) / stride)
        if min(height, width) < 1:
            raise ConfigError(
                f"{image[0]}x{image[1]} images are too small for --torso={torso} with "
                f"{len(filters)} "
                "convolutions. Use --torso=default or a larger --frame_size."
            )
        maps.append((height, width, channels))
    return maps
