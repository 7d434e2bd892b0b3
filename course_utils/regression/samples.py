"""The columns of a fit, reduced block by block so that the table is never copied."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from course_utils._internal.linalg import compute_r_factor
from course_utils._internal.validation import Array

BLOCK_ROW_COUNT = 4096  # small enough to stay in the processor's cache
PRODUCT_ROW_COUNT = 512  # BLAS starts no threads for this size; they stall on a busy machine
MAX_PLOT_ROWS = 5000  # approximate


class Samples:
    """The rows with no missing value in `columns`, of which the last is the target."""

    def __init__(self, columns: dict[Any, Array]) -> None:
        self.columns = columns
        self.row_count = len(next(iter(columns.values())))
        self.complete_count = 0
        size, stride = len(columns), 1 + self.row_count // MAX_PLOT_ROWS
        origin, sums, products = np.zeros(size), np.zeros(size), np.zeros((size, size))
        plot_blocks = [np.empty((size, 0))]
        with np.errstate(all="ignore"):
            for block in self._iterate_blocks():
                plot_blocks.append(block[:, -self.complete_count % stride :: stride].copy())
                if not self.complete_count:
                    # Measured from a typical value, a large offset such as a year costs no digits.
                    origin = np.sort(block)[:, block.shape[1] // 2]
                block -= origin[:, None]
                sums += block.sum(axis=1)
                for start in range(0, block.shape[1], PRODUCT_ROW_COUNT):
                    part = block[:, start : start + PRODUCT_ROW_COUNT]
                    products += part @ part.T
                self.complete_count += block.shape[1]
            shift = sums / max(self.complete_count, 1)
            self.covariance = products / max(self.complete_count, 1) - np.outer(shift, shift)
        self.mean, self.std = origin + shift, np.sqrt(self.covariance.diagonal())
        self.plot_sample = np.hstack(plot_blocks)
        for name, std in zip(columns, self.std):
            if not np.isfinite(std):
                raise ValueError(
                    f"Column {name!r} contains infinity, or a number too large to square. "
                    "Correct it, or mark it as missing."
                )

    def _iterate_blocks(self) -> Iterator[Array]:
        """New arrays of shape (columns, rows)."""
        for start in range(0, self.row_count, BLOCK_ROW_COUNT):
            block = np.array(
                [column[start : start + BLOCK_ROW_COUNT] for column in self.columns.values()]
            )
            if np.isnan(block.min()):
                block = block[:, ~np.isnan(block).any(axis=0)]
            if block.size:
                yield block

    def describe_missing_values(self) -> str:
        """The number of missing values in each column that has any."""
        counts = {name: np.isnan(column).sum() for name, column in self.columns.items()}
        return ", ".join(f"{count:,} in {name!r}" for name, count in counts.items() if count)

    def compute_correlations(self) -> Array:
        """XᵀX, Xᵀy and yᵀy of the standardized columns, divided by n, in one matrix."""
        return self.covariance / np.outer(self.std, self.std)

    def compute_r_factor(self) -> Array:
        """R of the standardized [X, y]: its summed squared error is the data's MSE, for any w.

        It takes longer to compute than XᵀX, but loses half as many digits to rounding.
        """
        # The column of ones absorbs the rounding error in the means.
        blocks = (
            np.column_stack([np.ones(block.shape[1]), (block.T - self.mean) / self.std])
            for block in self._iterate_blocks()
        )
        return compute_r_factor(blocks, len(self.columns) + 1)[1:, 1:] / np.sqrt(
            self.complete_count
        )
