"""The settings that shape the model, and what follows from them without TensorFlow."""

import math
from typing import Any, NamedTuple, Self

from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from keras_a3c.envs.spaces.sets.rows import DEFAULT_SET_SIZE
from keras_a3c.errors import ConfigError
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.settings.variants import CORES, TORSOS

# Actions are sampled from uniform noise in [0, 1]. A noise of 0.5 gives the most likely action.
GREEDY_NOISE = 0.5


class Architecture(NamedTuple):
    """The settings that give the weights their shapes and their meaning.

    The model reads no other setting. `--load` copies these, and a resumed run cannot change them.
    """

    images: tuple[str, ...]
    grids: tuple[str, ...]
    sets: tuple[str, ...]
    pick_from: str | None
    max_set_size: int | None
    roles: str
    privileged: tuple[str, ...]
    join_entries: bool
    frame_size: int | None
    frame_crop: tuple[int, ...]
    frame_stack: int
    max_pool: bool
    normalize_observations: bool
    robust_scaling: bool
    scale_one_hots: bool
    normalize_rewards: bool
    core: str
    lstm_units: int
    previous_action: bool
    previous_reward: bool
    squash_actions: bool
    conv_filters: tuple[int, ...]
    hidden_units: tuple[int, ...]
    torso: str
    torso_kwargs: dict[str, Any]

    @classmethod
    def of(cls, config: ResolvedConfig) -> Self:
        """Picks the model's settings out of a run's."""
        return cls(*(getattr(config, name) for name in cls._fields))

    @property
    def built_in_torso(self) -> bool:
        return self.torso in TORSOS

    @property
    def row_units(self) -> int:
        """The width of the layers that a set's rows share, which are run once for each row."""
        return max(32, max(self.hidden_units, default=0) // 4)

    def user_code(self) -> str:
        """Returns the flags that name the user's own torso and core, for messages, or ""."""
        flags = [] if self.built_in_torso else [f"--torso={self.torso}"]
        return " with ".join(flags if self.core in CORES else [*flags, f"--core={self.core}"])

    def preprocessor(self, env_spaces: EnvSpaces) -> Preprocessor:
        """Returns the observations' preprocessor. Raises if an image is too small for the torso."""
        preprocessor = Preprocessor(
            env_spaces,
            frame_size=self.frame_size,
            frame_crop=self.frame_crop,
            images=self.images,
            grids=self.grids if self.built_in_torso else (),
            join_entries=self.join_entries,
            max_set_size=self.max_set_size or DEFAULT_SET_SIZE,
            roles=self.roles,
            privileged=self.privileged,
        )
        for leaf in preprocessor.spaces.inputs:
            if leaf.is_image and self.built_in_torso:
                self._check_image_size(*leaf.image_shape[:2])
        return preprocessor

    def _check_image_size(self, height: int, width: int) -> None:
        design, side = TORSOS[self.torso], min(height, width)
        for layer in range(len(self.conv_filters)):
            kernel, stride = design.window(layer)
            side = math.ceil((side - (kernel - 1 if design.padding == "valid" else 0)) / stride)
        if side < 1:
            raise ConfigError(
                f"{height}x{width} images are too small for --torso={self.torso} with "
                f"{len(self.conv_filters)} convolutions. Use --torso=default or a larger "
                "--frame_size."
            )
