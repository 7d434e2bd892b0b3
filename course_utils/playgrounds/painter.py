"""Paint a session's state with matplotlib, for readers who have no kernel."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from PIL import Image

from course_utils.display.colors import COLORS, ERROR_COLOR
from course_utils.playgrounds.encoding import decode_polyline
from course_utils.playgrounds.scene import TEXT_COLOR
from course_utils.playgrounds.session import State

DPI = 100
POINTS_PER_PIXEL = 72 / DPI
MARKERS = {"circle": "o", "square": "s", "triangle": "^", "star": "*"}
CONTOUR_STYLE: dict[str, Any] = {"facecolor": "#5a759109", "edgecolor": "#98a4b0", "linewidth": 0.6}


def paint_state(state: State) -> Image.Image:
    """An RGB image of 900 x 340 pixels. pyplot is not involved, so no figure stays open."""
    figure = Figure(figsize=(9, 3.4), dpi=DPI, layout="constrained", facecolor="white")
    panels, legend = state["background"]["panels"], state["background"]["legend"]
    for index, (panel, foreground) in enumerate(zip(panels, state["foreground"])):
        ax = figure.add_subplot(1, len(panels), index + 1)
        _paint_background(ax, panel)
        _paint_foreground(ax, foreground)
    if legend:
        handles = [_create_line(np.empty((0, 2)), entry) for entry in legend]
        labels = [entry["label"] for entry in legend]
        options = {"ncols": len(legend), "frameon": False, "fontsize": 11, "columnspacing": 1}
        figure.legend(handles, labels, loc="outside lower center", **options)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _paint_background(ax: Axes, panel: dict[str, Any]) -> None:
    ax.set_title(panel["title"], fontsize=13, fontweight="bold")
    for axis, encoded in ((ax.xaxis, panel["x"]), (ax.yaxis, panel["y"])):
        axis.set_ticks(*zip(*encoded["ticks"]), fontsize=11)
        axis.set_label_text(encoded["label"], fontsize=12, parse_math=False)
    ax.set(xlim=(0, 1), ylim=(0, 1), box_aspect=panel["aspect"] and 1 / panel["aspect"])
    ax.spines[["top", "right"]].set_visible(False)
    for level in panel["contours"]:
        polygons = [Path(decode_polyline(polygon)) for polygon in level]
        ax.add_artist(PathPatch(Path.make_compound_path(*polygons), **CONTOUR_STYLE))


def _paint_foreground(ax: Axes, foreground: dict[str, Any]) -> None:
    for mark in foreground["marks"]:
        for polyline in mark["polylines"]:
            ax.add_artist(_create_line(decode_polyline(polyline), mark))
    box = {"facecolor": "white", "edgecolor": ERROR_COLOR, "pad": 3}
    ax.text(0.5, 0.97, foreground["note"], ha="center", va="top", size=12, bbox=box)


def _create_line(positions: np.ndarray, style: dict[str, Any]) -> Line2D:
    color = COLORS["black"] if style["color"] == TEXT_COLOR else style["color"]
    line = Line2D(positions[:, 0], positions[:, 1], color=color, linestyle="")
    if "width" in style:
        line.set(linewidth=style["width"] * POINTS_PER_PIXEL, dashes=style["dashes"])
    if "marker" in style:
        line.set(marker=MARKERS[style["marker"]], markersize=style["size"] * POINTS_PER_PIXEL)
        line.set(fillstyle="none" if style["hollow"] else "full")
        line.set(markeredgewidth=2.5 * POINTS_PER_PIXEL * style["hollow"])
    return line
