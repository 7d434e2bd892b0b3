"""Install the course into .venv, once, and open it.

python start.py              open the course in JupyterLab (further options go to JupyterLab)
python start.py status       show the exercises that you have passed, and where to continue
python start.py test         run the tests, the lessons included
python start.py refresh 03   for maintainers: re-run lessons and save them clean
python start.py benchmark    for maintainers: measure speed against the peers
"""

from __future__ import annotations  # an old Python must get as far as the version check

import hashlib
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
import venv
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
PIP = ["-m", "pip", "--disable-pip-version-check"]
MINIMUM_PYTHON = (3, 13)
CPU_INDEX = ["--index-url", "https://download.pytorch.org/whl/cpu"]
# For each command: the extras that it needs, and the arguments for the environment's Python.
COMMANDS = {
    "lab": ("", ["-m", "course_utils.cli", "lab", "my-course"]),
    "status": ("", ["-m", "course_utils.cli", "status"]),
    "test": ("[test]", ["-m", "pytest", "-n", "auto", "--maxprocesses", "4"]),
    "refresh": ("", ["-m", "scripts.refresh"]),
    "benchmark": ("[benchmarks,site]", ["-m", "benchmarks"]),
}
# After an upgrade of the system's Python, the interpreter is gone or has no site-packages.
INTERPRETER_PROBE = f"""import os, sys, sysconfig
sys.exit(sys.version_info < {MINIMUM_PYTHON} or not os.path.isdir(sysconfig.get_path("purelib")))"""
COURSE_PROBE = "import course_utils, jupyterlab, torch"


class InstallError(Exception):
    pass


def query_python(*arguments: str) -> str | None:
    """The output of the environment's Python, or None if it fails."""
    try:
        result = subprocess.run([PYTHON, *arguments], capture_output=True, errors="replace")
    except OSError:
        return None
    return None if result.returncode else result.stdout


def run_python(*arguments: str) -> None:
    if subprocess.run([PYTHON, *arguments]).returncode:
        raise InstallError("The install failed. Fix what the lines above report, and try again.")


def prepare_environment() -> None:
    """Make .venv ready for pip. An environment is never deleted: it may be the user's own."""
    if query_python("-c", INTERPRETER_PROBE) is None:
        if PYTHON.exists() or (VENV / "pyvenv.cfg").exists():
            backup = VENV.rename(ROOT / time.strftime(".venv-old-%Y%m%d-%H%M%S"))
            print(f"The Python of .venv is gone or too old, so .venv is now {backup.name}.")
            print("You can delete that directory. A new .venv takes its place.")
        venv.create(VENV.resolve(), symlinks=os.name != "nt")
    # pip writes INSTALLER after a package's files, and reinstalls a package that has no metadata.
    for pattern in ("lib/python*/site-packages/*.dist-info", "Lib/site-packages/*.dist-info"):
        for metadata in VENV.glob(pattern):
            if not (metadata / "INSTALLER").exists():
                shutil.rmtree(metadata)
    if query_python(*PIP, "show", "pip") is None:
        run_python("-m", "ensurepip", "--default-pip")


def list_torch_versions(*pip_arguments: str) -> list[str]:
    """The versions that `pip show` or `pip index versions` prints, newest first."""
    output = query_python(*PIP, *pip_arguments, "torch") or ""
    line = re.search(r"(?m)^(?:Version|Available versions): (.*)", output)
    return line[1].split(", ") if line else []


def filter_supported(versions: list[str]) -> list[str]:
    """The torch versions that meet the lower bound in pyproject.toml."""

    def parse_version(version: str) -> list[int]:
        return [int(part) for part in re.findall(r"\d+", version)]

    minimum = re.findall(r'"torch>=([\d.]+)"', (ROOT / "pyproject.toml").read_text("utf-8"))[0]
    return [version for version in versions if parse_version(version) >= parse_version(minimum)]


def install_torch() -> None:
    """Prefer a CPU build. On Linux, pip's default build includes CUDA, which no lesson uses."""
    installed = list_torch_versions("show")
    if installed and (filter_supported(installed) or not installed[0].endswith("+cpu")):
        return  # a GPU build is never replaced by a CPU build
    versions = filter_supported(list_torch_versions("index", "versions"))
    if not versions and query_python(*PIP, "index", "versions", "pip") is not None:
        raise InstallError(
            "PyTorch has no current build for this computer and this Python. Intel Macs and "
            "Windows on Arm have none, and an older macOS may need an older Python or an update.\n"
            "You can take the course on Colab instead: see the Colab section of docs/running.md."
        )
    if sys.platform != "linux" or not versions:  # with no index, pip's own error says why
        return
    index: list[str] = []
    if not any(version.endswith("+cpu") for version in versions):
        index = CPU_INDEX
        versions = filter_supported(list_torch_versions("index", "versions", "--retries=1", *index))
    if cpu_versions := [version for version in versions if version.endswith("+cpu")]:
        run_python(*PIP, "install", "--no-deps", f"torch=={cpu_versions[0]}", *index)
    else:
        print("No CPU build of PyTorch is offered, so the default build is installed.")
        print("It includes CUDA: a download of about 3 GB, and about 6 GB on disk.")


def acquire_lock(lock: sqlite3.Connection) -> None:
    """Wait for any other start.py. SQLite's lock is portable, and ends with its process."""
    message = "Another start.py is installing the course. Waiting for it to finish.\n"
    while True:
        try:
            lock.execute("BEGIN EXCLUSIVE")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY":
                raise
            print(message, end="")
            message = ""


def install_course(extras: str) -> None:
    """Install the project, unless that has finished for this directory and pyproject.toml."""
    expected_hash = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    receipt = VENV / f"installed{extras}"
    with closing(sqlite3.connect(ROOT / ".venv.lock", timeout=0.5)) as lock:
        acquire_lock(lock)
        is_current = receipt.exists() and receipt.read_text() == expected_hash
        if is_current and query_python("-c", INTERPRETER_PROBE) is not None:
            return
        print("Installing the course into .venv. This takes a few minutes, once.")
        try:
            prepare_environment()
            install_torch()
            run_python(*PIP, "install", "--editable", f".{extras}")
        except InstallError as error:
            if not receipt.exists() or query_python("-I", "-c", COURSE_PROBE) is None:
                sys.exit(str(error))
            print(f"{error}\nWarning: .venv was not updated. Continuing with the previous install.")
        else:
            for path in (receipt, VENV / "installed"):
                path.write_text(expected_hash)


def main(arguments: list[str]) -> None:
    if sys.version_info < MINIMUM_PYTHON:
        sys.exit(f"The course needs Python 3.13 or newer, and this is {sys.version.split()[0]}.")
    if arguments[:1] in (["-h"], ["--help"]):
        return print(__doc__)
    name = arguments.pop(0) if arguments and not arguments[0].startswith("-") else "lab"
    if name not in COMMANDS:
        sys.exit(f"There is no command {name!r}. Choose from {', '.join(COMMANDS)}.")
    extras, command = COMMANDS[name]
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    os.chdir(ROOT)
    install_course(extras)
    command = [str(PYTHON), *command, *arguments]
    if os.name != "nt":
        os.execv(PYTHON, command)
    signal.signal(signal.SIGINT, lambda *_: None)  # the child process handles Ctrl-C
    sys.exit(subprocess.call(command))


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit("\nStopped. Run this again to finish the install.")
