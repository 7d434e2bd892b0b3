"""Running `gd-course` as a process."""

import os
import subprocess
import sys


def run_gd_course(*arguments, cwd=None, **env):
    command = [sys.executable, "-m", "course_utils.cli", *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, encoding="utf-8", cwd=cwd, env=os.environ | env
    )
