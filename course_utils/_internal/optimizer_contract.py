"""Enforce the contract of `optimizers.Optimizer`, with errors that name what breaks it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from course_utils._internal.hyperparameters import validate_hyperparameter
from course_utils._internal.validation import Array, as_array
from course_utils.schedules import Schedule


def is_elementwise(optimizer_class: Any) -> bool:
    """Whether the class itself is `@elementwise`: a subclass may have changed `step`."""
    return isinstance(optimizer_class, type) and "is_elementwise" in vars(optimizer_class)


def validate_optimizer(optimizer: Any, shape: tuple[int, ...]) -> None:
    """Raise a ValueError unless `optimizer` can update parameters of `shape`."""
    if isinstance(optimizer, type) or not hasattr(optimizer, "step"):
        raise ValueError(
            "optimizer must be an object with step(w, grad), such as optimizers.SGD(lr=0.1), "
            f"but is {optimizer!r}. If that is a class, call it with a learning rate."
        )
    if hasattr(optimizer, "param_groups"):
        raise ValueError(
            f"optimizer is torch.optim's {type(optimizer).__name__}. "
            "Use one from course_utils.optimizers."
        )
    lr_shape = np.shape(validate_hyperparameter("lr", getattr(optimizer, "lr", 0)))
    if lr_shape not in ((), (1,), shape[-1:], shape):
        raise ValueError(
            f"lr has shape {lr_shape}. Give one learning rate, or one for each of the "
            f"{shape[-1]} parameter(s). To try many learning rates, use sweep."
        )


def make_scheduler(optimizer: Any, schedule: Schedule) -> Callable[[int], None]:
    """A function that sets `optimizer.lr` to its initial value times `schedule(t)`."""
    if not callable(schedule):
        raise ValueError(
            "schedule must be a function of the step, such as schedules.cosine(100), "
            f"but is {schedule!r}."
        )
    if not hasattr(optimizer, "lr"):
        name = type(optimizer).__name__
        raise ValueError(f"schedule needs the learning rate in self.lr, and {name} has no lr.")
    initial_lr = validate_hyperparameter("lr", optimizer.lr)

    def set_lr(t: int) -> None:
        factor = schedule(t)
        if factor is None or not 0 <= factor < math.inf:
            raise ValueError(f"schedule({t}) is {factor}. Return a finite number, 0 or more.")
        optimizer.lr = initial_lr * factor

    return set_lr


def validate_step_result(result: Any, shape: tuple[int, ...]) -> Array:
    """What `optimizer.step` returned, as an array of `shape`."""
    if result is None or result is ...:
        text = "None" if result is None else "`...`"
        raise ValueError(f"optimizer.step returned {text}. End it with `return` and the new w.")
    w = as_array(result, "The result of optimizer.step")
    if w.shape != shape:
        raise ValueError(
            f"optimizer.step returned shape {w.shape} for a w of shape {shape}. "
            "Return the new w alone, with one number for each parameter."
        )
    return w
