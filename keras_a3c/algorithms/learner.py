"""Runs an algorithm's traced update in the trainer, and stops a run that diverges."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_a3c.algorithms.hooks import Restraint, UpdateHooks
from keras_a3c.algorithms.interface import Algorithm, Workload
from keras_a3c.console import warn
from keras_a3c.errors import DivergedError
from keras_a3c.model.compiling.graphs import NOT_CACHED, Identity
from keras_a3c.model.compiling.tracing import GRADIENTS_BEFORE_XLA, TracedOnce
from keras_a3c.model.moments import RETURNS, Moments, NormalizerUpdates
from keras_a3c.model.scaling import ScalerFitter
from keras_a3c.model.weights import assign_arrays, scaler_weights, vector_to_arrays, weights_vector

_MAX_SKIPPED_IN_A_ROW = 10
# The prefix, in a checkpoint, of the sampled observations that the scalers are fitted to.
_SAMPLES = "observation_samples/"


class Learner:
    """Turns what runners send into new weights.

    Attributes:
        weights: the network's weights and statistics as one vector, always current.
        updates: how many updates the run has made.
        scaler_indices: the indices in `weights` of the observation scalers' weights. They must not
            be averaged, because float32 would round away the precision of their centres.
        needs_warm_up: some normaliser has seen no data yet.
    """

    weights: np.ndarray

    def __init__(
        self,
        algorithm: Algorithm,
        workload: Workload,
        device: str = "/CPU:0",
        min_updates: int = 0,
        hooks: UpdateHooks | None = None,
        identity: Identity = NOT_CACHED,
    ) -> None:
        """Prepares the update, which is traced at its first call.

        Args:
            min_updates: how many updates are certain to come, unless the run is interrupted. XLA
                compiles sooner in a run that is long enough to win the time back.
            identity: that of the update, for the cache.
        """
        self.algorithm, self.network, self.identity = algorithm, algorithm.network, identity
        self._payloads_per_update, self._device = workload.trajectories, device
        xla_after = GRADIENTS_BEFORE_XLA // workload.gradient_steps
        if min_updates > xla_after:
            xla_after //= 8  # not 0, so that the first results and errors come quickly
        self._update = TracedOnce(
            self._update_graph, identity, jit_compile=self.network.suits_xla, xla_after=xla_after
        )
        self._update_statistics = TracedOnce(
            self._update_statistics_graph,
            self.network.identity("update statistics", device),
            jit_compile=False,
        )
        self._skipped_in_a_row = 0
        self.updates, self._restraint = 0, Restraint()
        algorithm.attach(hooks or UpdateHooks())
        self._scaler_weights, self.scaler_indices = scaler_weights(self.network)
        self._start_fitters({})
        self.read_network()

    def warm_up(self, moments: Sequence[NormalizerUpdates]) -> None:
        """Initialises the normalisers from the first trajectories, without a gradient step."""
        self.network.update_statistics(self._sum_moments(moments))
        self._fit_scalers(moments)
        self.read_network()
        self._check_weights(step=0)

    def update(
        self,
        payloads: Sequence[Any],
        moments: Sequence[NormalizerUpdates],
        step: int,
        remaining: float = 1.0,
    ) -> list[dict[str, float]]:
        """Learns from runners' payloads, and updates the normalisers from their moments.

        Returns the metrics of each update that it made.

        Args:
            remaining: is passed on to `Algorithm.update`.

        Raises:
            DivergedError: if learning has diverged.
        """
        if (restraint := self.algorithm.hooks.restraint()) != self._restraint:
            self.algorithm.restrain(restraint)
            self._restraint = restraint
        results = []
        for start in range(0, len(payloads), self._payloads_per_update):
            group = slice(start, start + self._payloads_per_update)
            batch = self.algorithm.make_batch(payloads[group])
            summed = self._sum_moments(moments[group])
            # The traced update needs every entry, so frozen ones count no samples.
            if restraint.freezes_inputs:
                observed = {name: each for name, each in summed.items() if name != RETURNS}
                summed |= tf.nest.map_structure(np.zeros_like, observed)
            with tf.device(self._device):
                if batch is None:
                    self.weights = self._update_statistics(summed).numpy()
                    # A long warm-up means a long run, so it counts towards XLA's compilation.
                    self._update.count_calls(1)
                    continue
                metrics, weights = self._update(batch, summed, np.float32(remaining))
            self.weights, self.updates = weights.numpy(), self.updates + 1
            results.append({name: float(value) for name, value in metrics.items()})
            self._check_skipped(results[-1].get("skipped", 0) > 0, step)
        # The scalers change last, so that the updates scale observations as the runners did.
        if not restraint.freezes_inputs and self._fit_scalers(moments, remaining):
            # Only the scalers' weights are read again. Reading all would take milliseconds.
            self.weights = self.weights.copy()
            changed = [np.ravel(weight.numpy()) for weight in self._scaler_weights]
            self.weights[self.scaler_indices] = np.concatenate(changed)
        self._check_weights(step)
        return results

    def arrays(self) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """Returns the network's weights, and the rest of the training state, each by name."""
        state = {name: variable.numpy() for name, variable in self.algorithm.variables().items()}
        for name, fitter in self._fitters.items():
            state |= {f"{_SAMPLES}{name}/{part}": array for part, array in fitter.arrays().items()}
        return vector_to_arrays(self.network, self.weights), state

    def restore(
        self, weights: Mapping[str, np.ndarray], state: Mapping[str, np.ndarray] | None = None
    ) -> None:
        """Loads what `arrays` returned. Raises `ValueError` if a name or a shape differs."""
        assign_arrays(self.network.named_weights(), weights)
        if state is not None:
            variables = {name: a for name, a in state.items() if not name.startswith(_SAMPLES)}
            assign_arrays(self.algorithm.variables(), variables)
        self._start_fitters(state or {})
        self.read_network()

    def _start_fitters(self, stored: Mapping[str, np.ndarray]) -> None:
        """Makes a fitter for each observation scaler, with any samples from a checkpoint."""
        samples: dict[str, dict[str, np.ndarray]] = {}
        for key, array in stored.items():
            prefix, _, part = key.rpartition("/")
            samples.setdefault(prefix, {})[part] = array
        self._fitters = {
            name: ScalerFitter(scaler, samples.get(_SAMPLES + name))
            for name, scaler in self.network.encoder.scalers.items()
        }

    def _fit_scalers(self, reports: Sequence[Any], remaining: float = 1.0) -> bool:
        """Shows new observations to the scalers. Returns whether any of their weights changed."""
        changes = [
            fitter.update([each[name] for each in reports], remaining)
            for name, fitter in self._fitters.items()
        ]
        return any(changes)

    def _sum_moments(self, reports: Sequence[NormalizerUpdates]) -> Any:
        """Adds up several trajectories' `Moments`, for each normaliser that takes them."""
        moments = [{k: v for k, v in each.items() if k not in self._fitters} for each in reports]
        return tf.nest.map_structure(lambda *parts: sum(parts), *moments)

    def read_network(self) -> None:
        """Brings `weights` up to date, after something other than an update has changed them."""
        self.weights = weights_vector(self.network).numpy()
        normalizers: dict[str, Any] = self.network.statistics() | self.network.encoder.scalers
        # A set may stay empty for long, and a role absent, so nothing waits for them.
        spaces = self.network.spaces
        seldom = {leaf.name for each in spaces.sets for leaf in each.features} | set(spaces.owners)
        self.needs_warm_up = any(
            float(normalizers[x].count) == 0 for x in normalizers.keys() - seldom
        )

    def _update_graph(
        self, batch: Any, moments: Mapping[str, Moments], remaining: tf.Tensor
    ) -> Any:
        metrics = self.algorithm.update(batch, remaining)
        # The statistics change afterwards, so that the update normalises as the runners did.
        return metrics, self._update_statistics_graph(moments)

    def _update_statistics_graph(self, moments: Mapping[str, Moments]) -> tf.Tensor:
        self.network.update_statistics(moments)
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
