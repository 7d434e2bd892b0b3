"""The parameters and losses that a loop records. Losses are computed a block of steps at a time."""

import math
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from course_utils._internal.progress import track_progress
from course_utils._internal.validation import Array, as_count

MEMORY_LIMIT_BYTES = 10**9  # for one trace or sweep: half of Binder's memory
MAX_BLOCK_STEPS = 256  # between updates of the progress bar and checks for overflow
MAX_BLOCK_ELEMENTS = 2**16  # shortens the blocks of a large sweep, so that they fit the CPU cache


def check_memory_limit(shape: tuple[int, ...], steps: int) -> None:
    """Raise a ValueError if `steps` steps of parameters of `shape` would exceed the limit."""
    row_count = (as_count(steps, "steps", minimum=0) + 1) * math.prod(shape[:-1])
    byte_count = 8 * row_count * (shape[-1] + 1)
    if byte_count > MEMORY_LIMIT_BYTES:
        raise ValueError(
            f"Recording steps={steps:,} would take {byte_count / 1e9:,.1f} GB, and the limit is "
            f"{MEMORY_LIMIT_BYTES / 1e9:g} GB. Use fewer steps or fewer runs."
        )


class History:
    """The caller writes `params[t + 1]` for each `t` of `iter_steps()`, which fills `losses`."""

    def __init__(self, compute_loss: Callable[[Array], Array], start: Array, steps: int) -> None:
        check_memory_limit(start.shape, steps)
        self._compute_loss = compute_loss
        self.params = np.empty((steps + 1, *start.shape))
        self.losses = np.full(self.params.shape[:-1], np.inf)
        self.params[0] = start

    def iter_steps(self) -> Iterator[int]:
        """`range(steps)`, which ends early once every run has overflowed."""
        return chain.from_iterable(self._iter_blocks())

    def _iter_blocks(self) -> Iterator[range]:
        row_count = len(self.params)
        block_size = max(1, min(MAX_BLOCK_STEPS, MAX_BLOCK_ELEMENTS // self.params[0].size))
        for first in track_progress(range(0, row_count, block_size), "descending"):
            end = min(first + block_size, row_count)
            yield range(max(first - 1, 0), end - 1)
            self.losses[first:end] = self._compute_loss(self.params[first:end])
            if not np.isfinite(self.losses[end - 1]).any():
                break
        self._mask_overflow()

    def _mask_overflow(self) -> None:
        """From a run's first non-finite loss on, its params are NaN and its losses infinite."""
        has_overflowed = ~np.isfinite(self.losses)
        if has_overflowed.any():
            has_overflowed = np.logical_or.accumulate(has_overflowed)
            self.params[1:][has_overflowed[1:]] = np.nan
            self.losses[has_overflowed] = np.inf
