"""Many runs at once: the loop of `descend`, with an array where it had one number."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from course_utils._internal.history import check_memory_limit
from course_utils._internal.hyperparameters import UPPER_BOUNDS
from course_utils._internal.optimizer_contract import is_elementwise
from course_utils._internal.progress import track_progress
from course_utils._internal.validation import Array, as_array
from course_utils.descent import (
    Trace,
    has_diverged,
    make_gradient_function,
    run_optimizer_loop,
    validate_start,
)
from course_utils.optimizers import Optimizer
from course_utils.problems import Problem
from course_utils.schedules import Schedule


@dataclass(frozen=True, repr=False, eq=False)
class Sweep:
    """Traces with a leading axis of runs, and after it an axis of seeds if several were given."""

    params: Array  # (runs, [seeds,] steps + 1, d)
    losses: Array  # (runs, [seeds,] steps + 1)
    diverged: Array  # (runs, [seeds])
    name: str
    settings: dict[str, Array]  # what was swept: one value for each run

    def __len__(self) -> int:
        return len(self.losses)

    def __getitem__(self, index: int | tuple[int, int]) -> Trace:
        """One trace: `runs[i]`, or `runs[i, s]` where there are seeds."""
        if self.losses[index].ndim != 1:
            raise ValueError(
                f"index {index!r} does not select one trace. Use runs[run], or runs[run, seed] "
                "with several seeds."
            )
        return Trace(self.params[index], self.losses[index], bool(self.diverged[index]), self.name)

    def __repr__(self) -> str:
        return f"<{self.name}, {self.diverged.size} runs: {self.diverged.sum()} diverged>"

    @property
    def final_losses(self) -> Array:
        """Each run's last loss, and infinity where it diverged."""
        return np.where(self.diverged, np.inf, self.losses[..., -1])

    @property
    def best(self) -> int:
        """The index of the run with the lowest final loss, taking the median over seeds."""
        medians = np.median(self.final_losses.reshape(len(self), -1), axis=1)
        if np.isinf(medians).all():
            raise ValueError(
                f"All {len(self)} run(s) of {self.name} diverged, so none is best. "
                "Sweep smaller values of lr."
            )
        return int(medians.argmin())


def sweep(
    problem: Problem,
    optimizer: Callable[..., Optimizer],
    start: Any,
    steps: int,
    *,
    batch_size: int | None = None,
    schedule: Schedule | None = None,
    seed: int | Iterable[int] = 0,
    **settings: Any,
) -> Sweep:
    """Run `optimizer(**settings)` once for each value of the settings that are arrays.

    Arrays of settings pair up, and `start` may have a row for each run. With several seeds, every
    run is repeated on each seed's batches.
    """
    if not callable(optimizer):
        raise ValueError(
            f"optimizer must be the class itself, such as optimizers.Adam, but is {optimizer!r}."
        )
    start = validate_start(problem, start)
    swept = {k: _as_values(v, k) for k, v in settings.items() if k != "betas" and _is_sequence(v)}
    seeds = list(seed) if isinstance(seed, Iterable) else [seed]
    if not seeds:
        raise ValueError("seed is empty. Give an integer, or several such as range(5).")
    run_count = _count_runs(start, swept)
    shape = (len(seeds), run_count, start.shape[-1])
    check_memory_limit(shape, steps)
    starts = np.broadcast_to(start, shape)

    def run_group(seed_index: Any, run_index: Any) -> tuple[Array, Array]:
        """With two integers, one run. With other indexes, those runs in one array."""
        group_starts = starts[seed_index, run_index]
        values = {k: _select_values(v[run_index], group_starts.shape) for k, v in swept.items()}
        gradient = make_gradient_function(problem, batch_size, seeds[seed_index])
        instance = optimizer(**settings | values)
        return run_optimizer_loop(problem, gradient, instance, group_starts, steps, schedule)

    groups: list[tuple[Any, Any]]
    if is_elementwise(optimizer):
        groups = [(slice(None), indexes) for indexes in _group_runs(swept)]
    else:
        groups = list(product(range(len(seeds)), range(run_count)))
    if len(groups) == 1 and is_elementwise(optimizer):  # the usual case needs no copy
        params, losses = run_group(*groups[0])
    else:
        params, losses = np.empty((steps + 1, *shape)), np.empty((steps + 1, *shape[:-1]))
        for group in track_progress(groups, "sweeping"):
            params[:, *group], losses[:, *group] = run_group(*group)
    params, losses = params.swapaxes(0, 2), losses.swapaxes(0, 2)
    if not isinstance(seed, Iterable):
        params, losses = params[:, 0], losses[:, 0]
    return Sweep(params, losses, has_diverged(losses), getattr(optimizer, "__name__", "run"), swept)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def _as_values(values: Any, name: str) -> Array:
    """Floats for a continuous setting such as `lr`. A flag, count or name keeps its type."""
    if name in UPPER_BOUNDS or hasattr(values, "detach"):
        return as_array(values, name)
    return np.asarray(values)


def _count_runs(start: Array, swept: dict[str, Array]) -> int:
    shapes = {name: values.shape for name, values in swept.items()}
    if start.ndim > 1:
        shapes["start"] = start.shape[:-1]
    shape, *other_shapes = set(shapes.values()) or {(1,)}
    if other_shapes or len(shape) != 1 or shape == (0,):
        actual = ", ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise ValueError(f"Give one value for each run, in flat lists of one length: {actual}.")
    return shape[0]


def _group_runs(swept: dict[str, Array]) -> list[Any]:
    """The indexes of the runs that agree on every discrete setting, and so can share an array."""
    discrete = [values.tolist() for values in swept.values() if values.dtype.kind != "f"]
    if not discrete:
        return [slice(None)]
    groups = defaultdict(list)
    for index, key in enumerate(zip(*discrete)):
        groups[key].append(index)
    return list(groups.values())


def _select_values(values: Any, shape: tuple[int, ...]) -> Any:
    """One setting of a group of runs, as the optimizer's constructor takes it."""
    values = np.asarray(values)
    if values.ndim and values.dtype.kind == "f":
        # NumPy is fastest when both operands have the same shape.
        return np.broadcast_to(values[:, None], shape).copy()
    return values.item(0)
