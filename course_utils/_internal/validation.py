"""Convert arguments (lists, integer arrays, tensors) to validated float64 arrays."""

from numbers import Integral
from typing import Any

import numpy as np

Array = np.ndarray


def as_array(value: Any, name: str) -> Array:
    """`value` as a float64 array. It may share memory with `value`, so never write to it."""
    try:
        return np.asarray(_convert_tensors(value), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must hold numbers only, in rows of equal length ({error})."
        ) from None


def _convert_tensors(value: Any) -> Any:
    if hasattr(value, "detach"):
        return value.detach().cpu().double().numpy()
    if isinstance(value, list | tuple):
        return [_convert_tensors(item) for item in value]
    if value is None:
        raise TypeError("found None")  # NumPy would silently convert None to NaN
    return value


def as_finite(value: Any, name: str) -> Array:
    """Like `as_array`, but rejects NaN and infinity."""
    array = as_array(value, name)
    if not np.isfinite(array).all():
        first = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0]
        raise ValueError(
            f"{name} holds NaN or infinity, first at index {first.tolist()}. "
            "Remove or replace those values."
        )
    return array


def as_samples(x: Any, y: Any) -> tuple[Array, Array]:
    """Inputs of shape (n, features) and targets of shape (n,)."""
    x, y = as_finite(x, "x"), as_finite(y, "y")
    if x.ndim not in (1, 2):
        raise ValueError(f"x has shape {x.shape}. Give it shape (n,) or (n, features).")
    if y.ndim == 0 or y.shape[1:] not in ((), (1,)):
        raise ValueError(f"y has shape {y.shape}. Give one target a row: shape (n,) or (n, 1).")
    if len(x) != len(y):
        raise ValueError(f"x has {len(x)} rows and y has {len(y)}. Give one y for each row of x.")
    if len(x) == 0:
        raise ValueError("x and y are empty. Give at least one row.")
    return x.reshape(len(x), -1), y.reshape(-1)


def as_count(value: Any, name: str, minimum: int) -> int:
    """`value` as an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer, {minimum} or more, but is {value!r}.")
    return int(value)
