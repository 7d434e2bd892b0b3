import numpy as np
import pytest

from course_utils.playgrounds.registry import create_session
from tests.playgrounds.tools import create_scene, get_points, get_stops


def test_plots_the_first_step_of_lesson_03_and_its_line():
    (landscape, data), status = create_scene("standardising", w=0, b=0, lr=0.001, steps=1)
    assert np.allclose(get_points(landscape, "path"), [[0, 0], [0.5405, 0.0264]], atol=1e-4)
    x, y = get_points(data, "model").T
    assert np.allclose(y, 0.5405 * x + 0.0264, atol=1e-3)
    assert "1332" in status.text


@pytest.mark.parametrize("w, b", [(-8, 6), (23, -5), (0, 0)])
def test_one_standardized_step_draws_the_best_line_in_the_original_units(w, b):
    panels, status = create_scene("standardising", w=w, b=b, lr=0.5, steps=1, standardise=True)
    x, y = get_points(panels[1], "model").T
    assert np.allclose(y, 0.878899 * x - 0.435931, atol=1e-4)
    assert status.reached


@pytest.mark.parametrize(
    "values",
    [
        dict(lr=1 / 631.859, standardise=False),
        dict(lr=0.45, standardise=True),
        dict(lr=0.5, standardise=True, w=7.5, b=13),
    ],
)
def test_goal_needs_standardization_the_exact_rate_and_a_distant_start(values):
    assert not create_scene("standardising", **values).status.reached


@pytest.mark.parametrize("standardise, kind", [(False, "diverged"), (True, "")])
def test_large_rate_diverges_only_without_standardization(standardise, kind):
    panels, status = create_scene("standardising", lr=0.1, standardise=standardise)
    assert (status.kind, panels[0].note) == (kind, kind)


@pytest.mark.parametrize("lr, factor", [(0.4, "0.20"), (0.5, "0.00"), (0.6, "-0.20")])
def test_status_shows_the_contraction_factor(lr, factor):
    assert f"= {factor}." in create_scene("standardising", lr=lr, standardise=True).status.text


def test_rate_slider_has_few_stops():
    assert len(get_stops(create_session("standardising").controls["lr"])) < 40
