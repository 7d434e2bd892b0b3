"""What JupyterLab does to a notebook file when a learner works in it."""

from contextlib import contextmanager

import nbformat
from IPython.core.formatters import DisplayFormatter
from nbformat.v4 import new_code_cell, new_output

from course_utils.publish.cells import get_exercise_name


@contextmanager
def edit_notebook(path):
    notebook = nbformat.read(path, as_version=4)
    yield notebook
    nbformat.write(notebook, path)


def run_and_save(path):
    with edit_notebook(path) as notebook:
        notebook.metadata.language_info = {"name": "python", "version": "3.15.1"}
        notebook.cells.append(new_code_cell())
        for cell in notebook.cells[:-1]:
            if cell.cell_type == "code":
                cell.update(execution_count=7, outputs=[new_output("stream", text="result")])
                cell.metadata.update(scrolled=True, editable=True)


def save_feedback(path, feedback):
    data, metadata = DisplayFormatter().format(feedback)
    with edit_notebook(path) as notebook:
        (cell,) = (cell for cell in notebook.cells if get_exercise_name(cell) == feedback.exercise)
        cell.source = f"# my answer\n{cell.source}"
        cell.outputs = [new_output("display_data", data, metadata=metadata)]
