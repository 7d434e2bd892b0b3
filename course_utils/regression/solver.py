"""The MSE on standardized columns, and its minimization by gradient descent with momentum.

The target is centered too, so the optimal bias is 0 and only the weights are optimized.
"""

import math
from typing import NamedTuple

import numpy as np

from course_utils._internal.progress import track_progress
from course_utils._internal.validation import Array
from course_utils.descent import descend
from course_utils.optimizers import Momentum
from course_utils.problems import Problem
from course_utils.regression.samples import Samples

MAX_STEPS = 500_000  # a few seconds
STEPS_PER_CHUNK = 1000  # between convergence tests; only one chunk's trace is in memory
MAX_GRAM_CONDITION_NUMBER = 1e5  # above this, XᵀX has too few accurate digits
FALLBACK_CONDITION_NUMBER = 1e4  # what momentum is tuned for when convergence is out of reach


class GramObjective(Problem):
    """The MSE from XᵀX and Xᵀy alone, so a step costs the same for any number of rows."""

    def __init__(self, correlations: Array) -> None:
        self.names = tuple(f"w[{j}]" for j in range(len(correlations) - 1))
        self.hessian, self.linear_term = 2 * correlations[:-1, :-1], 2 * correlations[:-1, -1]
        self.eigenvalues = np.linalg.eigvalsh(self.hessian)

    def compute_loss(self, w: Array) -> Array:
        return np.maximum(1 + ((w @ self.hessian / 2 - self.linear_term) * w).sum(axis=-1), 0)

    def compute_gradient(self, w: Array) -> Array:
        return w.dot(self.hessian) - self.linear_term

    def solve_closed_form(self) -> Array:
        return np.linalg.solve(self.hessian, self.linear_term)


class QRObjective(GramObjective):
    """The same loss from the R factor. Computing the residuals first preserves more digits."""

    def __init__(self, r_factor: Array) -> None:
        super().__init__(r_factor.T @ r_factor)
        self.x, self.y = r_factor[:, :-1].copy(), r_factor[:, -1].copy()
        _, singular_values, right_vectors = np.linalg.svd(self.x)
        self.eigenvalues = 2 * singular_values[::-1] ** 2
        self.smallest_eigenvector = right_vectors[-1]

    def compute_loss(self, w: Array) -> Array:
        return ((w @ self.x.T - self.y) ** 2).sum(axis=-1)

    def compute_gradient(self, w: Array) -> Array:
        return 2 * (w.dot(self.x.T) - self.y).dot(self.x)

    def solve_closed_form(self) -> Array:
        return np.linalg.lstsq(self.x, self.y, rcond=0)[0]


def make_objective(samples: Samples) -> GramObjective:
    objective = GramObjective(samples.compute_correlations())
    if objective.eigenvalues[-1] > MAX_GRAM_CONDITION_NUMBER * objective.eigenvalues[0]:
        return QRObjective(samples.compute_r_factor())
    return objective


class Solution(NamedTuple):
    w: Array
    losses: Array
    lr: float
    momentum: float


def estimate_step_count(condition_number: float) -> int:
    """Optimal momentum multiplies the error by 1 - 2/√κ per step, and e⁻⁴⁵ is below float64's."""
    return math.ceil(45 * (math.sqrt(condition_number) + 1) / 2)


def minimize_with_momentum(objective: GramObjective) -> Solution:
    """Tune momentum to the Hessian's extreme eigenvalues, and run until the gradient vanishes."""
    low, high = objective.eigenvalues[0], objective.eigenvalues[-1] * 1.01  # a rounding margin
    if estimate_step_count(high / low) > MAX_STEPS:
        low = high / FALLBACK_CONDITION_NUMBER
    lr = float(4 / (high**0.5 + low**0.5) ** 2)
    momentum = float(((high**0.5 - low**0.5) / (high**0.5 + low**0.5)) ** 2)
    optimizer, step_count = Momentum(lr, momentum), estimate_step_count(high / low)
    w = np.zeros(len(objective.names))
    losses = [objective.loss(w[None])]
    for first_step in track_progress(range(0, step_count, STEPS_PER_CHUNK), "fitting"):
        trace = descend(objective, optimizer, w, min(STEPS_PER_CHUNK, step_count - first_step))
        w = trace.params[-1]
        optimizer.v = (trace.params[-2] - w) / lr  # the next chunk starts at the same velocity
        losses.append(trace.losses[1:])
        if np.linalg.norm(objective.gradient(w)) <= 1e-15 * low:
            break
    return Solution(w, np.concatenate(losses), lr, momentum)
