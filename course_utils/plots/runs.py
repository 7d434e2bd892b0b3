"""Give each run in a plot its label and its line style."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from course_utils.descent import Trace
from course_utils.display.colors import get_line_style
from course_utils.plots.text import escape_math
from course_utils.sweeps import Sweep

MAX_SWEEP_TRACES = 7  # the number of distinct line styles


def style_runs(runs: Any, *, split_sweeps: bool = True) -> list[tuple[Any, dict[str, Any]]]:
    """Each run with the keyword arguments that draw it.

    `runs` is one run, a list of them, or a dict from label to run. Different optimizers keep
    their own line styles; several runs of one optimizer cycle through the styles.
    """
    if runs is None:
        return []
    if isinstance(runs, Mapping):
        pairs = list(runs.items())
    else:
        is_list = isinstance(runs, list | tuple) and all(isinstance(r, Trace | Sweep) for r in runs)
        pairs = [(_get_name(run, ""), run) for run in (runs if is_list else [runs])]
    if split_sweeps:
        pairs = [pair for text, run in pairs for pair in _split_sweep(text, run)]
    styles = [get_line_style(_get_name(run, str(text))) for text, run in pairs]
    is_unnamed = len(pairs) == 1 and not pairs[0][0]
    if is_unnamed or len({style["color"] for style in styles}) < len(styles):
        styles = [get_line_style(index) for index in range(len(pairs))]
    return [
        (run, style | {"label": _format_label(text, run)})
        for (text, run), style in zip(pairs, styles)
    ]


def _split_sweep(text: object, run: Any) -> list[tuple[object, Any]]:
    """The traces of a sweep, each labeled with its settings. Any other run stays as it is."""
    if not isinstance(run, Sweep):
        return [(text, run)]
    if run.diverged.ndim > 1 or len(run) > MAX_SWEEP_TRACES:
        index = "runs.best, 0" if run.diverged.ndim > 1 else "runs.best"
        raise ValueError(
            f"runs is a Sweep of {run.diverged.size} traces, and this plot shows at most "
            f"{MAX_SWEEP_TRACES} on a single seed. Select one, as in runs[{index}], or compare "
            "them all with plots.rate_sweep(runs)."
        )
    return [(f"{text} {_format_settings(run, i)}", run[i]) for i in range(len(run))]


def _format_settings(runs: Sweep, index: int) -> str:
    pairs = [
        f"{name}={values[index]:{'.3g' if values.dtype.kind == 'f' else ''}}"
        for name, values in runs.settings.items()
    ]
    return ", ".join(pairs) or f"run {index}"


def _get_name(run: Any, default: str) -> str:
    return run.name if isinstance(run, Trace | Sweep) else default


def _format_label(text: object, run: Any) -> str:
    diverged = isinstance(run, Trace | Sweep) and np.all(run.diverged)
    return escape_math(text) + " (diverged)" * bool(diverged)
