"""A mock of pip for test_start.py. pip.json configures it, and pip.log lists its installs."""

import json
import os
import signal
import sys
import sysconfig
import time
from pathlib import Path

config = json.loads(Path("pip.json").read_text())
site_packages = Path(sysconfig.get_path("purelib"))
command, *arguments = sys.argv[2:]

if command == "show":
    version = {"pip": "26.2", "torch": config["installed_torch"]}[arguments[0]]
    print(f"Version: {version}")
    sys.exit(not version)
if config["offline"]:
    sys.exit("no connection")
if command == "index":
    versions = config["cpu_index" if "--index-url" in arguments else "default_index"]
    print(f"Available versions: {versions}")
    sys.exit(arguments[-1] == "torch" and not versions)

with open("pip.log", "a") as log:
    print(*arguments, file=log)
while Path("pause").exists():
    time.sleep(0.02)
metadata = site_packages / "course-1.dist-info"
is_installed = metadata.exists()  # like pip, trust the metadata
metadata.mkdir(exist_ok=True)
if config["interrupt"]:
    os.kill(os.getppid(), signal.SIGINT)
    time.sleep(30)
if not is_installed:
    for name in ("course_utils", "jupyterlab", "torch"):
        (site_packages / f"{name}.py").touch()
    (metadata / "INSTALLER").touch()
