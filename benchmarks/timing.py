"""Measure two implementations of one task side by side."""

import time
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    """One measurement. Its target, if it has one, is `min_speedup` or `max_ratio`."""

    name: str
    value: float
    baseline_name: str = ""
    baseline_value: float | None = None
    min_speedup: float | None = None  # lower bound on baseline_value / value
    max_ratio: float | None = None  # upper bound on value / baseline_value
    unit: str = "s"


def measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_best_times(*functions: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each function's best time. They alternate, so that background load affects all alike."""
    times = [[measure_seconds(function) for function in functions] for _ in range(rounds)]
    return [min(column) for column in zip(*times)]


def measure_peak_megabytes(function: Callable[[], object]) -> float:
    tracemalloc.start()
    function()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes / 1e6
