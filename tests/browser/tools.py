"""Chromium and JupyterLab on loopback, for the browser tests and the benchmarks."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
from playwright.sync_api import sync_playwright

CHROMIUM = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
OFFLINE_FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_FLAGS)
        yield browser
        browser.close()


def new_page(browser, width=1366, height=768, **options):
    """A page that can reach only files and loopback. `page.errors` collects its console's."""
    page = browser.new_page(viewport={"width": width, "height": height}, **options)
    page.set_default_timeout(90_000)
    page.errors = []
    page.route(lambda url: urlsplit(url).hostname not in (None, "127.0.0.1"), lambda r: r.abort())
    page.on("pageerror", lambda error: page.errors.append(f"{error}\n{error.stack}"))
    page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
    return page


@contextmanager
def jupyterlab(directory, command=None):
    """`gd-course lab` on `directory`. Yields a function from a notebook's name to its URL.

    An empty name gives the URL that the command opens, with the last session's tabs restored.
    """
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token, state_directory = secrets.token_hex(), Path(directory, ".jupyter")
    variables = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"]
    env = os.environ | {"JUPYTER_TOKEN": token}
    env |= {name: str(state_directory / name) for name in variables}
    options = [
        "--no-browser",
        f"--port={port}",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
    ]
    settings = Path(env["JUPYTER_CONFIG_DIR"], "lab/user-settings/@jupyterlab/apputils-extension")
    settings.mkdir(parents=True, exist_ok=True)
    no_news = '{"fetchNews": "false", "checkForUpdates": false}'
    (settings / "notification.jupyterlab-settings").write_text(no_news)
    command = command or [sys.executable, "-m", "course_utils.cli", "lab", str(directory)]
    log_file = state_directory / "log"
    with log_file.open("w") as log:
        server = subprocess.Popen([*command, *options], env=env, stdout=log, stderr=log)

    def get_url(name):
        url = f"http://127.0.0.1:{port}/"
        return f"{url}lab/tree/{name}?token={token}&reset" if name else f"{url}?token={token}"

    try:
        deadline = time.monotonic() + 120
        while not _is_port_open(port):
            assert server.poll() is None and time.monotonic() < deadline, log_file.read_text()
            time.sleep(0.1)
        yield get_url
    finally:
        server.terminate()
        server.wait(60)


def _is_port_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def write_notebook(path, sources):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), path)


def wait_until_idle(page):
    page.wait_for_function(
        "() => window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
        " === 'idle'"
    )


def run_all(page, url):
    """Open a notebook, choose Restart and Run All, and wait for the last cell."""
    page.goto(url)
    wait_until_idle(page)
    page.evaluate("jupyterapp.commands.execute('notebook:clear-all-cell-outputs')")
    page.evaluate("void jupyterapp.commands.execute('notebook:restart-run-all')")
    page.locator(".jp-Dialog .jp-mod-accept").click()
    page.wait_for_function(
        """() => {
            const cells = [...jupyterapp.shell.currentWidget.content.model.cells]
                .filter((cell) => cell.type === "code");
            const failed = (cell) => cell.outputs.toJSON().some((o) => o.output_type === "error");
            return cells.every((cell) => cell.executionCount) || cells.some(failed);
        }""",
        polling=200,
    )
    return page.evaluate("jupyterapp.shell.currentWidget.content.model.toJSON().cells")
