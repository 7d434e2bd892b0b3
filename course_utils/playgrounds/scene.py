"""What a playground shows, as plain data in the coordinates of its axes."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from course_utils._internal.tracebacks import format_error
from course_utils._internal.validation import Array
from course_utils.display.colors import COLORS

# A line style is a dict in matplotlib's notation, like those from `get_line_style`.
Style = dict[str, Any]
DOTTED, DASHED = (0, (1, 1.65)), (0, (3.7, 1.6))
TEXT_COLOR = "currentColor"  # dark in a light theme, and light in a dark theme
MAX_MARKED_POINTS = 41  # on a longer path, a marker at each step would hide the line


class Status(NamedTuple):
    """The text under the figure, and whether the goal is reached. `kind` identifies the case."""

    text: str
    reached: bool = False
    kind: str = ""

    @classmethod
    def from_error(cls, error: Exception) -> Self:
        return cls(format_error(error), kind="error")


@dataclass(frozen=True)
class Axis:
    """An axis with fixed limits. `ticks` maps values to labels, and defaults to round numbers."""

    label: str
    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    ticks: dict[float, str] | None = None


@dataclass(frozen=True, eq=False)
class Mark:
    """Points of shape (n, 2), drawn as a line, as markers, or as both. Sizes are in pixels."""

    name: str
    points: Array
    color: str = TEXT_COLOR
    linewidth: float = 0
    linestyle: Any = "-"
    marker: str = ""  # "circle", "square", "triangle" or "star"
    size: float = 9
    hollow: bool = False
    label: str = ""  # the entry in the legend, if any


@dataclass(frozen=True, eq=False)
class Contours:
    """For each level, the polygons around the region above it, from 0 to 1 across a panel."""

    levels: Sequence[Sequence[Array]] = ()


@dataclass
class Panel:
    """A pair of axes. Marks are drawn in order, and clipped to the axes."""

    title: str
    x: Axis
    y: Axis
    _: KW_ONLY
    contours: Contours = Contours()
    equal_aspect: bool = False
    marks: list[Mark] = field(default_factory=list)
    note: str = ""  # a few words at the top, such as "diverged"

    def add_line(self, name: str, x: Any, y: Any, linewidth: float = 2, **style: Any) -> None:
        """A line through the points (x, y). NaN leaves a gap."""
        self.marks.append(Mark(name, _stack_points(x, y), linewidth=linewidth, **style))

    def add_points(self, name: str, x: Any, y: Any, marker: str = "circle", **style: Any) -> None:
        self.marks.append(Mark(name, _stack_points(x, y), marker=marker, **style))

    def add_series(self, name: str, values: Array, **style: Any) -> None:
        """A line of `values` against their indices."""
        self.add_line(name, np.arange(len(values)), values, **style)

    def add_path(self, name: str, points: Array, **style: Any) -> None:
        """An optimizer's path, with a marker at every step or, if it is long, at the last."""
        x, y = points.T
        if len(points) <= MAX_MARKED_POINTS:
            self.add_line(name, x, y, marker="circle", size=5.5, **style)
        else:
            self.add_line(name, x, y, **style)
            self.add_points(f"{name} end", x[-1], y[-1], color=style["color"])

    def add_start(self, x: float, y: float) -> None:
        """The ring at the start of a run."""
        self.add_points("start", x, y, size=14, hollow=True)

    def add_minima(self, minima: Sequence[Sequence[float]]) -> None:
        x, y = np.reshape(minima, (-1, 2)).T
        self.add_points("minima", x, y, marker="star", size=17)

    def add_straight_line(self, name: str, slope: float, intercept: float, **style: Any) -> None:
        x = np.array([self.x.low, self.x.high])
        self.add_line(name, x, slope * x + intercept, **style)

    def add_horizontal_line(self, name: str, y: float, **style: Any) -> None:
        self.add_line(name, [self.x.low, self.x.high], y, **style)

    def add_vertical_line(self, name: str, x: float, **style: Any) -> None:
        self.add_line(name, x, [self.y.low, self.y.high], **style)


class Scene(NamedTuple):
    panels: Sequence[Panel]
    status: Status


GOAL_STYLE: Style = {"color": COLORS["green"], "linestyle": DOTTED}


def _stack_points(x: Any, y: Any) -> Array:
    points = np.empty((np.broadcast(x, y).size, 2))
    points[:, 0], points[:, 1] = x, y
    return points
