"""The lifecycle of displayed widgets. ipywidgets keeps each widget alive until it is closed."""

import gc
from typing import Any

from IPython import get_ipython
from ipywidgets import Widget

# For each cell: the execution count of its last run, and the objects that this run displayed.
_displayed_by_cell: dict[str, tuple[int, list[Any]]] = {}


def make_mime_bundle(widget: Widget, text: str) -> dict[str, Any]:
    """The live view of `widget`, with a fixed `text` for nbval and for readers with no kernel."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {"application/vnd.jupyter.widget-view+json": view, "text/plain": text}


def retain_until_rerun(owner: Any) -> None:
    """Keep `owner` alive until its cell runs again, and close what the cell displayed before."""
    shell = get_ipython()
    request = getattr(shell, "parent_header", None)
    if shell is None or not request:
        return
    metadata = request.get("metadata", {})
    cell_id = (
        metadata.get("cellId")
        or metadata.get("colab", {}).get("cell_id")
        or request["content"].get("code", "")
    )
    execution_count, displayed = _displayed_by_cell.pop(cell_id, (shell.execution_count, []))
    if execution_count != shell.execution_count:
        _close_unreferenced([old for old in displayed if old is not owner], shell.user_ns)
        displayed = []
        gc.collect()  # figures have reference cycles, and would accumulate between collections
    _displayed_by_cell[cell_id] = (shell.execution_count, [*displayed, owner])


def _close_unreferenced(owners: list[Any], namespace: dict[str, Any]) -> None:
    """Close each of `owners` that no other cell displays and no variable in `namespace` holds."""
    references = [other for _, displayed in _displayed_by_cell.values() for other in displayed]
    # Names such as _7 are IPython's output cache, not user variables.
    references += [value for name, value in namespace.items() if not name.startswith("_")]
    for owner in owners:
        if not any(owner is reference for reference in references):
            owner.close()


def close_widget_tree(widget: Widget) -> None:
    """Close `widget` with its children, its layout and its style."""
    parts = [getattr(widget, name, None) for name in ("layout", "style")]
    for part in [*getattr(widget, "children", ()), *parts]:
        if isinstance(part, Widget):
            close_widget_tree(part)
    widget.close()
