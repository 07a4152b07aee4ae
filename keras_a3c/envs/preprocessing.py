"""What happens to an observation before the model: in a runner, and again inside the export."""

from typing import Any

from keras_a3c.envs.frames import FrameReducer
from keras_a3c.envs.observations import keep
from keras_a3c.envs.spaces import EnvSpaces


class Preprocessor:
    """Maps the environment's observations to the model's. With no `frame_size` they are the same.

    Attributes:
        spaces: the model's.
    """

    def __init__(
        self, env_spaces: EnvSpaces, frame_size: int | None = None, frame_crop: tuple[int, ...] = ()
    ) -> None:
        self.spaces = env_spaces
        self.reducer = None
        if frame_size is not None:
            self.reducer = FrameReducer(env_spaces.observation_space, frame_size, frame_crop)
            self.spaces = EnvSpaces(self.reducer.space, env_spaces.action_space)

    def __call__(self, observation: Any) -> Any:
        """Takes one observation, and returns one that the environment cannot change."""
        return keep(observation) if self.reducer is None else self.reducer(observation)

    def in_graph(self, observations: dict[str, Any], tf: Any) -> dict[str, Any]:
        """The same for a batch of tensors, by name."""
        if self.reducer is None:
            return observations
        screens = tf.cast(self.reducer.crop(observations["observation"]), tf.float32)
        return {"observation": self.reducer.reduce(screens, tf)}
