import pytest

from course_utils.publish.output_directory import OutputDirectory
from course_utils.publish.sources import PublishError


def test_export_aborts_on_file_conflict(tmp_path):
    OutputDirectory(tmp_path).write({"exported": b"1"})
    OutputDirectory(tmp_path).write({"exported": b"2"})
    (tmp_path / "user_file").write_text("notes")
    with pytest.raises(PublishError, match="user_file"):
        OutputDirectory(tmp_path).write({"exported": b"3", "user_file": b"3"})
    assert (tmp_path / "exported").read_text() == "2"
    assert (tmp_path / "user_file").read_text() == "notes"
