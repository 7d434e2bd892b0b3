"""`gd-course status`, and the choice of the lesson to open."""

import os

import pytest

from course_utils import check
from course_utils.workbook.copying import copy_course
from course_utils.workbook.status import find_last_saved_lesson, read_status
from tests.commands import run_gd_course
from tests.lessons import LESSONS, iter_exercise_cells, read_notebook
from tests.workbook.actions import run_and_save, save_feedback


@pytest.fixture
def lessons(tmp_path):
    copy_course(tmp_path)
    return [tmp_path / lesson.name for lesson in LESSONS]


def test_new_copy_starts_at_the_first_exercise(lessons, tmp_path):
    status = read_status(tmp_path)
    for actual, path in zip(status.lessons, LESSONS, strict=True):
        names = [name for name, *_ in iter_exercise_cells(read_notebook(path))]
        assert actual == (path.name, [], names)
    assert status.next_lesson == status.lessons[0]
    assert find_last_saved_lesson(tmp_path) is None


def test_only_passed_exercises_count_also_in_a_renamed_lesson(lessons, tmp_path):
    save_feedback(lessons[0], check("line_predictions", lambda x, w, b: w * x + b))
    save_feedback(lessons[0], check("broadcast_shape", "a"))
    lessons[0].rename(tmp_path / "내 답.ipynb")
    copy_course(tmp_path)
    expected = ("내 답.ipynb", ["line_predictions"], ["broadcast_shape", "column_minus_row"])
    assert read_status(tmp_path).next_lesson == expected
    output = run_gd_course("status", tmp_path).stdout
    assert "1 of 3" in output and "broadcast_shape" in output


def test_finished_lesson_leads_to_the_next(lessons, tmp_path):
    save_feedback(lessons[0], check("line_predictions", lambda x, w, b: w * x + b))
    save_feedback(lessons[0], check("broadcast_shape", "c"))
    save_feedback(lessons[0], check("column_minus_row", lambda p, y: p[:, 0] - y))
    assert read_status(tmp_path).next_lesson.file_name == lessons[1].name


def test_last_saved_lesson_ignores_newer_files_that_copy_wrote(lessons, tmp_path):
    for path, timestamp in [(lessons[3], 2000), (lessons[5], 1000)]:
        run_and_save(path)
        os.utime(path, (timestamp, timestamp))
    assert find_last_saved_lesson(tmp_path).file_name == lessons[3].name
    assert read_status(tmp_path).next_lesson.file_name == lessons[3].name


@pytest.mark.parametrize(
    "content", [b"", b"\xff", b"[]", b'{"cells": [1]}', b'{"cells": [{"source": "x"}]}']
)
def test_corrupt_notebook_is_listed_and_the_rest_are_read(lessons, tmp_path, content):
    save_feedback(lessons[0], check("broadcast_shape", "c"))
    lessons[1].write_bytes(content)
    status = read_status(tmp_path)
    assert status.unreadable_files == [lessons[1].name]
    assert status.lessons[0].passed == ["broadcast_shape"]
