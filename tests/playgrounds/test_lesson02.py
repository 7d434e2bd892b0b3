import numpy as np
import pytest

from tests.playgrounds.tools import create_scene, get_points


def test_tangent_touches_the_loss_and_the_step_follows_its_slope():
    curve, data = create_scene("tangent", w=0.5, lr=0.001).panels
    slope, intercept = np.polyfit(*get_points(curve, "tangent").T, 1)
    assert slope == pytest.approx(-225.32, abs=0.01)
    assert np.allclose(get_points(curve, "start"), [[0.5, 0.5 * slope + intercept]])
    assert np.allclose(get_points(curve, "end"), [[0.7253, 6.9206]], atol=0.001)
    weights = [np.polyfit(*get_points(data, name).T, 1)[0] for name in ("before", "after")]
    assert weights == pytest.approx([0.5, 0.7253], abs=0.001)


@pytest.mark.parametrize(
    "w, lr, kind, reached",
    [
        (1.6, 0.0013, "", True),
        (1.6, 0.0005, "", False),
        (1.6, 0.004, "", False),
        (0.1, 0.0016, "wrong_side", False),
        (1.0, 0.0016, "start_too_close", False),
    ],
)
def test_goal_needs_a_distant_start_on_the_right_and_a_suitable_rate(w, lr, kind, reached):
    status = create_scene("tangent", w=w, lr=lr).status
    assert (status.kind, status.reached) == (kind, reached)


@pytest.mark.parametrize("w", [-np.inf, np.inf])
def test_longest_steps_stay_in_view(w):
    curve = create_scene("tangent", w=w, lr=np.inf).panels[0]
    ((x, y),) = get_points(curve, "end")
    assert curve.x.low < x < curve.x.high and curve.y.low < y < curve.y.high
