"""What all playgrounds guarantee. Each lesson's own file checks what its playgrounds plot."""

import ast
import io
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from course_utils import playgrounds
from course_utils.playgrounds import lessons
from course_utils.playgrounds.controls import Checkbox, Slider
from course_utils.playgrounds.registry import create_session
from tests.lessons import LESSONS, read_notebook
from tests.playgrounds.tools import get_status, get_stops, send_request

each_playground = pytest.mark.parametrize("name", playgrounds.__all__)
SOLUTIONS = {
    "fit_by_hand": dict(w=0.88, b=-0.4),
    "tangent": dict(w=1.6, lr=0.0013),
    "learning_rate": dict(lr=0.00158),
    "two_minima": dict(lr=0.3),
    "standardising": dict(lr=0.5, standardise=True),
    "training_step": dict(calls=9, zero_grad=False),
    "batch_noise": dict(batch_size=5),
    "rate_schedule": dict(shape="cosine", last=0.01),
    "damping": dict(lr=0.05, momentum=0.64),
    "effective_steps": dict(optimizer="Adam"),
    "turned_ravine": dict(angle=45, optimizer="Adam"),
    "race": dict(lr_sgd=0.032, lr_adagrad=1, lr_rmsprop=0.1, lr_adam=0.1),
    "overfitting": dict(epochs=11),
}


def get_extremes(control):
    if isinstance(control, Slider):
        return [control.low, control.high]
    return [False, True] if isinstance(control, Checkbox) else control.options


def create_strategy(control):
    if isinstance(control, Slider) and not control.integer:
        return st.floats(control.low, control.high)
    if isinstance(control, Slider):
        return st.integers(control.low, control.high)
    return st.sampled_from(get_extremes(control))


@each_playground
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_every_control_changes_the_scene_and_reset_restores_it(name):
    session = create_session(name)
    initial = send_request(session, "get_state")
    assert initial["status"]["kind"] != "error" and not initial["status"]["reached"]
    for key, control in session.controls.items():
        states = [send_request(session, "set", values={key: v}) for v in get_extremes(control)]
        for state in states:
            assert state["status"]["kind"] != "error", state["status"]
            assert "nan" not in state["status"]["text"].lower().split()
        assert states[0]["foreground"] != states[-1]["foreground"], key
        assert send_request(session, "reset") == initial


@each_playground
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_values_in_range_are_used_exactly(name):
    session = create_session(name)
    controls = {key: control for key, control in session.controls.items() if key != "surface"}

    @settings(max_examples=12)
    @given(st.fixed_dictionaries({key: create_strategy(c) for key, c in controls.items()}))
    def check(values):
        state = send_request(session, "set", values=values)
        assert state["status"]["kind"] != "error", state["status"]
        assert values.items() <= state["values"].items()

    check()


@each_playground
@pytest.mark.parametrize("index", [0, -1])
def test_all_controls_at_one_extreme(name, index):
    session = create_session(name)
    values = {key: get_extremes(control)[index] for key, control in session.controls.items()}
    assert send_request(session, "set", values=values)["status"]["kind"] != "error"


@pytest.mark.parametrize("name", SOLUTIONS)
def test_goal_is_reachable_on_the_slider_stops(name):
    session = create_session(name)
    assert get_status(session, **SOLUTIONS[name]).reached is True
    for control in map(session.controls.get, SOLUTIONS[name]):
        assert not isinstance(control, Slider) or control.value in get_stops(control)


@each_playground
def test_frame_is_a_jpeg_and_controls_mirror_the_session(name):
    playground = getattr(playgrounds, name)()
    image = Image.open(io.BytesIO(playground.frame()))
    assert (image.format, image.size, plt.get_fignums()) == ("JPEG", (900, 340), [])
    expected = {key: (c.label, c.value) for key, c in create_session(name).controls.items()}
    assert {key: (w.description, w.value) for key, w in playground.controls.items()} == expected


@each_playground
def test_is_used_in_a_lesson(name):
    sources = [cell.source for path in LESSONS for cell in read_notebook(path).cells]
    assert f"playgrounds.{name}()" in sources


def test_sessions_need_numpy_alone():
    script = """
import sys
sys.modules |= dict.fromkeys(["torch", "matplotlib", "contourpy", "ipywidgets", "IPython", "PIL"])
from course_utils import playgrounds
from course_utils.playgrounds.registry import create_session
for name in playgrounds.__all__:
    assert create_session(name).get_state()["status"]["kind"] != "error", name
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_only_common_is_imported_from_the_lessons():
    imported = set()
    for path in Path(playgrounds.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith(lessons.__name__):
                imported.add((path.parent.name, node.module))
    assert imported == {("lessons", f"{lessons.__name__}.common")}
