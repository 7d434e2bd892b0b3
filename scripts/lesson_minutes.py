"""Each lesson's first cell states its duration. The tables of lessons copy it from there."""

import re

from course_utils.publish.sources import CONTENT_ROOT, iter_lessons, list_lesson_files

TABLE_FILES = [CONTENT_ROOT / "README.md", list_lesson_files()[0]]
TABLE_ROW = re.compile(r"(\| \[(\d\d) [^|]+\|[^|]+\| )\d+(?= \|)")


def fill_minutes(text: str) -> str:
    """`text` with the current duration in each row `| [NN title](link) | summary | minutes |`."""
    minutes = {
        path.name[:2]: re.findall(r"About (\d+) minutes", notebook.cells[0].source)[0]
        for path, notebook in iter_lessons()
    }
    return TABLE_ROW.sub(lambda row: row[1] + minutes[row[2]], text)


def update_tables() -> None:
    for file in TABLE_FILES:
        file.write_bytes(fill_minutes(file.read_text(encoding="utf-8")).encode())
