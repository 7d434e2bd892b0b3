"""The style that all figures share. It is set on each figure, never in matplotlib's rcParams."""

import base64
import html
import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from course_utils.display.colors import get_line_style
from course_utils.plots.palette import encode_png


def look(key: str | int) -> dict[str, Any]:
    """Color and line style for `ax.plot`: an optimizer's own by name, or the n-th by index."""
    return get_line_style(key)


def apply_axes_style(ax: Axes) -> None:
    """Give axes the course's style."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=11)


def figure(panels: int = 1, **options: Any) -> tuple[Figure, Any]:
    """`plt.subplots` for a row of panels in the course's style. `options` go to `plt.subplots`."""
    import matplotlib.pyplot as plt  # playgrounds draw without pyplot

    width = 7.5 if panels == 1 else 11
    options = {"figsize": (width, 4.2), "dpi": 100, "layout": "constrained", **options}
    fig, axes = plt.subplots(1, panels, **{"facecolor": "white", **options})
    for ax in fig.axes:
        apply_axes_style(ax)
    return fig, axes


def get_or_create_axes(ax: Axes | None) -> Axes:
    return figure()[1] if ax is None else ax


def show(alt: str) -> None:
    """Show the current figure in a notebook, with `alt` for readers who cannot see it."""
    import matplotlib.pyplot as plt

    fig, png = plt.gcf(), io.BytesIO()
    # "tight" grows the picture around any label that the layout could not fit.
    fig.savefig(png, format="png", dpi=100, bbox_inches="tight", pil_kwargs={"compress_level": 0})
    plt.close(fig)
    show_png(encode_png(Image.open(png)), alt)


def show_png(png: bytes, alt: str) -> None:
    from IPython.display import display

    bundle = {"image/png": base64.b64encode(png).decode(), "text/plain": alt}
    display(bundle, metadata={"image/png": {"alt": alt}}, raw=True)
    # JupyterLab ignores an image's alt text, so screen readers get it as visually hidden text too.
    hidden_style = "display:block;height:1px;overflow:hidden;opacity:0"
    caption = f'<span class="gd-alt" style="{hidden_style}">{html.escape(alt)}</span>'
    display({"text/html": caption}, raw=True)
