"""Summaries of a loss curve."""

import math
from functools import cached_property

import numpy as np

from course_utils.diagnostics.record import Series

FINAL_DIVISOR = 10  # the final loss is taken over the last tenth, so one batch cannot dominate
LATE_DIVISOR = 3  # the last third is long enough to average out an oscillation
PLATEAU_DIVISOR = 4  # a plateau is judged on the last two quarters, after the initial descent
PLATEAU_RATIO = 0.7  # a loss that retains more from one quarter to the next has plateaued
SIGN_WINDOW = 20  # passes; enough for residuals to change sign several times
MAX_SIGN_CHANGES = 2  # a loss that descends through zero can cross it again by noise
MIN_OSCILLATION = 0.3  # of the recent maximum; with less, the last value is representative
MIN_OSCILLATION_AMPLITUDE = 1e-6  # less is float32 rounding error


class LossMetrics:
    def __init__(self, losses: Series) -> None:
        self._losses = losses

    @property
    def first(self) -> float:
        return self._losses.head[0]

    @cached_property
    def final(self) -> float:
        return float(np.median(self._losses.get_last(self._losses.count // FINAL_DIVISOR)))

    @cached_property
    def late_magnitude(self) -> float:
        return abs(float(np.mean(self._losses.get_last(self._losses.count // LATE_DIVISOR))))

    @cached_property
    def alternates_in_sign(self) -> bool:
        """True of single residuals, and not of a loss."""
        is_negative = np.array(self._losses.head[:SIGN_WINDOW]) < 0
        return bool(np.count_nonzero(np.diff(is_negative)) > MAX_SIGN_CHANGES)

    @cached_property
    def _last_quarter_means(self) -> tuple[float, float]:
        points = self._losses.points
        length = max(1, len(points) // PLATEAU_DIVISOR)
        return float(np.mean(points[-2 * length : -length])), float(np.mean(points[-length:]))

    def has_plateaued(self, ratio: float = PLATEAU_RATIO) -> bool:
        """Whether the last quarter's mean exceeds `ratio` times that of the quarter before."""
        previous, last = self._last_quarter_means
        return last > ratio * previous


def find_oscillation_range(losses: Series) -> tuple[float, float] | None:
    """The bounds of the late losses, if they both rise and fall. The last must be finite."""
    late = list(filter(math.isfinite, losses.get_last(math.ceil(losses.count / LATE_DIVISOR))))
    rise = np.max(late - np.minimum.accumulate(late))
    fall = np.max(np.maximum.accumulate(late) - late)
    threshold = max(MIN_OSCILLATION * abs(max(late)), MIN_OSCILLATION_AMPLITUDE)
    return (min(late), max(late)) if min(rise, fall) > threshold else None
