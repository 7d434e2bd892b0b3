"""Find the features that are linear combinations of others."""

from typing import Any

import numpy as np

from course_utils._internal.validation import Array
from course_utils.regression.samples import Samples
from course_utils.regression.solver import GramObjective, QRObjective

MIN_RELATIVE_WEIGHT = 1e-6  # a smaller component of a null vector is rounding error


def is_collinear(objective: GramObjective, samples: Samples) -> bool:
    """Whether the Hessian's smallest eigenvalue is 0 to within rounding error."""
    if not isinstance(objective, QRObjective):
        return False
    # A column far from 0 was rounded more coarsely, relative to its standard deviation.
    offsets = (abs(samples.mean) / samples.std)[:-1]
    tolerance = 1e-13 + 1e-15 * abs(objective.smallest_eigenvector) @ offsets
    return bool(objective.eigenvalues[0] <= tolerance**2 * objective.eigenvalues[-1])


def format_collinear_features(objective: GramObjective, samples: Samples) -> str:
    """The features in the eigenvector of the Hessian's smallest eigenvalue."""
    if not isinstance(objective, QRObjective):
        return "the features"
    names = list(samples.columns)
    return ", ".join(repr(names[j]) for j in _find_support(objective.smallest_eigenvector))


def find_redundant_feature(samples: Samples) -> tuple[Any, list[Any]]:
    """One feature to leave out of a collinear set, and the features that determine it."""
    r_factor, names = samples.compute_r_factor()[:, :-1], list(samples.columns)
    # R's diagonal holds each column's distance from the span of the columns before it.
    distances = abs(r_factor.diagonal())
    last = np.argmax(distances <= max(1e-9, distances.min()))
    null_vector = np.linalg.svd(r_factor[:, : last + 1])[2][-1]
    support = _find_support(null_vector)
    # A total has the opposite sign to all its parts. With no total, the last column goes.
    is_positive = null_vector[support] > 0
    totals = [j for j, sign in zip(support, is_positive) if (is_positive == sign).sum() == 1]
    redundant = (totals or support)[-1]
    return names[redundant], [names[j] for j in support if j != redundant]


def _find_support(vector: Array) -> list[int]:
    return np.flatnonzero(abs(vector) > MIN_RELATIVE_WEIGHT * abs(vector).max()).tolist()
