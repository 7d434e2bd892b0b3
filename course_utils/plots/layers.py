"""The artists that figures and animations share.

A layer draws inside the limits that its axes already have, and never changes them.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from course_utils._internal.validation import Array
from course_utils.display.colors import COLORS


def draw_line(ax: Axes, x: Any, y: Any, **style: Any) -> Line2D:
    """`ax.plot` for fixed limits, at a third of the cost."""
    artist = Line2D(x, y, **style)
    ax.add_artist(artist)
    return artist


def draw_markers(ax: Axes, x: Any, y: Any, color: str, marker: str = "o", **style: Any) -> Line2D:
    """One marker or many, above the lines."""
    marker_style = {
        "markersize": 9,
        "markeredgecolor": "white",
        "linestyle": "",
        "zorder": 4,
    } | style
    return draw_line(
        ax, np.atleast_1d(x), np.atleast_1d(y), color=color, marker=marker, **marker_style
    )


def draw_path(ax: Axes, points: Array, **style: Any) -> Line2D:
    """A line through `points` of shape (n, 2), cut off after its last point near the axes."""
    low, high = np.array([ax.get_xlim(), ax.get_ylim()]).T
    is_near = (abs(points - (low + high) / 2) < 50 * abs(high - low)).all(axis=1)
    if not is_near.all():
        # Drawing to 1e300 overflows. Scale each distant point toward the center.
        points = points[: np.flatnonzero(is_near).max(initial=-1) + 2] - (low + high) / 2
        overshoot = np.abs(points / (50 * (high - low))).max(axis=1, keepdims=True)
        points = points / np.maximum(overshoot, 1) + (low + high) / 2
    marks_every_step = len(points) <= 41
    marker_style = {
        "marker": "o",
        "markersize": 4 if marks_every_step else 7,
        "markevery": None if marks_every_step else [-1],
    }
    return draw_line(ax, points[:, 0], points[:, 1], **marker_style | {"zorder": 3} | style)


def draw_start_marker(ax: Axes, point: Any, **style: Any) -> Line2D:
    """A ring at the first point of a run."""
    ring = {"markerfacecolor": "white", "markeredgecolor": "black", "markeredgewidth": 2}
    style = {**ring, "markersize": 10, **style}
    return draw_markers(ax, point[0], point[1], "black", **style)


def draw_series(ax: Axes, values: Array, x: Any = None, **style: Any) -> Line2D:
    """Values against the step, or against `x`. Those far outside the axes are clipped."""
    low, high = ax.get_ylim()
    if ax.get_yscale() == "log":
        low, high = low / 1e3, high * 1e3
    else:
        low, high = low - 3 * (high - low), high + 3 * (high - low)
    x = np.arange(len(values)) if x is None else x
    return draw_line(ax, x, np.clip(values, low, high), **style)


def draw_fitted_line(ax: Axes, w: float, b: float, **style: Any) -> Line2D:
    """The line w·x + b across the axes."""
    x = np.array(ax.get_xlim())
    y = np.clip(w * x + b, -1e12, 1e12)
    return draw_line(ax, x, y, **{"color": COLORS["blue"], "linewidth": 2.5} | style)


def draw_residuals(ax: Axes, x: Array, y: Array, predicted: Array, **style: Any) -> Line2D:
    """A segment from each point to its prediction."""
    separator = np.full(len(x), np.nan)  # NaN breaks the line, so one artist draws all segments
    ends = np.column_stack([y, predicted, separator]).ravel()
    default_style = {"color": COLORS["red"], "linewidth": 1.5, "zorder": 1}
    return draw_line(ax, np.repeat(x, 3), ends, **default_style | style)


def draw_annotation(ax: Axes, text: str) -> None:
    """A few words, such as "diverged", in the top right corner."""
    box = {"facecolor": "white", "edgecolor": COLORS["red"], "pad": 3}
    ax.text(
        0.98, 0.97, text, transform=ax.transAxes, ha="right", va="top", size=12, bbox=box, zorder=9
    )
