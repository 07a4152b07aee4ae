"""Two ways to call one step of the network from NumPy, for a batch of a fixed size.

A small network's arithmetic takes less time than TensorFlow needs to dispatch it. LiteRT runs the
same graph in a fraction of that time. TensorFlow runs the user's own layers, which LiteRT may lack.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.model.compiling.graphs import Identity
from keras_a3c.model.compiling.litert import LiteRTFunction, Spec
from keras_a3c.model.compiling.tracing import TracedStep, cpu_tensor
from keras_a3c.model.encoder import Tensors
from keras_a3c.model.network import ActorCritic

# Takes float32 `[B, N]` and the observations, and returns `[B, M]`.
Step = Callable[[tf.Tensor, Tensors], tf.Tensor]


class TensorFlowStep:
    """Runs `step` on the network's own variables. `shape` is that of its first argument."""

    def __init__(
        self, network: ActorCritic, step: Step, shape: tuple[int, int], identity: Identity
    ) -> None:
        self._specs = specs = network.input_specs(network.spaces, padded=True)
        self._step = TracedStep(
            lambda packed, *arrays: [step(packed, dict(zip(specs, arrays, strict=True)))],
            [tf.zeros(shape), *(tf.zeros((shape[0], *x.shape), x.dtype) for x in specs.values())],
            identity,
            jit_compile=network.suits_xla,
        )

    def read_weights(self) -> None:
        """Does nothing, because the step reads the variables itself."""

    def __call__(self, packed: np.ndarray, observations: Arrays) -> np.ndarray:
        arrays = [packed, *(observations[name] for name in self._specs)]
        return np.asarray(self._step(list(map(cpu_tensor, arrays)))[0].numpy())


class LiteRTStep:
    """Runs `step` on a copy of the network's weights, which `read_weights` renews."""

    def __init__(
        self, network: ActorCritic, step: Step, shape: tuple[int, int], identity: Identity
    ) -> None:
        self._variables = variables = list(network.named_weights().values())
        self._read = TracedStep(
            lambda: list(map(tf.convert_to_tensor, variables)), [], network.identity("read weights")
        )
        specs = network.input_specs(network.spaces, padded=True)
        self._dtypes = _portable_dtypes(network)
        # LiteRT has no float64, so numbers that float32 would round are centred before the call.
        wide = {leaf.name for leaf in network.spaces.read_leaves if leaf.exceeds_float32}
        scalers = network.encoder.scalers
        self._centred = {id(scalers[name].centre_parts): name for name in wide & scalers.keys()}
        self._centres: Arrays = {}
        inputs: list[Spec] = [(shape, np.dtype(np.float32))]
        inputs += [((shape[0], *x.shape), self._dtypes[name]) for name, x in specs.items()]
        self._function = LiteRTFunction(
            lambda packed, *arrays: step(packed, dict(zip(specs, arrays, strict=True))),
            inputs,
            variables,
            identity,
        )
        self.read_weights()

    def read_weights(self) -> None:
        weights = [np.asarray(tensor.numpy()) for tensor in self._read([])]
        for place, variable in enumerate(self._variables):
            if name := self._centred.get(id(variable)):
                self._centres[name] = weights[place].sum(axis=0, dtype=np.float64)
                weights[place] = np.zeros_like(weights[place])
        self._function.set_weights(weights)

    def __call__(self, packed: np.ndarray, observations: Arrays) -> np.ndarray:
        arrays = [packed]
        for name, dtype in self._dtypes.items():
            array = observations[name]
            if name in self._centres:
                array = array - self._centres[name]
            arrays.append(array.astype(dtype, copy=False))
        return self._function(arrays)


def _portable_dtypes(network: ActorCritic) -> dict[str, np.dtype]:
    """Returns for each input a dtype that LiteRT has, and that the network reads alike."""
    read = {leaf.name: leaf.is_categorical for leaf in network.spaces.read_leaves}
    return {
        name: np.dtype(
            np.int64 if read.get(name) else np.float32 if name in read or x.shape else x.dtype
        )
        for name, x in network.input_specs(network.spaces, padded=True).items()
    }
