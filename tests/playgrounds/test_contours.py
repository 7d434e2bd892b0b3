import numpy as np
import pytest
from matplotlib.path import Path

from course_utils import problems
from course_utils.playgrounds.contours import LEVEL_QUANTILES, compute_contours


class LogLoss(problems.Problem):
    """Undefined where w[0] <= 0."""

    view = ((-1, 3), (-2, 2))

    def compute_loss(self, w):
        return w[..., 0] - np.log(w[..., 0]) + w[..., 1] ** 2


def get_levels(problem):
    """The polygons of each level, in the coordinates of the parameters."""
    low, high = np.transpose(problem.view)
    levels = compute_contours(problem).levels
    assert len(levels) == len(LEVEL_QUANTILES)
    return [[low + (high - low) * polygon for polygon in polygons] for polygons in levels]


def is_enclosed(polygons, points):
    return sum(Path(polygon).contains_points(points) for polygon in polygons) % 2 == 1


def sample_view(problem):
    return np.random.default_rng(0).uniform(*np.transpose(problem.view), size=(4000, 2))


@pytest.mark.parametrize(
    "problem", [problems.Ravine(angle=30), problems.Saddle(), problems.Rosenbrock()]
)
def test_polygons_enclose_the_points_above_each_level(problem):
    points = sample_view(problem)
    losses = problem.loss(points)
    for polygons, quantile in zip(get_levels(problem), LEVEL_QUANTILES, strict=True):
        assert all(np.array_equal(polygon[0], polygon[-1]) for polygon in polygons)
        enclosed = is_enclosed(polygons, points)
        assert 1 - enclosed.mean() == pytest.approx(quantile, abs=0.04)
        assert np.mean(enclosed != (losses > np.quantile(losses, 1 - enclosed.mean()))) < 0.005


def test_loss_is_constant_along_a_contour():
    problem = problems.Ravine(steep=3)
    for polygons in get_levels(problem)[2:8]:
        losses = problem.loss(min(polygons, key=lambda polygon: abs(polygon).max()))
        assert np.ptp(losses) < 0.01 * losses.mean()


@pytest.mark.filterwarnings("error")
def test_undefined_region_counts_as_the_highest():
    for polygons in get_levels(LogLoss()):
        assert is_enclosed(polygons, [[-0.5, 0], [1, 0]]).tolist() == [True, False]
