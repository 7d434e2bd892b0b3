import json

import pytest

from course_utils.playgrounds.controls import Checkbox, Dropdown, Slider
from course_utils.playgrounds.registry import create_session
from course_utils.playgrounds.scene import Axis, Panel, Scene, Status
from course_utils.playgrounds.session import Session, Specification
from tests.playgrounds.tools import get_status, send_request


@pytest.fixture
def calls():
    return []


@pytest.fixture
def session(calls):
    def compute_scene(values):
        calls.append(values)
        if values.x == 10:
            raise ValueError("x is too large")
        panel = Panel("title", Axis("x", 0, 10), Axis("y", 0, 10))
        panel.add_points("point", values.x, values.count)
        return Scene([panel], Status("text"))

    controls = {
        "x": Slider("x", 1.0, 0, 10, 0.5),
        "count": Slider("count", 1, 0, 10, integer=True),
        "mode": Dropdown("mode", "a", ["a", "b"]),
        "flag": Checkbox("flag"),
    }
    return Session(Specification(goal="g", alt="a", controls=controls, compute_scene=compute_scene))


def test_set_computes_one_scene_and_never_rounds_to_the_step(session, calls):
    calls.clear()
    send_request(session, "set", values={"x": 0.123, "mode": "b"})
    assert [vars(values) for values in calls] == [dict(x=0.123, count=1, mode="b", flag=False)]


def test_values_are_clamped_and_integers_rounded(session):
    values = send_request(session, "set", values={"x": -3, "count": 2.7})["values"]
    assert (values["x"], values["count"]) == (0, 3)


def test_preview_equals_set_and_leaves_the_session_unchanged(session):
    initial = send_request(session, "get_state")
    preview = send_request(session, "preview", values={"x": 4})
    assert send_request(session, "get_state") == initial
    assert send_request(session, "set", values={"x": 4}) == preview != initial


def test_response_omits_cached_parts(session):
    cached = list(send_request(session, "get_state")["checksums"].values())
    response = send_request(session, "set", values={"x": 4}, cached=cached)
    assert set(response) == {"values", "foreground", "checksums"}


def test_scene_error_keeps_empty_axes_and_the_session_recovers(session):
    assert get_status(session, x=10).kind == "error"
    assert 'raise ValueError("x is too large")' in session.scene.status.text
    assert [panel.marks for panel in session.scene.panels] == [[]]
    assert get_status(session, x=5) == Status("text")


@pytest.mark.parametrize(
    "values", [{"x": "3"}, {"x": None}, {"x": float("nan")}, {"mode": "c"}, {"flag": 2}, {"y": 1}]
)
def test_invalid_value_is_named_and_changes_nothing(session, values):
    initial = session.get_state()
    with pytest.raises(ValueError, match=repr(*values)):
        session.set_values({"count": 5} | values)
    assert session.get_state() == initial


@pytest.mark.parametrize("request_data", [{"type": "drag"}, {"type": "set"}, []])
def test_malformed_request_is_rejected(session, request_data):
    with pytest.raises(ValueError, match="^request"):
        session.handle_request(json.dumps(request_data))


def test_unknown_playground_is_named():
    with pytest.raises(ValueError, match="'rase'"):
        create_session("rase")
