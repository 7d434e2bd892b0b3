"""Lesson 13's form in a real JupyterLab."""

import pytest

from tests.browser.tools import jupyterlab, new_page, run_all, write_notebook

ROWS = "".join(f"{i},5;{i * i}\n" for i in range(20))


@pytest.fixture(scope="module")
def lesson_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("lessons")


@pytest.fixture(scope="module")
def page(browser, lesson_directory):
    source = "from course_utils.picker import Picker\nPicker()"
    write_notebook(lesson_directory / "form.ipynb", [source])
    with jupyterlab(lesson_directory) as get_url:
        page = new_page(browser)
        run_all(page, get_url("form.ipynb"))
        page.get_by_text("predict body_mass_g").wait_for()
        page.errors.clear()  # JupyterLab logs errors about its own restart
        yield page


def upload_file(page, path):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="or upload").click()
    chooser.value.set_files(path)


@pytest.mark.parametrize("name, repeat_count", [("large.csv", 100_000), ("small.csv", 1)])
def test_an_upload_is_saved_and_selected(page, lesson_directory, tmp_path, name, repeat_count):
    source = tmp_path / name  # the large one is 16 MB, over Jupyter's limit for one message
    source.write_text("area;price\n" + ROWS * repeat_count)
    upload_file(page, source)
    page.get_by_text(f"{name}: predict price from area.").wait_for()
    assert page.locator("select[multiple] option:checked").all_inner_texts() == ["area"]
    assert page.get_by_label("Path", exact=True).input_value() == name
    assert (lesson_directory / name).read_bytes() == source.read_bytes()
    assert page.errors == []


def test_enter_opens_the_path_and_opens_it_again(page, lesson_directory):
    path_box = page.get_by_label("Path", exact=True)
    path_box.click()
    path_box.fill("집.csv")
    for target in ("가격", "월세"):
        (lesson_directory / "집.csv").write_text(f"면적;{target}\n{ROWS}", encoding="utf-8")
        page.keyboard.press("Enter")
        page.get_by_text(f"집.csv: predict {target} from 면적.").wait_for()
    assert page.errors == []
