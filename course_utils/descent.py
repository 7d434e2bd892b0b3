"""The loop of gradient descent, and the trace that it records."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from course_utils._internal.history import History
from course_utils._internal.optimizer_contract import (
    make_scheduler,
    validate_optimizer,
    validate_step_result,
)
from course_utils._internal.validation import Array, as_count, as_finite
from course_utils.optimizers import Optimizer
from course_utils.problems import LeastSquares, Problem
from course_utils.schedules import Schedule

# Bounds for `has_diverged`. An increase is measured from the initial loss.
GROWING_INCREASE = 9  # times the initial loss, so the final loss is ten times the initial one
GROWTH_FACTOR = 3  # times the largest increase in the first half of the run
EXTREME_INCREASE = 1e9  # times the initial loss: diverged even if it is no longer growing
ROUNDING_INCREASE = 1e-20  # a run that starts at a loss of 0 may rise this much by rounding


@dataclass(frozen=True, repr=False, eq=False)
class Trace:
    """One run. Row 0 is the start. Where a run overflowed, params are NaN and losses infinite."""

    params: Array  # (steps + 1, d)
    losses: Array  # (steps + 1,), always on all the data
    diverged: bool
    name: str  # the optimizer's, which selects the run's color in plots

    def __repr__(self) -> str:
        end = "diverged" if self.diverged else f"loss {self.losses[0]:.4g} to {self.losses[-1]:.4g}"
        return f"<{self.name}, {len(self.losses) - 1} steps: {end}>"


def descend(
    problem: Problem,
    optimizer: Optimizer,
    start: Any,
    steps: int,
    *,
    batch_size: int | None = None,
    schedule: Schedule | None = None,
    seed: int = 0,
) -> Trace:
    """Take `steps` steps from `start`. Neither `start` nor `optimizer` is changed.

    With `batch_size`, each step sees that many rows, reshuffled every epoch from `seed`.
    With `schedule`, step t uses the learning rate `optimizer.lr * schedule(t)`.
    """
    w = validate_start(problem, start)
    if w.ndim != 1:
        raise ValueError(f"start has shape {w.shape}. Give one point, of shape {w.shape[-1:]}.")
    gradient = make_gradient_function(problem, batch_size, seed)
    optimizer = copy.deepcopy(optimizer)
    params, losses = run_optimizer_loop(problem, gradient, optimizer, w, steps, schedule)
    return Trace(params, losses, bool(has_diverged(losses)), type(optimizer).__name__)


def run_optimizer_loop(
    problem: Problem,
    gradient: Callable[[Array], Array],
    optimizer: Optimizer,
    start: Array,
    steps: int,
    schedule: Schedule | None,
) -> tuple[Array, Array]:
    """Parameters (steps + 1, ..., d) and losses (steps + 1, ...) of one run or many at once."""
    w, shape = start.copy(), start.shape
    validate_optimizer(optimizer, shape)
    set_lr = None if schedule is None else make_scheduler(optimizer, schedule)
    history = History(problem.compute_loss, start, steps)
    params = history.params
    with np.errstate(all="ignore"):  # overflow is a result here, and the trace reports it
        for t in history.iter_steps():
            if set_lr:
                set_lr(t)
            grad = gradient(w)
            w = optimizer.step(w, grad)
            if type(w) is not np.ndarray or w.shape != shape:
                w = validate_step_result(w, shape)
            params[t + 1] = w
    return params, history.losses


def validate_start(problem: Problem, start: Any) -> Array:
    """`start` as an array whose last axis has one entry for each parameter of `problem`."""
    if not isinstance(problem, Problem):
        raise ValueError(
            "problem must be one from course_utils.problems, such as problems.Rosenbrock(), but "
            f"is a {type(problem).__name__}. For your own loss, use problems.FromTorch."
        )
    return problem.validate_points(as_finite(start, "start"), "start")


def iter_batches(row_count: int, batch_size: int, seed: int) -> Iterator[Array]:
    """The row indexes of one mini-batch after another. An epoch's last batch may be smaller."""
    rng = np.random.default_rng(as_count(seed, "seed", minimum=0))
    while True:
        order = rng.permutation(row_count)
        for first in range(0, row_count, batch_size):
            yield order[first : first + batch_size]


def make_gradient_function(
    problem: Problem, batch_size: int | None, seed: int | list[int]
) -> Callable[[Array], Array]:
    """The function that gives each step its gradient. A list of seeds gives a batch for each."""
    if batch_size is None:
        return problem.compute_gradient
    if not isinstance(problem, LeastSquares):
        raise ValueError(
            f"batch_size={batch_size!r} needs a problem with rows of data, and "
            f"{type(problem).__name__} has none. Leave batch_size out."
        )
    row_count, batch_size = len(problem.targets), as_count(batch_size, "batch_size", minimum=1)
    if isinstance(seed, list):
        streams = [iter_batches(row_count, batch_size, one_seed) for one_seed in seed]
        batches: Iterator[Array] = map(np.array, zip(*streams))
    else:
        batches = iter_batches(row_count, batch_size, seed)
    return lambda w: problem.compute_batch_gradient(w, next(batches))


def has_diverged(losses: Array) -> Array:
    """Whether each curve along the last axis overflowed, or is far above its start and growing.

    A run that jumps up and then settles or oscillates, as RMSprop's often do, has not diverged.
    """
    with np.errstate(all="ignore"):
        initial, final = losses[..., 0], losses[..., -1]
        increase = final - initial
        early_increase = losses[..., : (losses.shape[-1] + 1) // 2].max(axis=-1) - initial
        is_high = increase > GROWING_INCREASE * abs(initial) + ROUNDING_INCREASE
        is_growing = increase > GROWTH_FACTOR * early_increase
        is_extreme = increase > EXTREME_INCREASE * np.maximum(abs(initial), 1)
    return ~np.isfinite(final) | (is_high & is_growing) | is_extreme
