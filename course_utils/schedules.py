"""Learning-rate schedules. Step t, counted from 0, uses the learning rate `lr * schedule(t)`."""

import math
from collections.abc import Callable

from course_utils._internal.validation import as_count

Schedule = Callable[[int], float]


def _validate_fraction(value: float, name: str) -> None:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} multiplies lr and must be from 0 to 1, but is {value!r}.")


def constant() -> Schedule:
    """Keep the learning rate constant."""
    return lambda t: 1.0


def step_decay(step_size: int, gamma: float = 0.1) -> Schedule:
    """Multiply the learning rate by `gamma` after every `step_size` steps, like `StepLR`."""
    as_count(step_size, "step_size", minimum=1)
    _validate_fraction(gamma, "gamma")
    return lambda t: gamma ** (t // step_size)


def exponential(gamma: float) -> Schedule:
    """Multiply the learning rate by `gamma` after every step, like `ExponentialLR`."""
    return step_decay(1, gamma)


def cosine(steps: int, floor: float = 0.0) -> Schedule:
    """Decay along half a cosine to `floor` times lr, like `CosineAnnealingLR`.

    After `steps` steps it stays at the floor, where PyTorch's would increase again.
    """
    as_count(steps, "steps", minimum=1)
    _validate_fraction(floor, "floor")
    return lambda t: floor + (1 - floor) * (1 + math.cos(math.pi * min(t / steps, 1))) / 2


def warmup(steps: int, start: float = 0.1, then: Schedule | None = None) -> Schedule:
    """Increase from `start` times lr, like `LinearLR`; `then` continues from its own step 0."""
    as_count(steps, "steps", minimum=1)
    _validate_fraction(start, "start")
    next_schedule = then or constant()
    return lambda t: start + (1 - start) * t / steps if t < steps else next_schedule(t - steps)
