"""Checks shapes while tracing, because broadcasting would silently give a wrong loss."""

from typing import Any


def assert_sequences(bootstrap_value: Any = None, **arrays: Any) -> None:
    """Raises `ValueError` unless `arrays` share one shape `[T, B]`, and the bootstrap is `[B]`."""
    shapes = {name: tuple(array.shape) for name, array in arrays.items()}
    shape, *others = set(shapes.values())
    if others or len(shape) != 2:
        raise ValueError(f"Expected arrays of one shape [T, B], but got {shapes}.")
    if bootstrap_value is not None and tuple(bootstrap_value.shape) != shape[1:]:
        raise ValueError(
            f"Expected a bootstrap_value of shape {shape[1:]}, not {bootstrap_value.shape}."
        )
