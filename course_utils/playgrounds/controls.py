"""Immutable specifications of controls. Each holds its current value."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self


@dataclass(frozen=True)
class Slider:
    """A number from `low` to `high`. `step` spaces the slider's stops, and never rounds a value."""

    label: str
    value: float
    low: float
    high: float
    step: float = 1
    _: KW_ONLY
    log: bool = False  # each stop multiplies the value by about 10 ** step
    digits: int = 2  # the significant digits of a log slider's stops
    integer: bool = False
    playable: bool = False  # adds a button that plays through the stops
    next_label: str = ""  # adds a button with this label, which moves to the next stop

    def with_value(self, value: Any) -> Self:
        """A copy at `value`, clamped to the limits as in ipywidgets."""
        if not hasattr(value, "__float__") or math.isnan(value):
            raise ValueError(f"{self.label!r} must be a number, but is {value!r}.")
        value = min(max(float(value), self.low), self.high)
        return replace(self, value=round(value) if self.integer else float(value))

    def extend_to(self, value: float) -> Self:
        """A copy at `value`, with the limits widened if they exclude it."""
        return replace(self, value=value, low=min(self.low, value), high=max(self.high, value))


@dataclass(frozen=True)
class Dropdown:
    """One of `options`."""

    label: str
    value: str
    options: Sequence[str]

    def with_value(self, value: Any) -> Self:
        if value not in self.options:
            raise ValueError(f"{self.label!r} must be one of {self.options}, but is {value!r}.")
        return replace(self, value=value)


@dataclass(frozen=True)
class Checkbox:
    """True or False."""

    label: str
    value: bool = False

    def with_value(self, value: Any) -> Self:
        if value not in (True, False):
            raise ValueError(f"{self.label!r} must be True or False, but is {value!r}.")
        return replace(self, value=bool(value))


Control = Slider | Dropdown | Checkbox
Controls = dict[str, Control]
