"""Drives an algorithm in the trainer: one compiled update, and the guards around it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_a3c.algorithms.interface import Algorithm, Workload
from keras_a3c.console import warn
from keras_a3c.errors import DivergedError
from keras_a3c.model.moments import Moments, Seen
from keras_a3c.model.scaling import ScalerFitter
from keras_a3c.model.tracing import GRADIENTS_BEFORE_XLA, TracedOnce
from keras_a3c.model.weights import assign_arrays, scaler_weights, vector_to_arrays, weights_vector

_MAX_SKIPPED_IN_A_ROW = 10
_SAMPLES = "observation_samples/"  # where a checkpoint has what the scalers are fitted to


class Learner:
    """Turns what runners send into new weights.

    Attributes:
        weights: the network's weights and statistics as one vector, always current.
        updates: how many updates are behind them.
        scaler_places: where `weights` has the observation's scalers. Those must not be averaged,
            because float32 would round away the precision of their centres.
        needs_warm_up: the normalisers have seen nothing yet.
    """

    weights: np.ndarray

    def __init__(
        self,
        algorithm: Algorithm,
        workload: Workload,
        device: str = "/CPU:0",
        sure_updates: int = 0,
    ) -> None:
        """`sure_updates` is how many are to come, unless the run is interrupted."""
        self.algorithm, self.network = algorithm, algorithm.network
        self._payloads_per_update, self._device = workload.trajectories, device
        plain_calls = GRADIENTS_BEFORE_XLA // workload.gradient_steps
        if sure_updates > plain_calls:
            plain_calls //= 8  # still some, so that first results and first errors come quickly
        self._update = TracedOnce(
            self._update_graph, jit_compile=self.network.suits_xla, plain_calls=plain_calls
        )
        self._absorb = TracedOnce(self._absorb_graph, jit_compile=False)
        self._metric_names: list[str] = []
        self._skipped_in_a_row = 0
        self.updates = 0
        self._scaler_weights, self.scaler_places = scaler_weights(self.network)
        self._start_fitters({})
        self._read_network()

    def warm_up(self, moments: Sequence[Seen]) -> None:
        """Sets the normalisers from first play, and learns nothing."""
        self.network.absorb(self._pooled(moments))
        self._fit_scalers(moments)
        self._read_network()
        self._check_weights(step=0)

    def update(
        self, payloads: Sequence[Any], moments: Sequence[Seen], step: int
    ) -> list[dict[str, float]]:
        """Learns from runners' payloads and their moments. Returns each update's metrics.

        Raises:
            DivergedError: if learning has diverged.
        """
        remaining = np.float32(max(0.0, 1 - step / self.algorithm.config.num_timesteps))
        results = []
        for start in range(0, len(payloads), self._payloads_per_update):
            group = slice(start, start + self._payloads_per_update)
            batch, pooled = self.algorithm.make_batch(payloads[group]), self._pooled(moments[group])
            with tf.device(self._device):
                if batch is None:
                    self.weights = self._absorb(pooled).numpy()
                    # After a long warm-up the run is long too, so XLA need not wait any further.
                    self._update.count_call()
                    continue
                metrics, weights = self._update(batch, pooled, remaining)
            self.weights, self.updates = weights.numpy(), self.updates + 1
            results.append(dict(zip(self._metric_names, metrics.numpy().tolist(), strict=True)))
            self._check_skipped(results[-1].get("skipped", 0) > 0, step)
        if self._fit_scalers(moments):  # afterwards, so that the updates see what the runners saw
            # Reading every weight again would take several milliseconds.
            self.weights = self.weights.copy()
            changed = [np.ravel(weight.numpy()) for weight in self._scaler_weights]
            self.weights[self.scaler_places] = np.concatenate(changed)
        self._check_weights(step)
        return results

    def arrays(self) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """Returns the network's weights, and what else learning needs to carry on, by name."""
        own = {name: variable.numpy() for name, variable in self.algorithm.variables().items()}
        for name, fitter in self._fitters.items():
            own |= {f"{_SAMPLES}{name}/{part}": array for part, array in fitter.arrays().items()}
        return vector_to_arrays(self.network, self.weights), own

    def restore(
        self, weights: Mapping[str, np.ndarray], own: Mapping[str, np.ndarray] | None = None
    ) -> None:
        """The inverse of `arrays`. Raises `ValueError` if they do not fit."""
        assign_arrays(self.network.named_weights(), weights)
        if own is not None:
            variables = {name: a for name, a in own.items() if not name.startswith(_SAMPLES)}
            assign_arrays(self.algorithm.variables(), variables)
        self._start_fitters(own or {})
        self._read_network()

    def _start_fitters(self, stored: Mapping[str, np.ndarray]) -> None:
        samples: dict[str, dict[str, np.ndarray]] = {}
        for key, array in stored.items():
            folder, _, part = key.rpartition("/")
            samples.setdefault(folder, {})[part] = array
        self._fitters = {
            name: ScalerFitter(scaler, samples.get(_SAMPLES + name))
            for name, scaler in self.network.encoder.scalers.items()
        }

    def _fit_scalers(self, seen: Sequence[Any]) -> bool:
        """Returns whether any weight has changed."""
        changes = [f.absorb([each[name] for each in seen]) for name, f in self._fitters.items()]
        return any(changes)

    def _pooled(self, seen: Sequence[Seen]) -> Any:
        moments = [{k: v for k, v in each.items() if k not in self._fitters} for each in seen]
        return tf.nest.map_structure(lambda *parts: sum(parts), *moments)

    def _read_network(self) -> None:
        self.weights = weights_vector(self.network).numpy()
        normalizers: dict[str, Any] = self.network.statistics() | self.network.encoder.scalers
        self.needs_warm_up = any(float(each.count) == 0 for each in normalizers.values())

    def _update_graph(
        self, batch: Any, moments: Mapping[str, Moments], remaining: tf.Tensor
    ) -> Any:
        metrics = self.algorithm.update(batch, remaining)
        self._metric_names = list(metrics)
        # The statistics change afterwards, so that the update sees what the runners saw.
        return tf.stack(list(metrics.values())), self._absorb_graph(moments)

    def _absorb_graph(self, moments: Mapping[str, Moments]) -> tf.Tensor:
        self.network.absorb(moments)
        return weights_vector(self.network)

    def _check_skipped(self, skipped: bool, step: int) -> None:
        self._skipped_in_a_row = self._skipped_in_a_row + 1 if skipped else 0
        if self._skipped_in_a_row == 1:
            warn(f"Skipped an update after step {step:,}: its loss or gradient is not finite.")
        if self._skipped_in_a_row >= _MAX_SKIPPED_IN_A_ROW:
            raise DivergedError(
                f"The loss or gradient was not finite in {_MAX_SKIPPED_IN_A_ROW} updates in a "
                f"row, up to step {step:,}. Try a lower --learning_rate, or --normalize_rewards."
            )

    def _check_weights(self, step: int) -> None:
        if not np.isfinite(self.weights).all():
            raise DivergedError(
                f"The weights or their statistics overflowed after step {step:,}, and were not "
                "saved. Lower --learning_rate, or scale the environment's values down."
            )
