import io

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from PIL import Image

from course_utils import datasets, descend, plots, problems, sweep
from course_utils.optimizers import SGD, Adam
from course_utils.plots.palette import encode_png

# matplotlib 3.10.0, which Colab has, calls deprecated functions of pyparsing.
pytestmark = pytest.mark.filterwarnings("error", "ignore::pyparsing.PyparsingDeprecationWarning")
RAVINE, TWO_MINIMA = problems.Ravine(), problems.TwoMinima()
X, Y = datasets.thirty_points()


def make_trace(lr, problem=RAVINE, optimizer_class=SGD, steps=400):
    return descend(problem, optimizer_class(lr), problem.start, steps)


PLOTS = {
    "fit": lambda lr, ax: plots.fit(X, Y, make_trace(lr).params[-1], residuals=True, ax=ax),
    "losses": lambda lr, ax: plots.losses(make_trace(lr), ax=ax),
    "curve": lambda lr, ax: plots.curve(TWO_MINIMA, make_trace(lr, TWO_MINIMA), ax=ax),
    "contours": lambda lr, ax: plots.contours(RAVINE, make_trace(lr), ax=ax),
    "surface": lambda lr, ax: plots.surface(RAVINE, make_trace(lr), ax=ax),
    "rate_sweep": lambda lr, ax: plots.rate_sweep(
        sweep(RAVINE, SGD, RAVINE.start, 400, lr=[lr / 2, lr]), ax=ax
    ),
}


def get_visible_text(ax):
    legend = ax.get_legend().get_texts() if ax.get_legend() else []
    return " ".join(text.get_text() for text in [*ax.texts, *legend])


@pytest.mark.parametrize("name", PLOTS)
@pytest.mark.parametrize("lr", [0.01, 50])
def test_draws_on_the_given_axes_says_diverged_and_sets_no_rcparams(name, lr):
    ax = plt.figure().add_subplot(projection="3d" if name == "surface" else None)
    before = dict(mpl.rcParams)
    assert PLOTS[name](lr, ax) is ax
    ax.figure.canvas.draw()
    assert dict(mpl.rcParams) == before
    assert len(plt.get_fignums()) == 1
    assert ax.get_xlabel() and ax.get_ylabel()
    assert ("diverged" in get_visible_text(ax)) == (lr == 50)
    assert max(np.abs(ax.get_ylim())) < 1e6


def test_diverged_run_does_not_change_the_view():
    ax = plots.contours(RAVINE, [make_trace(0.01, optimizer_class=Adam), make_trace(0.05)])
    assert (ax.get_xlim(), ax.get_ylim()) == RAVINE.view


def test_view_includes_a_distant_start():
    ax = plots.contours(RAVINE, descend(RAVINE, SGD(0.01), [30, 0], 50))
    assert ax.get_xlim()[1] > 30


def test_tensors_and_lists_plot_as_arrays_do():
    losses = [torch.tensor(value, requires_grad=True) for value in (4.0, 2.0, 1.0)]
    assert plots.losses(losses).lines[0].get_ydata().tolist() == [4, 2, 1]
    path = torch.tensor([[1.0, 2.0], [0.5, 1.0]], requires_grad=True)
    assert plots.contours(RAVINE, path).lines[1].get_xydata().tolist() == path.tolist()
    ax = plots.fit(torch.tensor(X)[:, None], list(Y), [torch.ones(1, 1), torch.zeros(1)])
    assert np.allclose(*ax.lines[1].get_data())


def test_line_style_follows_the_optimizer_and_is_unique():
    adam, sgd = plots.losses([make_trace(0.1, optimizer_class=Adam), make_trace(0.01)]).lines
    assert (adam.get_color(), sgd.get_color()) == (plots.COLORS["red"], plots.COLORS["blue"])
    one, other = plots.losses({"$1 or $2": make_trace(0.01), r"$\oops$": make_trace(0.02)}).lines
    one.figure.canvas.draw()  # a label read as a formula would raise here
    assert one.get_color() != other.get_color()


def test_negative_losses_use_a_linear_scale():
    ax = plots.losses([1, 0, -5])
    assert ax.get_yscale() == "linear" and ax.get_ylim()[0] < -5


def test_animation_has_moving_frames_and_leaves_no_figure():
    file = io.BytesIO()
    plots.animate(
        RAVINE,
        [make_trace(0.01, steps=20), make_trace(1, optimizer_class=Adam, steps=20)],
        frames=5,
    ).save(file, "gif")
    assert Image.open(file).n_frames == 5
    assert not plt.get_fignums()


def test_the_wrong_plot_for_a_problem_names_the_right_one():
    with pytest.raises(ValueError, match="plots.curve for one"):
        plots.contours(TWO_MINIMA)


@pytest.mark.parametrize("name", PLOTS)
def test_png_quantization_preserves_colors(name):
    ax = plt.figure().add_subplot(projection="3d" if name == "surface" else None)
    PLOTS[name](0.01, ax).figure.canvas.draw()
    before = np.array(ax.figure.canvas.buffer_rgba())[..., :3]
    after = np.asarray(Image.open(io.BytesIO(encode_png(Image.fromarray(before)))).convert("RGB"))
    assert (after[(before == 255).all(axis=-1)] == 255).all()
    assert np.abs(after.astype(int) - before).mean() < 0.5


def test_losses_of_a_sweep_has_a_labeled_curve_for_each_run():
    runs = sweep(RAVINE, SGD, RAVINE.start, 20, lr=[0.001, 0.01])
    ax = plots.losses(runs)
    assert np.allclose([line.get_ydata() for line in ax.lines], runs.losses)
    assert get_visible_text(ax) == "SGD lr=0.001 SGD lr=0.01"


@pytest.mark.parametrize("options", [{"lr": np.logspace(-3, -2, 30)}, {"lr": 0.01, "seed": [0, 1]}])
def test_large_sweep_names_the_plot_that_shows_it(options):
    with pytest.raises(ValueError, match="plots.rate_sweep"):
        plots.losses(sweep(RAVINE, SGD, RAVINE.start, 5, **options))
