"""Put the saved outputs back into a Colab export, so that nbval has something to compare.

python scripts/restore_colab_outputs.py DIR
"""

import re
import sys
from pathlib import Path

import nbformat

from course_utils.publish.cells import get_exercise_name
from course_utils.publish.sources import iter_lessons


def restore_outputs(directory: Path) -> None:
    for path, lesson in iter_lessons():
        export = nbformat.read(directory / path.name, as_version=4)
        saved_cells = {cell.id: cell for cell in lesson.cells if cell.cell_type == "code"}
        for cell in export.cells:
            if saved := saved_cells.get(cell.id):
                cell.update(outputs=saved.outputs, execution_count=saved.execution_count)
            if get_exercise_name(cell):  # the export's guard moves the cell's code down one line
                for data in (output.data for output in cell.outputs if "data" in output):
                    for mime_type, text in data.items():
                        data[mime_type] = re.sub(r"(?<=at line )\d+", _increment, text)
        nbformat.write(export, directory / path.name)


def _increment(match: re.Match[str]) -> str:
    return str(int(match[0]) + 1)


if __name__ == "__main__":
    restore_outputs(Path(sys.argv[1]))
