"""The inputs of a run, and their scale."""

from functools import cached_property

import numpy as np

from course_utils._internal.validation import Array
from course_utils.diagnostics.metrics.structure import RunStructure

LARGE_SCALE = 20  # default initializations and learning rates assume features of about 1
SMALL_STD = 0.1  # gives a curvature 100 times below that of a standardized feature
CONSTANT_TOLERANCE = 1e-12  # relative; less variation in a column is float64 rounding error


class FeatureMetrics:
    def __init__(self, structure: RunStructure) -> None:
        self._structure = structure

    @cached_property
    def matrix(self) -> Array | None:
        """The sampled rows of all passes, if they are finite and have the same columns."""
        comparisons = self._structure.comparisons
        blocks = [c.features[: len(c.prediction)] for c in comparisons if c.features is not None]
        if not blocks or len(blocks) < len(comparisons) or len({b.shape[1] for b in blocks}) > 1:
            return None
        matrix = np.vstack(blocks)
        return matrix if np.isfinite(matrix).all() else None

    @cached_property
    def max_scale(self) -> float:
        """The largest root mean square of a column, or 0 if the features are unknown."""
        return 0 if self.matrix is None else float(np.sqrt(np.mean(self.matrix**2, axis=0)).max())

    @cached_property
    def condition_numbers(self) -> tuple[float, float] | None:
        """Those of a linear model's Hessian, with raw and with standardized features."""
        if (matrix := self.matrix) is None:
            return None
        raw = np.column_stack([matrix[:, np.ptp(matrix, axis=0) > 0], np.ones(len(matrix))])
        standardized = make_design_matrix(matrix)
        return float(np.linalg.cond(raw) ** 2), float(np.linalg.cond(standardized) ** 2)

    @cached_property
    def is_badly_scaled(self) -> bool:
        if (matrix := self.matrix) is None:
            return False
        stds = matrix.std(axis=0)
        is_large = np.abs(matrix).mean(axis=0).max() > LARGE_SCALE
        return bool(is_large or stds[stds > 0].min() < SMALL_STD)


def make_design_matrix(features: Array) -> Array:
    """The non-constant columns of `features`, standardized, and a column of ones."""
    varying = features[:, features.std(axis=0) > CONSTANT_TOLERANCE * np.abs(features).max(axis=0)]
    standardized = (varying - varying.mean(axis=0)) / varying.std(axis=0)
    return np.column_stack([standardized, np.ones(len(features))])
