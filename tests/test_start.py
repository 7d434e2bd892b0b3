"""start.py as a process, with real virtual environments and a mock pip. .ci/run uses real pip."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import venv

import pytest

from tests.lessons import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's choice of torch")

PIP_DEFAULTS = {
    "default_index": "2.16.0, 2.15.0+cpu, 2.14.1+cpu",
    "cpu_index": "2.16.0+cpu",
    "installed_torch": None,
    "offline": False,
    "interrupt": False,
}
STARTED = "course started"


class Checkout:
    def __init__(self, path):
        self.path, self.venv = path, path / ".venv"
        (path / "course_utils").mkdir(parents=True)
        (path / "course_utils/__init__.py").touch()
        for module in ("course_utils/cli.py", "pytest.py"):
            (path / module).write_text(f"import torch; print({STARTED!r})")
        shutil.copy(ROOT / "start.py", path)
        shutil.copy(ROOT / "tests/fake_pip.py", path / "pip.py")  # `-m pip` looks here first
        (path / "pyproject.toml").write_text('"torch>=2.14.1"')
        (path / "pip.log").touch()
        self.configure_pip()

    def configure_pip(self, **config):
        (self.path / "pip.json").write_text(json.dumps(PIP_DEFAULTS | config))

    def spawn(self, *arguments):
        command = [sys.executable, self.path / "start.py", *arguments]
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.Popen(
            command,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            # A shell's background job inherits an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def start(self, *arguments, **pip_config):
        self.configure_pip(**pip_config)
        output = self.spawn(*arguments).communicate(timeout=60)[0]
        assert "Traceback" not in output
        return output

    def change_pyproject(self):
        (self.path / "pyproject.toml").write_text('"torch>=2.14.1", "another-package"')

    def list_installs(self):
        return (self.path / "pip.log").read_text().splitlines()


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "나의 course")


def test_installs_again_only_when_pyproject_changes(checkout):
    for arguments in (["test"], ["test"], []):
        assert STARTED in checkout.start(*arguments)
    assert checkout.list_installs() == ["--no-deps torch==2.15.0+cpu", "--editable .[test]"]
    checkout.change_pyproject()
    assert STARTED in checkout.start(installed_torch="2.15.0+cpu")
    assert checkout.list_installs()[2:] == ["--editable ."]


@pytest.mark.parametrize(
    ("pip_config", "expected"),
    [
        ({"default_index": "2.16.0, 2.9.0+cpu"}, "--no-deps torch==2.16.0+cpu --index-url"),
        ({"installed_torch": "2.9.0+cpu"}, "--no-deps torch==2.15.0+cpu"),
        ({"installed_torch": "2.9.0"}, "--editable ."),
    ],
)
def test_selects_a_supported_cpu_build_unless_a_gpu_build_is_installed(
    checkout, pip_config, expected
):
    assert STARTED in checkout.start(**pip_config)
    assert checkout.list_installs()[0].startswith(expected)


def test_falls_back_to_the_default_build_and_states_its_size(checkout):
    output = checkout.start(default_index="2.16.0", cpu_index="")
    assert STARTED in output and " GB" in output
    assert checkout.list_installs() == ["--editable ."]


@pytest.mark.parametrize("default_index", ["", "2.2.2"])
def test_platform_without_torch_is_sent_to_colab(checkout, default_index):
    output = checkout.start(default_index=default_index)
    assert "Colab" in output and STARTED not in output
    assert checkout.list_installs() == []


def test_first_start_offline_fails_without_blaming_the_platform(checkout):
    output = checkout.start(offline=True)
    assert "no connection" in output and "Colab" not in output and STARTED not in output
    assert STARTED in checkout.start()


@pytest.mark.parametrize("is_symlink", [False, True])
def test_interrupted_install_is_completed(checkout, tmp_path, is_symlink):
    if is_symlink:
        (tmp_path / "elsewhere").mkdir()
        checkout.venv.symlink_to(tmp_path / "elsewhere")
    assert STARTED not in checkout.start(interrupt=True)
    assert STARTED in checkout.start()
    assert checkout.venv.is_symlink() == is_symlink


def test_user_environment_survives_an_interrupted_update(checkout):
    venv.create(checkout.venv, symlinks=True)
    (checkout.venv / "user_file").touch()
    checkout.start()
    checkout.change_pyproject()
    assert STARTED not in checkout.start(interrupt=True)
    assert STARTED in checkout.start()
    assert (checkout.venv / "user_file").exists()


def test_second_start_waits_for_the_first_install(checkout):
    (checkout.path / "pause").touch()
    first = checkout.spawn()
    while not checkout.list_installs() and first.poll() is None:
        time.sleep(0.02)
    second = checkout.spawn()
    first_line = second.stdout.readline()
    (checkout.path / "pause").unlink()
    assert "Waiting" in first_line
    assert all(STARTED in process.communicate(timeout=60)[0] for process in (first, second))
    assert checkout.list_installs().count("--editable .") == 1


@pytest.mark.parametrize("upgrade", ["interpreter removed", "interpreter replaced"])
def test_python_upgrade_rebuilds_and_keeps_the_old_environment(checkout, upgrade):
    checkout.start()
    (checkout.venv / "user_file").touch()
    if upgrade == "interpreter removed":
        (checkout.venv / "bin/python").unlink()
        (checkout.venv / "bin/python").symlink_to("/nonexistent/python")
    else:
        next(checkout.venv.glob("lib/python*")).rename(checkout.venv / "lib/python3.12")
    assert STARTED in checkout.start()
    assert len(list(checkout.path.glob(".venv-old-*/user_file"))) == 1


def test_failed_update_warns_and_opens_the_previous_install(checkout):
    checkout.start()
    checkout.change_pyproject()
    output = checkout.start(offline=True)
    assert output.index("Warning") < output.index(STARTED)
    assert STARTED not in checkout.start("test", offline=True)  # its extras were never installed
    assert "Warning" not in checkout.start()
