"""Data with a line through it."""

from typing import Any

from matplotlib.axes import Axes

from course_utils._internal.validation import as_array, as_samples
from course_utils.display.colors import COLORS
from course_utils.plots import layers
from course_utils.plots.style import get_or_create_axes
from course_utils.plots.text import label, legend


def fit(
    x: Any,
    y: Any,
    w: Any = None,
    *,
    residuals: bool = False,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The points, and the line with `w = [weight, bias]` if it is given."""
    x, y = as_samples(x, y)
    if x.shape[1] != 1:
        raise ValueError(f"x has {x.shape[1]} features, and this plot shows one. Try x[:, 0].")
    ax = get_or_create_axes(ax)
    size = 6 if len(y) < 500 else 2
    ax.plot(x[:, 0], y, "o", color=COLORS["black"], markersize=size, label="data")
    label(ax, title, "x", "y")
    if w is None:
        return ax
    parts = [as_array(part, "w").ravel() for part in w] if hasattr(w, "__len__") else []
    if [part.size for part in parts] != [1, 1]:
        raise ValueError(f"w must be two numbers, [weight, bias], but is {w!r}.")
    weight, bias = (float(part[0]) for part in parts)
    name = f"{weight:.3g} x {'−' if bias < 0 else '+'} {abs(bias):.3g}"
    layers.draw_fitted_line(ax, weight, bias, label=name)
    if not abs(weight) + abs(bias) < float("inf"):
        layers.draw_annotation(ax, "diverged: no line to draw")
    elif residuals:
        layers.draw_residuals(ax, x[:, 0], y, weight * x[:, 0] + bias, label="residuals")
    legend(ax)
    return ax
