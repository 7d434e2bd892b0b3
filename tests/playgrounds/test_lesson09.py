import numpy as np
import pytest

from course_utils import problems
from course_utils.playgrounds.registry import create_session
from tests.playgrounds.tools import create_scene, get_points, get_status, get_stops


def find_successful_optimizers(session):
    return {
        optimizer
        for optimizer in session.controls["optimizer"].options
        for lr in get_stops(session.controls["lr"])
        if get_status(session, optimizer=optimizer, lr=lr).reached
    }


@pytest.mark.parametrize(
    "optimizer, expected",
    [("SGD", [0.035, 0.5]), ("AdaGrad", [0.01] * 2), ("RMSprop", [0.1] * 2), ("Adam", [0.01] * 2)],
)
def test_effective_steps_plots_the_step_of_each_coordinate(optimizer, expected):
    history = create_scene("effective_steps", optimizer=optimizer, lr=0.01).panels[1]
    assert np.allclose([get_points(history, name)[0, 1] for name in ("along", "across")], expected)


def test_effective_steps_goal_needs_adam():
    assert find_successful_optimizers(create_session("effective_steps")) == {"Adam"}


def test_turned_ravine_goal_needs_adam():
    session = create_session("turned_ravine")
    session.set_values({"angle": 45})
    assert find_successful_optimizers(session) == {"Adam"}


@pytest.mark.parametrize("start", [(-3.5, 1), (3.8, 3.8)])
def test_turned_ravine_rotates_the_start_without_drift(start):
    session = create_session("turned_ravine")
    session.set_values(dict(zip("xy", start)))
    for angle in range(1, 91):
        session.set_values({"angle": angle})
    assert np.allclose(get_points(session.scene.panels[0], "start"), [[-start[1], start[0]]])


def test_turned_ravine_slows_only_the_adaptive_optimizer():
    aligned, turned = (create_scene("turned_ravine", angle=angle).panels[1] for angle in (0, 45))
    sgd = get_points(aligned, "SGD")
    assert np.allclose(get_points(turned, "SGD"), sgd)
    assert get_points(aligned, "AdaGrad")[-1, 1] < sgd[-1, 1] < get_points(turned, "AdaGrad")[-1, 1]


def test_turned_ravine_draws_exact_level_curves():
    points = get_points(create_scene("turned_ravine", angle=30).panels[0], "levels")
    losses = problems.Ravine(angle=30).loss(points).reshape(4, -1)[:, :-1]
    assert np.allclose(losses, losses[:, :1])


@pytest.mark.parametrize(
    "name, values, kind",
    [
        ("effective_steps", {}, "slow"),
        ("effective_steps", dict(optimizer="RMSprop"), "step_too_large"),
        ("effective_steps", dict(optimizer="Adam", x=-1), "start_too_close"),
        ("effective_steps", dict(optimizer="SGD", lr=1), "diverged"),
        ("turned_ravine", {}, "wrong_angle"),
        ("turned_ravine", dict(angle=45), "no_momentum"),
        ("turned_ravine", dict(angle=45, optimizer="Adam", lr=0.01), "wrong_lr"),
    ],
)
def test_status_explains_a_missed_goal(name, values, kind):
    status = create_scene(name, **values).status
    assert (status.reached, status.kind) == (False, kind)
