"""The loss against the step, and the final loss against the learning rate."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from course_utils._internal.validation import Array, as_array
from course_utils.descent import Trace, has_diverged
from course_utils.plots import layers
from course_utils.plots.runs import style_runs
from course_utils.plots.style import get_or_create_axes
from course_utils.plots.text import label, legend
from course_utils.sweeps import Sweep


def losses(
    runs: Any,
    *,
    floor: float = 0.0,
    log: bool = True,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Loss curves of a trace or list of losses, a small sweep, a list of traces, or a dict.

    `floor` is subtracted first: give the lowest possible loss to see the final convergence.
    """
    lines, visible_values = [], []
    for run, style in style_runs(runs):
        values = run.losses if isinstance(run, Trace) else as_array(run, "runs").squeeze()
        if values.ndim > 1 or values.size == 0:
            raise ValueError("runs must be traces or lists of losses. Put several in a dict.")
        values = np.atleast_1d(values)
        diverged = has_diverged(values)
        if diverged and not isinstance(run, Trace):
            style["label"] = f"{style['label']} (diverged)".strip()
        values = values - floor
        lines.append((values, style))
        # A diverged run would flatten the others, so only its first steps set the limits.
        visible_values.append(values[values <= 1e3 * abs(values[0])] if diverged else values)
    if not lines:
        raise ValueError("runs is empty. Give at least one trace or list of losses.")
    ax = get_or_create_axes(ax)
    _set_y_limits(ax, np.concatenate(visible_values), log)
    ax.set_xlim(0, max(2, *(len(values) for values, _ in lines)) - 1)
    ax.locator_params(axis="x", integer=True, nbins=6)
    for values, style in lines:
        layers.draw_series(ax, values, **style)
    _hide_dense_minor_ticks(ax)
    label(ax, title, "step", "loss above the minimum" if floor else "loss")
    legend(ax)
    return ax


def rate_sweep(
    sweeps: Any, *, floor: float = 0.0, title: str | None = None, ax: Axes | None = None
) -> Axes:
    """The final loss against the learning rate, for a sweep over `lr`, or a list or dict of them.

    With several seeds, the line is the median and the band runs from the best to the worst.
    `floor` is subtracted first, as in `losses`. Crosses along the top mark runs that diverged.
    """
    pairs = style_runs(sweeps, split_sweeps=False)
    if not pairs or not all(isinstance(s, Sweep) and "lr" in s.settings for s, _ in pairs):
        raise ValueError("sweeps must come from sweep(..., lr=[several values]).")
    ax = get_or_create_axes(ax)
    finals = np.concatenate([runs.final_losses.ravel() for runs, _ in pairs]) - floor
    starts = np.concatenate([runs.losses[..., 0].ravel() for runs, _ in pairs]) - floor
    _set_y_limits(ax, np.append(finals[finals <= 10 * abs(starts).max()], starts), log=True)
    ax.set_xscale("log")
    low, high = ax.get_ylim()
    for row, (runs, style) in enumerate(pairs):
        order = runs.settings["lr"].argsort()
        learning_rates, final = (
            runs.settings["lr"][order],
            runs.final_losses.reshape(len(runs), -1)[order],
        )
        is_diverged = np.isinf(np.median(final, axis=1))
        final = np.clip(final - floor, low - abs(low) / 2, high + abs(high) * 1e3)
        ax.plot(learning_rates, np.median(final, axis=1), **style)
        if final.shape[1] > 1:
            band = {"color": style["color"], "alpha": 0.2, "linewidth": 0}
            ax.fill_between(learning_rates, final.min(axis=1), final.max(axis=1), **band)
        height = np.full(is_diverged.sum(), 0.985 - 0.03 * row)
        cross = {"color": style["color"], "markersize": 4.5, "transform": ax.get_xaxis_transform()}
        ax.plot(learning_rates[is_diverged], height, "x", **cross)
    if np.isinf(finals).any():
        ax.plot([], [], "kx", label="diverged")
    step_text = f"after {pairs[0][0].losses.shape[-1] - 1:,} steps"
    label(
        ax,
        title,
        "learning rate",
        f"loss above the minimum\n{step_text}" if floor else f"loss {step_text}",
    )
    _hide_dense_minor_ticks(ax)
    legend(ax)
    return ax


def _set_y_limits(ax: Axes, values: Array, log: bool) -> None:
    values = values[abs(values) < 1e200]
    if values.size == 0:
        values = np.ones(1)
    low, high = values.min(), values.max()
    # Slightly below zero is rounding error. Well below it, a log scale would hide the curve.
    if log and high > 0 and low > -1e-6 * high:
        ax.set_yscale("log")
        ax.set_ylim(max(values[values > 0].min(), high * 1e-16) / 1.5, high * 1.5)
    else:
        margin = 0.05 * (high - low) or 1.0
        ax.set_ylim(low - margin, high + margin)


def _hide_dense_minor_ticks(ax: Axes) -> None:
    """Over many powers of ten, minor ticks say little and take most of the drawing time."""
    for axis, (low, high) in ((ax.xaxis, ax.get_xlim()), (ax.yaxis, ax.get_ylim())):
        if axis.get_scale() == "log" and high > 100 * low:
            axis.minorticks_off()
