"""Starts TensorFlow. Call `start_tensorflow` before importing a module that imports it.

A module that has to load without TensorFlow takes `tf` from here instead.
"""

import contextlib
import functools
import gc
import os
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from keras_a3c.errors import ConfigError

_claimed = False


class _DeferredTensorFlow:
    def __getattr__(self, name: str) -> Any:
        import tensorflow

        return getattr(tensorflow, name)


if TYPE_CHECKING:
    import tensorflow as tf
else:
    tf = _DeferredTensorFlow()


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a function of tensors so that XLA compiles it, from its first call on."""
    made = functools.cache(lambda: tf.function(function, jit_compile=True, autograph=False))
    return functools.wraps(function)(lambda *arguments: made()(*arguments))


def start_tensorflow(threads: int | None = None, device: str = "auto") -> str:
    """Imports TensorFlow quietly, and returns the name of the device to compute on.

    Without `threads`, or where TensorFlow has already run, as in a notebook, the process
    keeps the threads that it has.
    """
    import_tensorflow()
    with standard_error_hidden():
        gpus = [] if device == "cpu" else tf.config.list_physical_devices("GPU")
        with contextlib.suppress(RuntimeError):  # it is too late, once TensorFlow has run
            if device == "cpu":
                tf.config.set_visible_devices([], "GPU")
            for gpu in gpus:  # or TensorFlow takes nearly all its memory at once
                tf.config.experimental.set_memory_growth(gpu, True)
        if threads is not None:
            with contextlib.suppress(RuntimeError):
                tf.config.threading.set_intra_op_parallelism_threads(threads)
                tf.config.threading.set_inter_op_parallelism_threads(1)
    if device == "gpu" and not gpus:
        raise ConfigError(
            "--device=gpu, but TensorFlow finds no GPU. On Linux it needs CUDA's libraries: "
            'pip install "tensorflow[and-cuda]". Or use --device=cpu.'
        )
    return "/GPU:0" if gpus else "/CPU:0"


def import_tensorflow() -> None:
    """Imports TensorFlow and Keras quietly. That starts no thread, and opens no device."""
    check_keras_backend()
    if "keras" in sys.modules:
        return
    os.environ["KERAS_BACKEND"] = "tensorflow"  # whatever ~/.keras/keras.json says
    if "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        # TensorFlow leaves oneDNN off on older CPUs, where it still halves a convolution's cost.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    with standard_error_hidden(), _hurried() if _claimed else contextlib.nullcontext():
        import keras  # noqa: F401


def is_untouched() -> bool:
    """Whether this process is ours alone, and nothing in it has imported TensorFlow."""
    return _claimed and "tensorflow" not in sys.modules


def check_keras_backend() -> None:
    keras = sys.modules.get("keras")
    backend = keras.backend.backend() if keras else os.environ.get("KERAS_BACKEND")
    if backend not in (None, "", "tensorflow"):
        raise ConfigError(
            f"Keras is set to use {backend}. Set KERAS_BACKEND=tensorflow before it is imported."
        )


def start_tensorflow_alone() -> None:
    """Starts TensorFlow for a worker: one thread, and no GPU."""
    claim_process_for_worker()
    start_tensorflow(1, "cpu")


def claim_process_for_worker() -> None:
    # Importing TensorFlow sets this to 1, which a worker then inherits from the trainer.
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "1":
        del os.environ["TF_CPP_MIN_LOG_LEVEL"]
    claim_process()


def claim_process() -> None:
    """Sets Keras and NumPy up for a process that is ours alone, before they are imported."""
    global _claimed
    _claimed = True
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads would rule out a fork


@contextlib.contextmanager
def _hurried() -> Iterator[None]:
    """Keeps Keras from importing pyplot and SciPy, and the collector from searching the imports.

    Keras uses the two for plots and audio files, and they take over a second to import.
    """
    hidden = [name for name in ("matplotlib", "scipy") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None: ImportError
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]


@contextlib.contextmanager
def standard_error_hidden() -> Iterator[None]:
    """TensorFlow's libraries print as they load, before any log level applies."""
    sys.stderr.flush()
    original = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
