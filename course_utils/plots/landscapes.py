"""The loss as a landscape over one or two parameters, with runs drawn on it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from course_utils._internal.validation import Array, as_array
from course_utils.descent import Trace
from course_utils.display.colors import COLORS
from course_utils.plots import layers
from course_utils.plots.runs import style_runs
from course_utils.plots.style import figure, get_or_create_axes
from course_utils.plots.text import label, legend
from course_utils.problems import Problem, View

CONTOUR_COLORMAP = LinearSegmentedColormap.from_list("height", ["#ffffff", "#c5cfd9"])
Paths = list[tuple[Array, dict[str, Any]]]


def curve(
    problem: Problem,
    runs: Any = None,
    *,
    view: View | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The loss of a one-parameter problem, with each run's iterates on it."""
    paths = get_paths(problem, runs, dimensions=1)
    view = view or compute_view(problem, runs)
    ax = get_or_create_axes(ax)
    w = np.linspace(*view[0], 300)
    ax.plot(w, problem.loss(w[:, None]), color=COLORS["grey"], linewidth=2)
    ax.set(xlim=view[0], ylim=ax.get_ylim())
    _draw_paths(ax, [(_get_curve_points(problem, params), style) for params, style in paths])
    label(ax, title, problem.names[0], "loss")
    legend(ax)
    return ax


def _get_curve_points(problem: Problem, params: Array) -> Array:
    """The points (w, loss) of a one-parameter run."""
    with np.errstate(all="ignore"):
        return np.column_stack([params, problem.loss(params)])


def contours(
    problem: Problem,
    runs: Any = None,
    *,
    view: View | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Contours of a two-parameter loss: lower is lighter, ★ is a minimum, ○ is where a run starts.

    `runs` is a trace or an array of points, a list of traces, or a dict from label to either.
    """
    paths = get_paths(problem, runs, dimensions=2)
    view = view or compute_view(problem, runs)
    ax = get_or_create_axes(ax)
    x, y, z = _evaluate_grid(problem, view, 160)
    # Quantiles give each band a fixed fraction of the area, whatever the scale of the loss.
    levels = np.unique(np.nanquantile(z, np.linspace(0, 1, 13) ** 2.2))
    if len(levels) > 2:
        ax.contourf(x, y, z, levels, colors=CONTOUR_COLORMAP(np.linspace(0, 1, len(levels) - 1)))
        ax.contour(x, y, z, levels[1:-1], colors="#98a4b0", linewidths=0.6, linestyles="-")
    ax.set(xlim=view[0], ylim=view[1])
    for w in problem.minima:
        layers.draw_markers(ax, w[0], w[1], "black", marker="*", markersize=16, zorder=2.5)
    _draw_paths(ax, paths)
    label(ax, title, *problem.names)
    legend(ax)
    return ax


def surface(
    problem: Problem,
    runs: Any = None,
    *,
    view: View | None = None,
    title: str | None = None,
    ax: Any = None,
) -> Axes:
    """A two-parameter loss in 3-D. An `ax` must have been made with `projection="3d"`."""
    paths = get_paths(problem, runs, dimensions=2)
    view = view or compute_view(problem, runs)
    if ax is None:
        ax = figure(subplot_kw={"projection": "3d"}, figsize=(7.5, 5))[1]
    elif ax.name != "3d":
        raise ValueError(f'ax has projection {ax.name!r}. Make it with projection="3d".')
    ax.computed_zorder = False  # or the surface hides the paths that lie on it
    ax.plot_surface(*_evaluate_grid(problem, view, 36), cmap="cividis_r", alpha=0.55, linewidth=0)
    low, high = np.array(view).T
    for params, style in paths:
        is_inside = ((params >= low) & (params <= high)).all(axis=1)
        params = np.where(is_inside[:, None], params, np.nan)
        ax.plot(*params.T, problem.loss(params), marker=".", zorder=3, **style)
    label(ax, title, *problem.names)
    ax.set_zlabel("loss", fontsize=12, labelpad=8)
    ax.locator_params(nbins=4)
    ax.set_box_aspect(None, zoom=0.88)
    legend(ax)
    return ax


def get_paths(problem: Problem, runs: Any, dimensions: int) -> Paths:
    """Each run's points and the keywords that draw them."""
    if len(problem.names) != dimensions:
        raise ValueError(
            f"problem has {len(problem.names)} parameter(s), and this plot shows {dimensions}. "
            "Use plots.curve for one, plots.contours for two and plots.losses for any number."
        )
    paths = [(_get_points(run, dimensions), style) for run, style in style_runs(runs)]
    if any(points.shape[1:] != (dimensions,) or not len(points) for points, _ in paths):
        raise ValueError(f"runs must be traces of this problem, or of shape (steps, {dimensions}).")
    return paths


def _get_points(run: Any, dimensions: int) -> Array:
    points = run.params if isinstance(run, Trace) else as_array(run, "runs")
    return points[:, None] if points.ndim == dimensions == 1 else points


def compute_view(problem: Problem, runs: Any) -> View:
    """The problem's own view, widened to hold each run, or just its start if it diverged."""
    low, high = np.array(problem.view).T
    extents = [low[None], high[None]]
    for run, _ in style_runs(runs):
        points = _get_points(run, len(low))
        is_bounded = (abs(points - points[0]) < 3 * (high - low + abs(points[0]))).all()
        points = points if is_bounded and not getattr(run, "diverged", False) else points[:1]
        extents += [points - 0.03 * (high - low), points + 0.03 * (high - low)]
    corners = np.concatenate(extents)
    return tuple(zip(np.nanmin(corners, axis=0), np.nanmax(corners, axis=0)))


def _evaluate_grid(problem: Problem, view: View, size: int) -> tuple[Array, Array, Array]:
    x, y = np.meshgrid(*(np.linspace(low, high, size) for low, high in view))
    with np.errstate(all="ignore"):
        z = problem.loss(np.stack([x, y], axis=-1))
    return x, y, np.where(np.isfinite(z), z, np.nan)


def _draw_paths(ax: Axes, paths: Paths) -> None:
    for points, style in paths:
        layers.draw_path(ax, points, **style)
        layers.draw_start_marker(ax, points[0])
