"""The plots that compare optimizers: the rate sweep and the animation."""

import numpy as np
import pytest
from PIL import Image, ImageSequence

from course_utils import datasets, descend, plots, problems, sweep
from course_utils.optimizers import SGD, Adam


def test_rate_sweep_shows_the_median_above_the_floor_and_crosses_out_divergence():
    problem = problems.LeastSquares(*datasets.noisy_line())
    floor = problem.loss(problem.solution())
    runs = sweep(problem, SGD, [0, 0], 50, lr=[1, 0.001, 0.01], batch_size=10, seed=range(3))
    medians, crosses = plots.rate_sweep(runs, floor=floor).lines[:2]
    assert medians.get_xdata().tolist() == [0.001, 0.01, 1]
    assert medians.get_ydata()[:2] == pytest.approx(np.median(runs.final_losses[1:], 1) - floor)
    assert crosses.get_xdata().tolist() == [1]


@pytest.mark.parametrize("name", ["race.png", "race.gif"])
def test_saved_animation_plays_back_its_frames_on_white(tmp_path, name):
    saddle = problems.Saddle()
    traces = [
        descend(saddle, optimizer_class(0.1), saddle.start, 60) for optimizer_class in (SGD, Adam)
    ]
    animation = plots.animate(saddle, traces, frames=6)
    animation.save(str(tmp_path / name))
    with Image.open(tmp_path / name) as saved:
        actual = [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(saved)]
    expected = [np.array(frame.convert("RGB")) for frame in animation.frames]
    np.testing.assert_array_equal(actual, [expected[-1], *expected[:-1]])
    assert actual[0][0, 0].tolist() == [255, 255, 255]
