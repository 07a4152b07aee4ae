"""Judges a learning curve: whether it has risen at all, and whether it still rises.

`benchmarks.stopping` measures how much these rules give up, on simulated curves.
"""

import enum
import math
import statistics

from keras_a3c.estimates import p_value_of_difference
from keras_a3c.training.trend import TrainingScores

WINDOW = 0.4  # the last part of the steps, in which a rise is looked for
MIN_GROUPS = 8  # of episodes in that window. Fewer cannot show how noisy the curve is
_GROUPS_OF_WHOLE_RUN = 25  # so that they are as large as the window's
# A curve has risen if its end is this many standard deviations of a group above its lowest group,
# or if the whole run's slope has a p-value below `_P_RISEN`. Both are strict, because they are
# checked again and again.
_RISEN_DEVIATIONS, _P_RISEN = 6.0, 1e-4
_P_RISING = 0.05
_ROUNDING = 1e-9  # a smaller relative difference between two means is no difference
# A rise in the window is negligible below this share of the gain so far. Where random play is very
# costly the gain says little, so it is first brought halfway to the score's own size.
_NEGLIGIBLE = 0.02
_NEGLIGIBLE_SPREAD = 0.2  # and so is one below this share of one episode's standard deviation
# A curve is level only if its rise plus a standard error is below this share of the gain so far.
_HIDDEN_RISE = 0.05


class Shape(enum.Enum):
    FLAT = enum.auto()  # it shows no sign of a rise yet
    RISING = enum.auto()  # it is rising, or may be
    LEVEL = enum.auto()  # it has risen, and has stopped rising


def gain_of(scores: TrainingScores) -> float:
    """Returns how far the window's scores are above the lowest part of the curve."""
    return statistics.fmean(scores.means(WINDOW)) - min(scores.means(1.0, _GROUPS_OF_WHOLE_RUN))


def shape_of(scores: TrainingScores, spread: float = 0.0) -> Shape | None:
    """Returns the curve's shape, or None if too few episodes have ended lately to tell.

    Args:
        spread: the standard deviation of the latest episodes' scores.
    """
    means, recent, whole = scores.means(WINDOW), scores.fit(WINDOW), scores.fit(1.0)
    if len(means) < MIN_GROUPS or recent is None or whole is None:
        return None
    gain = gain_of(scores)
    upward = [trend.slope for trend in (recent, whole) if trend.slope.lower_bound > 0]
    noise = statistics.stdev(means) + _ROUNDING * abs(recent.late)
    if gain <= _RISEN_DEVIATIONS * noise and not any(each.p_value < _P_RISEN for each in upward):
        return Shape.RISING if upward else Shape.FLAT
    rise, error = recent.steps * recent.slope.value, recent.steps * recent.slope.standard_error
    if recent.slope.p_value < _P_RISING and _matters(rise, gain, recent.late, spread):
        return Shape.RISING
    return Shape.RISING if rise + error > _HIDDEN_RISE * gain else Shape.LEVEL


def has_risen_since(scores: TrainingScores, step: int) -> bool:
    """Whether the scores after a step are clearly far above those of as many steps before it."""
    before, after = scores.means_around(step)
    if not (before and after):
        return False
    was, now = statistics.fmean(before), statistics.fmean(after)
    is_large = now - was > _HIDDEN_RISE * gain_of(scores)
    return is_large and p_value_of_difference(before, after) < _P_RISING


def _matters(rise: float, gain: float, score: float, spread: float) -> bool:
    size = min(gain, math.sqrt(abs(gain * score)))
    return rise > max(_NEGLIGIBLE * size, _NEGLIGIBLE_SPREAD * spread)
