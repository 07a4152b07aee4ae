"""Whether a file needs float64, as it does for a reading such as a timestamp."""

import numpy as np

from keras_a3c.console import warn
from keras_a3c.envs.spaces import EnvSpaces
from keras_a3c.errors import ConfigError
from keras_a3c.serving.files.agreement import Typical
from keras_a3c.serving.files.formats import Entry

# The step between two float32 numbers near a reading, as a share of how much the reading varies.
_NOTICEABLE, _HARMFUL = 0.002, 0.1


def needs_float64(env_spaces: EnvSpaces, typical: Typical, entry: Entry) -> bool:
    """Where the format has no float64, it warns of a small loss, and refuses a large one."""
    worst = (0.0, "")
    for leaf in env_spaces.inputs:
        if not (leaf.exceeds_float32 and leaf.name in typical):
            continue
        centres, scales = (np.ravel(each) for each in typical[leaf.name])
        steps = np.spacing(np.abs(centres).astype(np.float32))
        is_rounded = (scales > 0) & (steps > (0 if leaf.dtype.kind == "f" else 1))
        for index in np.flatnonzero(is_rounded):
            facts = (
                f"{leaf.name} has a number near {centres[index]:.4g} that varies by about "
                f"{scales[index]:.3g}, and float32 rounds it to steps of {steps[index]:.3g}"
            )
            worst = max(worst, (steps[index] / scales[index], facts))
    loss, facts = worst
    if loss <= _NOTICEABLE or entry.has_float64:
        return bool(loss > _NOTICEABLE)
    sentence = f"{entry.name} has no float64, so it cannot hold this policy's precision: {facts}."
    if loss > _HARMFUL:
        raise ConfigError(
            f"{sentence} Export to ONNX or a SavedModel, or subtract an offset in the environment."
        )
    warn(sentence)
    return False
