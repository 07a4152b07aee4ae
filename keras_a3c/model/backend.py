"""Imports and configures TensorFlow and Keras.

Call `start_tensorflow` before importing any module that imports TensorFlow, because some settings
have no effect after that import. A module that must be importable without loading TensorFlow uses
this module's `tf`, which defers the import until its first use.
"""

import contextlib
import functools
import gc
import logging
import os
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from keras_a3c.errors import ConfigError

XLA_FOLDER = "ram://keras-a3c-xla"  # see `executables.py`
_owns_process = False  # set by `claim_process`


class _DeferredTensorFlow:
    """A proxy for the `tensorflow` module, which imports it when an attribute is first read."""

    def __getattr__(self, name: str) -> Any:
        import tensorflow

        return getattr(tensorflow, name)


if TYPE_CHECKING:
    import tensorflow as tf
else:
    tf = _DeferredTensorFlow()


def xla_compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a function for XLA compilation, without importing TensorFlow until it is called."""
    jitted = functools.cache(lambda: tf.function(function, jit_compile=True, autograph=False))
    return functools.wraps(function)(lambda *arguments: jitted()(*arguments))


def start_tensorflow(threads: int | None = None, device: str = "auto") -> str:
    """Imports TensorFlow quietly, and returns the name of the device to compute on.

    The number of threads is left unchanged if `threads` is None. It is also left unchanged if
    TensorFlow has already run an operation in this process, as it may have in a notebook.

    Raises:
        ConfigError: if `device` is "gpu" and TensorFlow finds none.
    """
    import_tensorflow()
    if (logger := tf.get_logger()).level == logging.INFO:  # which it chooses in a notebook
        logger.setLevel(logging.WARNING)
    with standard_error_hidden():
        gpus = [] if device == "cpu" else tf.config.list_physical_devices("GPU")
        # TensorFlow refuses to change devices or threads once it has run an operation.
        with contextlib.suppress(RuntimeError):
            if device == "cpu":
                tf.config.set_visible_devices([], "GPU")
            for gpu in gpus:  # by default, TensorFlow reserves nearly all of a GPU's memory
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
    """Imports TensorFlow and Keras quietly, without starting a thread or opening a device."""
    check_keras_backend()
    if "keras" in sys.modules:
        return
    os.environ["KERAS_BACKEND"] = "tensorflow"  # overrides ~/.keras/keras.json
    if "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        # TensorFlow leaves oneDNN off on older CPUs, where it still halves a convolution's cost.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
        os.environ.setdefault("TF_XLA_FLAGS", f"--tf_xla_persistent_cache_directory={XLA_FOLDER}")
    with standard_error_hidden(), _fast_import() if _owns_process else contextlib.nullcontext():
        import keras  # noqa: F401


def is_safe_to_fork() -> bool:
    """Returns whether `claim_process` was called and TensorFlow has not been imported yet."""
    return _owns_process and "tensorflow" not in sys.modules


def check_keras_backend() -> None:
    """Raises `ConfigError` if Keras is set to use a backend other than TensorFlow."""
    keras = sys.modules.get("keras")
    backend = keras.backend.backend() if keras else os.environ.get("KERAS_BACKEND")
    if backend not in (None, "", "tensorflow"):
        raise ConfigError(
            f"Keras is set to use {backend}. Set KERAS_BACKEND=tensorflow before it is imported."
        )


def start_tensorflow_in_worker() -> None:
    """Starts TensorFlow in a worker process, with one thread and no GPU."""
    claim_process_for_worker()
    start_tensorflow(1, "cpu")


def claim_process_for_worker() -> None:
    """Calls `claim_process`, after dropping the log level that a worker inherits from the trainer.

    Importing TensorFlow sets `TF_CPP_MIN_LOG_LEVEL` to 1. `import_tensorflow` would mistake that
    value for the user's choice, and keep it.
    """
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "1":
        del os.environ["TF_CPP_MIN_LOG_LEVEL"]
    claim_process()


def claim_process() -> None:
    """Declares that keras-a3c owns this process, so that it may change process-wide settings.

    The command line and the workers call this before they import Keras and NumPy. It is not called
    in a user's script or notebook.
    """
    global _owns_process
    _owns_process = True
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # a process with threads is never forked


@contextlib.contextmanager
def _fast_import() -> Iterator[None]:
    """Speeds up importing Keras, by hiding matplotlib and SciPy and pausing garbage collection.

    Keras uses those two libraries only for plots and audio files, and they take over a second to
    import. The imported objects are frozen afterwards, so that later collections skip them.
    """
    hidden = [name for name in ("matplotlib", "scipy") if name not in sys.modules]
    # Importing a name that `sys.modules` maps to None raises ImportError.
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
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
    """Discards everything that is written to standard error, including by native code.

    TensorFlow's libraries print messages as they load, before any log level applies.
    """
    sys.stderr.flush()
    original = os.dup(2)
    with open(os.devnull, "wb") as devnull:
        os.dup2(devnull.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
