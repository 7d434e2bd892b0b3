"""Each plot, from the call to the finished PNG, on a small and a large input."""

import io
from functools import partial

import matplotlib.pyplot as plt
import numpy as np

from benchmarks.timing import Row, measure_best_times
from course_utils import descend, plots, problems, sweep
from course_utils.optimizers import Adam, Momentum


def draw_and_save(draw):
    result = draw()
    if hasattr(result, "save"):
        result.save(io.BytesIO(), "png")
    else:
        result.figure.savefig(io.BytesIO(), format="png")
    plt.close("all")


def make_plot_calls(size):
    rosenbrock, two_minima = problems.Rosenbrock(), problems.TwoMinima()
    runs = [
        descend(rosenbrock, optimizer, rosenbrock.start, size)
        for optimizer in (Adam(0.05), Momentum(5e-4))
    ]
    lr_sweep = sweep(rosenbrock, Adam, rosenbrock.start, 20, lr=np.logspace(-4, 0, size))
    x, noise = np.random.default_rng(0).normal(size=(2, size))
    return {
        "fit": partial(plots.fit, x, 2 * x + noise, [2, 0]),
        "losses": partial(plots.losses, runs),
        "curve": partial(plots.curve, two_minima, descend(two_minima, Adam(0.1), [2], size)),
        "contours": partial(plots.contours, rosenbrock, runs),
        "surface": partial(plots.surface, rosenbrock, runs),
        "rate_sweep": partial(plots.rate_sweep, lr_sweep),
        "animate": partial(plots.animate, rosenbrock, runs),
    }


def run_benchmarks():
    plt.switch_backend("agg")
    small, large = make_plot_calls(200), make_plot_calls(100_000)
    for name in small:
        times = measure_best_times(
            partial(draw_and_save, large[name]), partial(draw_and_save, small[name]), rounds=3
        )
        yield Row(f"`plots.{name}`, 100,000 points", times[0], "200 points", times[1])
