"""Titles, axis labels and legends. The user's text appears as written, in any installed script."""

import math
import re
from unicodedata import east_asian_width

from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.font_manager import get_font_names
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text

# Matplotlib's own font has no Korean, Chinese or Japanese. Windows, macOS or Linux may have these.
_FALLBACK_FONTS = (
    *("Malgun Gothic", "Microsoft YaHei", "Yu Gothic"),
    *("Apple SD Gothic Neo", "Arial Unicode MS"),
    *("NanumGothic", "Noto Sans CJK KR", "Noto Sans CJK JP", "WenQuanYi Zen Hei"),
)
# The labels that matplotlib assigns to an artist that was given none.
_AUTOMATIC_LABEL = re.compile(r"(_child\d+|_container\d+|_nolegend_)?")


def label(ax: Axes, title: str | None = None, x: str | None = None, y: str | None = None) -> None:
    """Set a title and axis labels that can be read from the back of a room."""
    if title is not None:
        _add_fallback_fonts(ax.set_title(title, fontsize=13, fontweight="bold", parse_math=False))
    if x is not None:
        _add_fallback_fonts(ax.set_xlabel(x, fontsize=12, parse_math=False))
    if y is not None:
        _add_fallback_fonts(ax.set_ylabel(y, fontsize=12, parse_math=False))


def name_axes(ax: Axes, x: object, y: object = "") -> None:
    """Label the axes with a table's column names, which need not be strings."""
    label(ax, x=str(x), y=str(y))


def escape_math(text: object) -> str:
    """`text` for an artist's `label=`, with `$` escaped so that it starts no formula."""
    return str(text).replace("$", r"\$")


def legend(ax: Axes, columns: int | None = None) -> None:
    """Put the legend under the axes, where it covers no data."""
    # Listed here, because matplotlib's own list omits every label that starts with "_".
    artists = [
        child for child in ax.get_children() if isinstance(child, Line2D | Patch | Collection)
    ]
    handles = [
        artist
        for artist in [*artists, *ax.containers]
        if not _AUTOMATIC_LABEL.fullmatch(str(artist.get_label() or ""))
    ]
    if not handles:
        return
    labels = [str(handle.get_label()) for handle in handles]
    created_legend = ax.legend(
        handles,
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=3.4,  # in font sizes: just clear of the axis label
        ncols=columns or _count_legend_columns(ax, labels),
        fontsize=11,
        columnspacing=1.2,
        frameon=False,
    )
    for text in created_legend.get_texts():
        _add_fallback_fonts(text)


def _count_legend_columns(ax: Axes, labels: list[str]) -> int:
    """As many columns as fit the width of `ax`, reduced so that the rows are equally full."""
    width_inches = ax.bbox.width / ax.figure.dpi
    entry_inches = 0.6 + 0.085 * max(map(len, labels))
    row_count = math.ceil(len(labels) / max(1, int(1.15 * width_inches / entry_inches)))
    return math.ceil(len(labels) / row_count)


def _add_fallback_fonts(text: Text) -> None:
    if any(east_asian_width(character) in ("W", "F") for character in text.get_text()):
        installed_fonts = get_font_names()
        fallbacks = [font for font in _FALLBACK_FONTS if font in installed_fonts]
        text.set_fontfamily([*text.get_fontfamily(), *fallbacks])
        text.set_fontweight("normal")  # matplotlib warns about a fallback font that lacks bold
