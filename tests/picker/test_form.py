"""The picker, driven by the messages that a browser sends."""

import base64
import html
import os
from pathlib import Path

import pytest

from course_utils import datasets
from course_utils.picker import Picker, file_input

TEXT = "id;<b>$a$;b;town;y\n" + "".join(f"{i};{i % 7},5;{i * i};x;{3 * i}\n" for i in range(1, 21))


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(file_input, "CHUNK_BYTES", 100)


def send_message(picker, **content):
    data = {"method": "custom", "content": content}
    picker.path_box._handle_msg({"content": {"data": data}, "buffers": []})


def upload_file(picker, name, text):
    content, requests = text.encode(), []
    picker.path_box.send = requests.append
    send_message(picker, type="start", id=1, name=name, size=len(content))
    for request in requests:
        data = base64.b64encode(content[request["start"] : request["stop"]]).decode()
        send_message(picker, type="chunk", id=1, data=data)


def get_displayed_error(picker):
    with pytest.raises(ValueError) as raised:
        picker.choice()
    assert html.escape(str(raised.value)) in picker.readout.value
    return str(raised.value)


def test_the_default_is_the_penguins_and_shows_no_path():
    picker = Picker()
    table, target, features = picker.choice()
    assert (len(table), target, features) == (344, "body_mass_g", [*datasets.PENGUIN_FEATURES])
    directory = str(datasets.file("penguins").parent)
    assert directory not in repr(picker) + picker.readout.value + picker.path_box.value


def test_an_upload_fills_the_form_and_names_are_escaped():
    picker = Picker()
    upload_file(picker, "a&b.csv", TEXT)
    assert picker.choice()[1:] == ("y", ["<b>$a$", "b"])
    assert "<b>" not in picker.readout.value and "a&b" not in picker.readout.value
    picker.target_box.value = "b"
    assert picker.choice()[1:] == ("b", ["<b>$a$"])
    upload_file(picker, "second.csv", TEXT.replace(";y", ";z"))
    assert (picker.target, picker.path_box.value) == ("z", "second.csv")


def test_an_upload_is_saved_and_overwrites_nothing():
    Path("homes.csv").write_text("original")
    picker = Picker()
    for name in ("homes.csv", "homes.csv", "data/homes.csv"):
        upload_file(picker, name, TEXT)
    assert sorted(os.listdir()) == ["homes (2).csv", "homes.csv"]
    assert Path("homes.csv").read_text() == "original"
    assert Picker(picker.path_box.value).choice()[1:] == picker.choice()[1:]


def test_an_upload_keeps_the_requested_columns_if_it_has_them():
    picker = Picker("homes.csv", target="b", features=["y"])
    assert "homes.csv" in get_displayed_error(picker)
    upload_file(picker, "homes.csv", TEXT)
    assert picker.choice()[1:] == ("b", ["y"])
    upload_file(picker, "other.csv", TEXT.replace(";b;town;y", ";c;town;z"))
    assert picker.choice()[1:] == ("z", ["<b>$a$", "c"])


def test_an_oversized_or_unfinished_upload_is_reported_and_the_next_one_loads():
    picker = Picker()
    send_message(picker, type="start", id=7, name="a.csv", size=file_input.MAX_UPLOAD_BYTES + 1)
    assert "200 MB" in get_displayed_error(picker)
    send_message(picker, type="start", id=8, name="b.csv", size=1000)
    assert "0%" in get_displayed_error(picker)
    send_message(picker, type="error", id=8, reason="Unreadable.")
    assert "Unreadable." in get_displayed_error(picker)
    upload_file(picker, "c.csv", TEXT)
    assert picker.target == "y" and os.listdir() == ["c.csv"]


def test_a_path_can_be_typed_or_passed(tmp_path):
    path = tmp_path / "mine.csv"
    path.write_text(TEXT)
    assert Picker(path, target="b", features=["y"]).choice()[1:] == ("b", ["y"])
    assert Picker(path, target="b").features == ["<b>$a$", "y"]
    picker = Picker()
    picker.path_box.value = f'"{path}"'
    assert len(picker.choice()[0]) == 20
    path.write_text(TEXT + "21;1,5;7;x;9\n")
    send_message(picker, type="reload")
    assert len(picker.choice()[0]) == 21
    picker.path_box.value = ""
    assert picker.target == "body_mass_g"


def test_a_redundant_column_starts_unselected():
    picker = Picker()
    upload_file(picker, "a.csv", "a,b,y\n" + "".join(f"{i},{2 * i},{i * i}\n" for i in range(20)))
    assert picker.choice()[1:] == ("y", ["a"])
    picker.features_box.value = ["a", "b"]
    assert "'a', 'b'" in get_displayed_error(picker)


@pytest.mark.parametrize(
    "text, cause",
    [
        ("", "empty"),
        ("a,b\nx,1\ny,2\n", "two numeric columns"),
        ("a,b\n1,1\n2,5\n3,4\n", "Too few rows"),
        ("a;y\n" + "".join(f"{i * i};1,{i + 100}\n" for i in range(20)), "decimal="),
        ("a,y\n-999,1\n" + "".join(f"{i * i},{i}\n" for i in range(20)), "missing="),
    ],
    ids=range(5),
)
def test_a_bad_file_is_reported_and_never_replaced_by_the_penguins(text, cause):
    picker = Picker()
    upload_file(picker, "bad.csv", text)
    get_displayed_error(picker)
    assert cause in picker.readout.value


def test_a_misspelled_name_can_be_corrected_in_the_form():
    picker = Picker(target="body_mas")
    assert "'body_mass_g'" in get_displayed_error(picker)
    picker.target_box.value = "body_mass_g"
    picker.features_box.value = ["year"]
    assert picker.choice()[1:] == ("body_mass_g", ["year"])
