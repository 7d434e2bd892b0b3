"""Runs moving over the contours, as an animated picture that plays without a kernel."""

import io
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from PIL import Image, PngImagePlugin

from course_utils._internal.progress import track_progress
from course_utils._internal.validation import as_count
from course_utils.plots import layers
from course_utils.plots.blitting import BlitCanvas
from course_utils.plots.landscapes import compute_view, contours, get_paths
from course_utils.plots.palette import PALETTE_SIZE, apply_palette, build_palette
from course_utils.plots.style import figure, show_png
from course_utils.plots.text import legend
from course_utils.problems import Problem, View

TRANSPARENT_INDEX = PALETTE_SIZE  # the entry after the palette's colors


@dataclass(repr=False)
class Animation:
    """Shows itself in a notebook. `save` writes an animated .png or .gif."""

    frames: list[Image.Image]
    alt: str

    def save(self, file: Any, format: str | None = None) -> None:
        # The last frame comes first, for viewers that show one frame only.
        first, *rest = frames = [self.frames[-1], *self.frames[:-1]]
        options: dict[str, Any] = {"duration": [1500] + [100] * len(rest), "loop": 0}
        if (format or Path(getattr(file, "name", file)).suffix[1:]).lower() == "png":
            # Pillow leaves out unchanged pixels by itself only in a GIF.
            rest = [_diff_frames(before, after) for before, after in pairwise(frames)]
            options |= {"transparency": TRANSPARENT_INDEX, "blend": PngImagePlugin.Blend.OP_OVER}
        first.save(file, format, save_all=True, append_images=rest, **options)

    def _ipython_display_(self) -> None:
        png = io.BytesIO()
        self.save(png, "png")
        show_png(png.getvalue(), self.alt)


def animate(
    problem: Problem,
    runs: Any,
    *,
    frames: int = 30,
    view: View | None = None,
    title: str | None = None,
    alt: str = "An animation of paths over the contours of a loss.",
    ax: Axes | None = None,
) -> Animation:
    """`contours`, with the paths growing frame by frame. With `ax`, it shows that figure."""
    import matplotlib.pyplot as plt

    paths = get_paths(problem, runs, dimensions=2)
    if not paths:
        raise ValueError("runs is empty. Give at least one trace.")
    steps = max(len(points) for points, _ in paths) - 1
    frame_steps = np.unique(
        np.linspace(0, steps, as_count(frames, "frames", minimum=2)).astype(int)
    )
    if ax is None:
        fig, ax = figure()
        plt.close(fig)  # or the notebook would show the empty plot as well
    contours(problem, view=view or compute_view(problem, runs), title=title, ax=ax)
    for points, style in paths:
        layers.draw_line(ax, [], [], **style)
        layers.draw_start_marker(ax, points[0])
    legend(ax)

    def draw_step(step: int) -> None:
        for points, style in paths:
            layers.draw_path(ax, points[: step + 1], **style)
        layers.draw_annotation(ax, f"step {step}")

    canvas = BlitCanvas(ax)
    palette = build_palette(canvas.render_frame(partial(draw_step, steps)))
    images = [
        apply_palette(canvas.render_frame(partial(draw_step, step)), palette)
        for step in track_progress(frame_steps.tolist(), "drawing")
    ]
    return Animation(images, alt)


def _diff_frames(before: Image.Image, after: Image.Image) -> Image.Image:
    """`after`, transparent wherever it equals `before`. That makes the file many times smaller."""
    changes = after.copy()
    changes.paste(TRANSPARENT_INDEX, mask=Image.fromarray(np.asarray(before) == np.asarray(after)))
    return changes
