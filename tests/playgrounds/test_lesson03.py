import numpy as np
import pytest

from course_utils import datasets, problems
from course_utils.playgrounds.registry import create_session
from tests.playgrounds.tools import create_scene, get_points, get_stops


def test_learning_rate_plots_the_run():
    losses = get_points(create_scene("learning_rate", lr=0.001).panels[0], "loss")[:, 1]
    assert losses[[0, 20]] == pytest.approx([233.1, 1.425], abs=0.05)


@pytest.mark.parametrize(
    "lr, kind",
    [(1e-5, "slow"), (10**-2.8, "converging"), (0.003, "oscillating"), (0.01, "diverged")],
)
def test_learning_rate_classifies_the_run(lr, kind):
    panels, status = create_scene("learning_rate", lr=lr)
    assert (status.kind, bool(panels[0].note)) == (kind, kind == "diverged")


def test_learning_rate_has_a_stop_at_the_optimum():
    stops = get_stops(create_session("learning_rate").controls["lr"])
    largest_curvature = problems.LeastSquares(*datasets.thirty_points()).curvatures()[-1]
    assert min(abs(1 - lr * largest_curvature) for lr in stops) < 0.005


@pytest.mark.parametrize("lr", [0.0005, 0.0016, 0.0025])
def test_learning_rate_marker_is_under_the_goal_line_only_when_the_goal_is_reached(lr):
    panels, status = create_scene("learning_rate", lr=lr)
    assert (get_points(panels[1], "current")[0, 1] < 1.5) == status.reached


@pytest.mark.parametrize(
    "start, lr, end, reached",
    [(2, 0.05, 1, False), (-3, 0.05, -2, False), (2, 0.3, -2, True), (2.5, 0.18, -2, True)],
)
def test_two_minima_start_and_rate_select_the_minimum(start, lr, end, reached):
    panels, status = create_scene("two_minima", start=start, lr=lr)
    assert np.allclose(get_points(panels[1], "w")[[0, -1], 1], [start, end], atol=0.01)
    assert status.reached == reached
