"""Fast animation frames: render the static background once, then only the moving artists."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image


class BlitCanvas:
    """The current contents of the figure of `ax` become the background of every frame."""

    def __init__(self, ax: Axes) -> None:
        self._ax = ax
        self._canvas = FigureCanvasAgg(ax.figure)  # type: ignore[arg-type]
        self._canvas.draw()
        ax.set_autoscale_on(False)
        self._static_artists = set(ax.get_children())
        self._background = self._canvas.copy_from_bbox(self._canvas.figure.bbox)

    def render_frame(self, draw: Callable[[], None]) -> Image.Image:
        """The background with the artists that `draw` adds to the axes, which are then removed."""
        with np.errstate(all="ignore"):
            draw()
        self._canvas.restore_region(self._background)
        added = [artist for artist in self._ax.get_children() if artist not in self._static_artists]
        for artist in sorted(added, key=Artist.get_zorder):
            artist.draw(self._canvas.get_renderer())
            artist.remove()
        pixels: Any = self._canvas.buffer_rgba()
        return Image.fromarray(np.asarray(pixels)).convert("RGB")
