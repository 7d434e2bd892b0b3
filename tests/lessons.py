"""Reading the lessons, for the tests that look inside them."""

from pathlib import Path

import nbformat

from course_utils.publish.cells import get_exercise_name

ROOT = Path(__file__).resolve().parent.parent
LESSONS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def read_notebook(path):
    return nbformat.read(path, as_version=4)


def iter_exercise_cells(notebook):
    """Each exercise's name, the cell that states it, and its code cell."""
    for before, cell in zip(notebook.cells, notebook.cells[1:]):
        if name := get_exercise_name(cell):
            yield name, before, cell
