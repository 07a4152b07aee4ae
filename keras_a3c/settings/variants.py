"""The names that `--algorithm`, `--core` and `--torso` take. A new variant is a line here.

Classes are given by name, because they live in packages above this one.
"""

from typing import NamedTuple

ALGORITHMS = {
    "ppo": "keras_a3c.algorithms.on_policy.ppo:PPO",
    "a2c": "keras_a3c.algorithms.on_policy.a2c:A2C",
    "a3c": "keras_a3c.algorithms.on_policy.a3c:A3C",
    "impala": "keras_a3c.algorithms.on_policy.impala:IMPALA",
    "sac": "keras_a3c.algorithms.sac.algorithm:SAC",
    "brac": "keras_a3c.extensions.offline.algorithm:BRAC",
}
FROM_A_LOG = "brac"  # the algorithm of a run with no environment
ONLINE_ALGORITHMS = [name for name in ALGORITHMS if name != FROM_A_LOG]

# A run asks each of these whether it applies, and calls those that do in this order.
EXTENSIONS = (
    "keras_a3c.extensions.constraints.extension:Constraints",
    "keras_a3c.extensions.exploration.extension:Exploration",
    "keras_a3c.extensions.imitation.extension:Imitation",
    "keras_a3c.extensions.offline.extension:Offline",
    "keras_a3c.extensions.roles.extension:TeamRoles",
    "keras_a3c.extensions.self_play.extension:SelfPlay",
    "keras_a3c.extensions.self_play.seat_watch:SeatWatch",
)

CORES = {
    "lstm": "keras_a3c.model.cores.lstm:LSTM",
    "gru": "keras_a3c.model.cores.gru:GRU",
    "linear": "keras_a3c.model.cores.linear:LinearRecurrence",
}


class TorsoDesign(NamedTuple):
    """The layers of a built-in torso."""

    filters: tuple[int, ...]  # the default of `conv_filters`
    windows: tuple[tuple[int, int], ...]  # (kernel, stride) by layer; the last repeats
    padding: str
    activation: str
    layer_norm: bool
    # An observation of vectors alone gets tanh layers, and the value head a torso of its own. If
    # False, it gets the same ReLU layers as one with an image.
    separate_value: bool = True
    # Dense layers are always ReLU, and their outputs are divided by their root mean square, as in
    # Zhang and Sennrich 2019, "Root Mean Square Layer Normalization".
    rms_norm: bool = False

    def window(self, layer: int) -> tuple[int, int]:
        """Returns a convolution's kernel size and stride."""
        return self.windows[min(layer, len(self.windows) - 1)]


TORSOS = {
    "default": TorsoDesign((16, 16, 32, 32), ((3, 2),), "same", "relu", True),
    "rms": TorsoDesign((16, 16, 32, 32), ((3, 2),), "same", "relu", True, rms_norm=True),
    "relu": TorsoDesign((16, 16, 32, 32), ((3, 2),), "same", "relu", True, False),
    "compact": TorsoDesign((16, 32, 32), ((6, 3), (3, 2), (3, 1)), "valid", "relu", True),
    "board": TorsoDesign((32, 32), ((3, 1),), "same", "relu", False, False),
    "original": TorsoDesign((32, 32, 32, 64), ((3, 2),), "same", "elu", False),
    "nature": TorsoDesign((32, 64, 64), ((8, 4), (4, 2), (3, 1)), "valid", "relu", False),
}
