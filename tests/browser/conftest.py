import pytest

from course_utils.publish.output_directory import OutputDirectory
from course_utils.publish.site import build_site
from tests.browser import tools
from tests.browser.web_tools import serve_directory
from tests.conftest import skip_outside_ci


@pytest.fixture(scope="module")
def browser():
    if not tools.CHROMIUM:
        skip_outside_ci("Chromium is not on PATH. Install it, or set CHROMIUM to a browser's path.")
    with tools.chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser):
    """Opens a URL in a new browser context, which is closed after the test."""
    pages = []

    def open_url(url, width=1280, height=720, **options):
        pages.append(page := tools.new_page(browser, width, height, **options))
        page.goto(url)
        return page

    yield open_url
    for page in pages:
        page.close()


@pytest.fixture(scope="session")
def site_directory(library_cache, tmp_path_factory):
    directory = tmp_path_factory.mktemp("강의 site")
    OutputDirectory(directory).write(build_site(offline=True))  # a Sphinx warning fails this
    return directory


@pytest.fixture(scope="session")
def site_url(site_directory):
    with serve_directory(site_directory) as url:
        yield url
