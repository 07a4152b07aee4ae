"""A `Sequence` in an export, which takes any number of rows, with any padding."""

from collections.abc import Callable
from typing import Any

import numpy as np

from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import Arrays, Leaf
from keras_a3c.envs.spaces.sets.rows import RowSet
from keras_a3c.model.backend import tf

_MAX_RANDOM_ROWS = 8
_LEAST_ROW_SIZE = 32  # a row costs the model about as much as this many numbers, however few it has


def checked_sets(env_spaces: EnvSpaces, observations: Any) -> tuple[Any, list[Any]]:
    """Returns the tensors with a spare row in each set, and each set's count of faults `[B]`.

    A set may be given with no rows, which have no maximum and which ONNX cannot reshape.
    """
    names = [leaf.name for each in env_spaces.sequences for leaf in each.features]
    observations = observations | {name: _with_spare_row(observations[name]) for name in names}
    return observations, [_count_faults(x, observations, env_spaces) for x in env_spaces.sequences]


def describe_tensors(env_spaces: EnvSpaces) -> dict[str, dict[str, Any]]:
    """Returns what the JSON beside a single file says of the sets' tensors."""
    tensors: dict[str, dict[str, Any]] = {}
    for each in env_spaces.sequences:
        path = ["observation", *each.path]
        use = "How many rows the set has that `path` leads to, not counting padding."
        tensors[each.length.name] = {"path": path, "use": use}
        for leaf in each.features:
            use = "An array from each row of the set that `path` leads to, and then any padding."
            tensors[leaf.name] = {"shape": ["batch", "rows", *leaf.shape], "path": path}
            tensors[leaf.name] |= {"path_in_row": list(leaf.path), "use": use}
    return tensors


def random_sets(
    env_spaces: EnvSpaces,
    size: int,
    draw: Callable[[Leaf, int], np.ndarray],
    random: np.random.Generator,
) -> Arrays:
    """Returns a batch of each set. `draw` returns so many values of a feature."""
    drawn = {}
    for each in env_spaces.sequences:
        fewest = int(each is env_spaces.picking.sequence)  # there has to be something to pick
        most = min(each.capacity or _MAX_RANDOM_ROWS, _MAX_RANDOM_ROWS)
        rows = int(random.integers(fewest, 1 + most))
        drawn[each.length.name] = random.integers(fewest, 1 + rows, size)
        for leaf in each.features:
            drawn[leaf.name] = draw(leaf, size * rows).reshape(size, rows, *leaf.shape)
    return drawn


def size_fault(env_spaces: EnvSpaces, inputs: Arrays, max_numbers: int) -> str | None:
    """Says why a request's sets would make the model read more than `max_numbers`, if they do."""
    for each in env_spaces.sequences:
        rows = max(each.capacity or 0, *(inputs[leaf.name].shape[1] for leaf in each.features))
        most = max_numbers // max(each.row_size, _LEAST_ROW_SIZE)
        if len(inputs["state"]) * rows > most:
            return (
                f"A request may have at most {most:,} rows of {each.name} in all, counting padding."
            )
    return None


def _with_spare_row(rows: Any) -> Any:
    """Adds a row of zeros to `[B, N, ...]`."""
    zeros = tf.zeros([tf.shape(rows)[0], 1, *rows.shape[2:]], rows.dtype)
    return tf.concat([rows, zeros], axis=1)


def _count_faults(row_set: RowSet, observations: Any, env_spaces: EnvSpaces) -> Any:
    """Counts a set's numbers that are not finite, outside its padding, and an impossible length."""
    from keras_a3c.model.portable import count_not_finite  # it imports TensorFlow

    lengths = observations[row_set.length.name]
    given = tf.shape(observations[row_set.features[0].name])[1] - 1  # without the spare row
    present = tf.cast(tf.range(given + 1)[None] < lengths[:, None], tf.float32)
    most = tf.minimum(given, row_set.capacity) if row_set.capacity else given
    fewest = int(
        row_set.fills_action and not env_spaces.picking.on_each_row
    )  # one has to be picked
    faults = [tf.cast(lengths < fewest, tf.float32), tf.cast(lengths > most, tf.float32)]
    for leaf in (leaf for leaf in row_set.features if leaf.dtype.kind == "f"):
        counts = count_not_finite(tf.reshape(observations[leaf.name], [-1, leaf.size]))
        faults.append(tf.reduce_sum(present * tf.reshape(counts, tf.shape(present)), 1))
    return tf.add_n(faults)
