"""Figures of problems and traces. Each plot takes `ax=`, returns it, and sets no rcParams."""

from course_utils.display.colors import COLORS
from course_utils.plots.animation import animate
from course_utils.plots.curves import losses, rate_sweep
from course_utils.plots.data import fit
from course_utils.plots.landscapes import contours, curve, surface
from course_utils.plots.style import figure, look, show
from course_utils.plots.text import label, legend, name_axes

__all__ = [
    "COLORS",
    "animate",
    "contours",
    "curve",
    "figure",
    "fit",
    "label",
    "legend",
    "look",
    "losses",
    "name_axes",
    "rate_sweep",
    "show",
    "surface",
]
