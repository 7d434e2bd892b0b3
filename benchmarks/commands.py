"""Whole processes: importing, starting JupyterLab, copying and exporting."""

import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.timing import Row, measure_best_times
from tests.browser.tools import jupyterlab

DESCEND = (
    "from course_utils import descend, optimizers, problems;"
    "descend(problems.Rosenbrock(), optimizers.Adam(0.1), [0, 0], 100)"
)


def run_python(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def run_in_new_directory(command):
    with tempfile.TemporaryDirectory() as directory:
        run_python("-m", "course_utils.cli", *command.split(), directory)


def wait_until_listening(command):
    with tempfile.TemporaryDirectory() as directory, jupyterlab(directory, command):
        pass


def run_benchmarks():
    course_seconds, baseline_seconds = measure_best_times(
        partial(run_python, "-c", DESCEND), partial(run_python, "-c", "import numpy"), rounds=15
    )
    yield Row(
        "`import course_utils`, then one `descend`",
        course_seconds,
        "`import numpy`",
        baseline_seconds,
        max_ratio=1.5,
    )
    jupyterlab_command = [sys.executable, "-m", "jupyterlab", "--allow-root"]
    course_seconds, baseline_seconds = measure_best_times(
        partial(wait_until_listening, None),
        partial(wait_until_listening, jupyterlab_command),
        rounds=3,
    )
    yield Row(
        "`gd-course lab`, started and stopped", course_seconds, "`jupyter lab`", baseline_seconds
    )
    for command in ("copy", "export colab", "export slides", "export site"):
        yield Row(
            f"`gd-course {command}`",
            measure_best_times(partial(run_in_new_directory, command), rounds=2)[0],
        )
