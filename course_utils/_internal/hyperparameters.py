"""Validate an optimizer's hyperparameters, so that optimizers.py holds only the update rules."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from course_utils._internal.validation import as_array

# Each hyperparameter lies in [0, bound). The decay rate of a moving average must stay below 1.
UPPER_BOUNDS = {
    "lr": np.inf,
    "eps": np.inf,
    "weight_decay": np.inf,
    "momentum": np.inf,
    "alpha": 1.0,
    "betas": 1.0,
}


def validate_hyperparameter(name: str, value: Any) -> Any:
    """`value` as a float or an array, if it is in the range of the hyperparameter `name`."""
    array, bound = as_array(value, name), UPPER_BOUNDS[name]
    is_invalid = ~((array >= 0) & (array < bound))
    if is_invalid.any():
        expected = "finite and 0 or more" if bound == np.inf else "0 or more and below 1"
        raise ValueError(f"{name} must be {expected}, but is {array[is_invalid][0]}.")
    if name == "betas":
        if array.shape != (2,):
            raise ValueError(f"betas must be two numbers, such as (0.9, 0.999), not {value!r}.")
        return tuple(array.tolist())
    return array if array.ndim else float(array)


def validate_hyperparameters[Class: type](cls: Class) -> Class:
    """A class decorator: validate the hyperparameters in `__init__`, and show them in `repr`."""
    original_init: Callable[..., None] = cls.__init__  # type: ignore[misc]

    @wraps(original_init)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        original_init(self, *args, **kwargs)
        for name in UPPER_BOUNDS.keys() & vars(self).keys():
            setattr(self, name, validate_hyperparameter(name, getattr(self, name)))

    def __repr__(self: Any) -> str:
        pairs = (f"{name}={value}" for name, value in vars(self).items() if name in UPPER_BOUNDS)
        return f"{type(self).__name__}({', '.join(pairs)})"

    cls.__init__, cls.__repr__ = __init__, __repr__  # type: ignore[misc, method-assign, assignment]
    return cls
