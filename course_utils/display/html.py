"""HTML for notebook outputs. A parameter named `markup` is HTML; all other text is escaped."""

import html
import re

# These classes stop MathJax 2 and 3 from parsing a `$` in the user's text as a formula.
_NO_MATH_CLASSES = "tex2jax_ignore mathjax_ignore"


def render_block(markup: str, style: str = "line-height:1.5") -> str:
    """The outermost element of an output, in which MathJax is disabled."""
    return f'<div class="{_NO_MATH_CLASSES}" style="{style}">{markup}</div>'


def render_card(heading: str, markup: str, color: str) -> str:
    """A box that inherits the page's text color, so it suits light and dark themes."""
    style = f"border-left:4px solid {color};background:{color}1a;padding:6px 12px;line-height:1.5"
    return render_block(f"<b>{html.escape(heading)}</b>{markup}", style)


def render_paragraph(text: str) -> str:
    """`text` with its line breaks preserved and `backticks` rendered as code."""
    markup = re.sub(r"`([^`\n]+)`", r"<code>\1</code>", html.escape(text, quote=False))
    return f'<div style="white-space:pre-wrap">{markup}</div>'


def render_lines(lines: list[str]) -> str:
    """One element for each of `lines`, with no character treated as formatting."""
    return "".join(f"<div>{html.escape(line)}</div>" for line in lines)
