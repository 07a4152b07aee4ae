"""Student's t distribution. With t = sqrt(n) tan(a), the density of a is cos(a)^(n - 1)."""

import math
from collections.abc import Sequence

import numpy as np


def margin(values: Sequence[float]) -> float:
    """Half the width of the 95% interval for the mean of two or more values."""
    degrees = len(values) - 1
    edges, mass = _mass(degrees, 100_000)
    t = math.sqrt(degrees) * math.tan(np.interp(0.95, mass, edges))
    return t * float(np.std(values)) / math.sqrt(degrees)


def two_sided_p(difference: float, standard_error: float, degrees: float) -> float:
    """The chance of a difference this large, in either direction, if there truly is none."""
    angle = math.atan2(abs(difference), standard_error * math.sqrt(degrees))
    return 1 - float(np.interp(angle, *_mass(degrees, 2000)))


def _mass(degrees: float, points: int) -> tuple[np.ndarray, np.ndarray]:
    edges = np.linspace(0, math.pi / 2, points + 1)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (degrees - 1))
    return edges, np.concatenate([[0], mass / mass[-1]])
