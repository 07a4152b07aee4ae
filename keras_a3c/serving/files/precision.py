"""Decides whether a file needs float64 inputs, as it does for an observation like a timestamp."""

import numpy as np

from keras_a3c.console import warn
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.errors import ConfigError
from keras_a3c.serving.files.agreement import ObservationStats
from keras_a3c.serving.files.formats import FileFormat

# These are thresholds on the loss of precision: the spacing of float32 numbers near an observed
# value, divided by how much that value varies.
_NOTICEABLE, _HARMFUL = 0.002, 0.1


def needs_float64(env_spaces: EnvSpaces, stats: ObservationStats, file_format: FileFormat) -> bool:
    """Returns whether the file should take float64, because float32 would round an observation.

    If the format has no float64, a noticeable loss of precision gives a warning, and a harmful one
    raises `ConfigError`.
    """
    worst = (0.0, "")
    for leaf in env_spaces.read_leaves:
        if not (leaf.exceeds_float32 and leaf.name in stats):
            continue
        centres, scales = (np.ravel(each) for each in stats[leaf.name])
        spacings = np.spacing(np.abs(centres).astype(np.float32))
        is_rounded = (scales > 0) & (spacings > (0 if leaf.dtype.kind == "f" else 1))
        for index in np.flatnonzero(is_rounded):
            explanation = (
                f"{leaf.name} has a number near {centres[index]:.4g} that varies by about "
                f"{scales[index]:.3g}, and float32 rounds it to steps of {spacings[index]:.3g}"
            )
            worst = max(worst, (spacings[index] / scales[index], explanation))
    precision_loss, explanation = worst
    if precision_loss <= _NOTICEABLE or file_format.has_float64:
        return bool(precision_loss > _NOTICEABLE)
    message = f"{file_format.name} has no float64, so precision would be lost: {explanation}."
    if precision_loss > _HARMFUL:
        raise ConfigError(
            f"{message} Export to ONNX or a SavedModel, or subtract an offset in the environment."
        )
    warn(message)
    return False
