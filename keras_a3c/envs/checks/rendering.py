"""Runs Gymnasium's own check of `render`, which `play` and `--monitor` rely on."""

import warnings

import gymnasium
from gymnasium.utils.passive_env_checker import env_render_passive_checker

from keras_a3c.envs.batches.interface import BatchSpec
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.user_code import one_line


def rendering_faults(factory: EnvFactory) -> list[str]:
    """Returns a warning for each fault in rendering. These are no errors: rendering is optional."""
    creator = factory.creator()
    if "rgb_array" not in getattr(creator, "metadata", {}).get("render_modes", ["rgb_array"]):
        return []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            spec = BatchSpec(factory, render=True)
            env = spec.create(0)
            try:
                if isinstance(env, gymnasium.Env) and env.render_mode == "rgb_array":
                    env.reset(seed=0)
                    env_render_passive_checker(env)
            finally:
                spec.close([env])
        except Exception as error:
            claims_to_render = "metadata" in vars(creator)
            return [f"Rendering failed: {one_line(error)}"] if claims_to_render else []
    texts = [one_line(UserWarning(w.message)).partition("WARN: ")[2] for w in caught]
    return [text for text in texts if "RGB-array" in text]
