"""The changes to a lesson's cells that the site and the decks share."""

import html
import re
from typing import Any

from nbformat.v4 import new_output

from course_utils.playgrounds.registry import create_session
from course_utils.publish import cells

_PLAYGROUND_CALL = re.compile(r"^playgrounds\.(\w+)\(", re.MULTILINE)
_OPTION_LABEL = r'`"[a-z]"`: '


def make_html_output(markup: str) -> Any:
    return new_output("display_data", {"text/html": markup})


def render_notebook_notice(reason: str, notebook_name: str) -> str:
    """A line that gives the `reason` why a cell does not run in the page, and where it does."""
    return (
        f'<p class="gd-notice">{reason} Run it in JupyterLab: start the course with '
        f"<code>python start.py</code> and open <code>{html.escape(notebook_name)}</code>.</p>"
    )


def convert_playground(cell: Any, notebook_name: str) -> None:
    """If `cell` shows a playground, add what playgrounds.js needs to replace its image."""
    call = _PLAYGROUND_CALL.search(cell.source)
    if not (call and cells.pictures(cell)):
        return
    if cell.source.strip() == f"playgrounds.{call[1]}()":
        # With the initial state in the page, the view is drawn before Python is loaded.
        state = html.escape(create_session(call[1]).handle_request('{"type": "get_state"}'))
        markup = f'<div class="gd-live" data-name="{call[1]}" data-state="{state}"></div>'
    else:
        reason = "This playground is a still image, because it uses the notebook's own code."
        markup = render_notebook_notice(reason, notebook_name)
    cell.outputs.append(make_html_output(markup))


def format_options_as_list(markdown: str) -> str:
    """Give each option of a paragraph such as '`"a"`: yes. `"b"`: no.' its own list item."""

    def format_paragraph(paragraph: re.Match[str]) -> str:
        return "- " + re.sub(rf"\s+(?={_OPTION_LABEL})", "\n- ", paragraph[0])

    return re.sub(rf"(?<![^\n]){_OPTION_LABEL}.*", format_paragraph, markdown)
