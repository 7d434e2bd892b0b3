"""Helpers for the site and the decks, shared by their tests and benchmarks/site.py."""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from course_utils.publish.sources import list_lesson_files


class _SilentHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@contextmanager
def serve_directory(directory):
    """Yields the loopback URL of a static file server for `directory`."""
    handler = partial(_SilentHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def find_page_name(text):
    """The HTML file name of the first lesson whose notebook contains `text`."""
    paths = (path for path in list_lesson_files() if text in path.read_text(encoding="utf-8"))
    return f"{next(paths).stem}.html"


def get_playground(page, name):
    return page.locator(f".gd-live[data-name={name}] .gd-playground")


def type_value(playground, label, value):
    """Types `value` into the number field `label`, and waits for Python's response."""
    field = playground.get_by_role("spinbutton", name=label, exact=True)
    field.fill(str(value))
    field.press("Enter")
    playground.and_(playground.page.locator(":not([aria-busy=true])")).wait_for()


def run_exercise(page, name, source):
    """Enters `source` as the answer to exercise `name`, runs it, and returns the output element."""
    exercise = page.locator(f".gd-exercise[data-name={name}]")
    exercise.get_by_role("textbox").fill(source)
    exercise.get_by_role("button", name="Run").click()
    output = exercise.locator(".gd-output:not([aria-busy])")
    output.wait_for(state="attached")
    return output
