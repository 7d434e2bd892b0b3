"""The colors and line styles of figures, playgrounds and HTML cards."""

from typing import Any

# Okabe and Ito's palette, which stays distinct with every common form of color blindness.
COLORS = {
    "blue": "#0072B2",
    "orange": "#E69F00",
    "green": "#009E73",
    "pink": "#CC79A7",
    "red": "#D55E00",
    "sky": "#56B4E9",
    "black": "#222222",
    "grey": "#777777",
}
SUCCESS_COLOR = COLORS["green"]
ERROR_COLOR = COLORS["red"]
INFO_COLOR = COLORS["blue"]
NEUTRAL_COLOR = "#888888"  # visible on light and dark themes

# Each optimizer's color and dash pattern, in matplotlib's notation.
_LINE_STYLES = {
    "SGD": ("blue", "-"),
    "Momentum": ("orange", (0, (5, 1.5))),
    "AdaGrad": ("green", (0, (1, 1))),
    "RMSprop": ("pink", (0, (5, 1.5, 1, 1.5))),
    "Adam": ("red", (0, (9, 1.5))),
    "AdamW": ("sky", (0, (3, 1, 1, 1, 1, 1))),
}
_DEFAULT_LINE_STYLE = ("black", (0, (2.5, 1.5)))


def get_line_style(key: str | int) -> dict[str, Any]:
    """The line style of the optimizer named `key`, or the style at index `key`."""
    if isinstance(key, int):
        styles = [*_LINE_STYLES.values(), _DEFAULT_LINE_STYLE]
        color, dashes = styles[key % len(styles)]
    else:
        color, dashes = _LINE_STYLES.get(key, _DEFAULT_LINE_STYLE)
    return {"color": COLORS[color], "linestyle": dashes, "linewidth": 2}
