"""Data sets and problems, against autograd and against known answers."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from course_utils import datasets, descend, optimizers, problems


def compute_rotated_ravine(w):
    c, s = np.cos(np.radians(30)), np.sin(np.radians(30))
    return (2 * (c * w[0] + s * w[1]) ** 2 + 7 * (c * w[1] - s * w[0]) ** 2) / 2


def compute_piecewise_loss(w):
    return w[0] ** 2 if w[1] > 0 else w[0] * w[1]


TORCH_REFERENCES = [
    (problems.Parabola(), lambda w: w[0] ** 2),
    (problems.TwoMinima(), lambda w: w[0] ** 4 / 4 + w[0] ** 3 / 3 - w[0] ** 2 + 3),
    (problems.Ravine(2, 7, angle=30), compute_rotated_ravine),
    (problems.Rosenbrock(), lambda w: (1 - w[0]) ** 2 + 100 * (w[1] - w[0] ** 2) ** 2),
    (problems.Saddle(), lambda w: w[0] ** 2 + (w[1] ** 2 - 1) ** 2 / 2),
    (problems.FromTorch(compute_rotated_ravine, [1, 1]), compute_rotated_ravine),
    (problems.FromTorch(compute_piecewise_loss, [1, 1]), compute_piecewise_loss),
]
leading_axes = st.sampled_from([(), (1,), (3,), (2, 2), (2, 3)])


def assert_matches_autograd(problem, function, points):
    losses, gradients = problem.loss(points), problem.gradient(points)
    assert (losses.shape, gradients.shape) == (points.shape[:-1], points.shape)
    for index in np.ndindex(losses.shape):
        w = torch.tensor(points[index], requires_grad=True)
        loss = function(w)
        loss.backward()
        assert losses[index] == pytest.approx(loss.item(), rel=1e-10, abs=1e-12)
        assert gradients[index] == pytest.approx(w.grad.numpy(), rel=1e-10, abs=1e-12)


@pytest.mark.parametrize("problem, function", TORCH_REFERENCES)
@given(seed=st.integers(0, 999), axes=leading_axes)
def test_gradient_equals_autograd(problem, function, seed, axes):
    points = np.random.default_rng(seed).normal(size=(*axes, len(problem.names)))
    assert_matches_autograd(problem, function, points)
    assert all(np.allclose(problem.gradient(minimum), 0) for minimum in problem.minima)


@given(st.integers(0, 999), st.integers(1, 12), st.integers(1, 5), leading_axes)
def test_least_squares_equals_autograd(seed, n, features, axes):
    rng = np.random.default_rng(seed)
    x, y = torch.tensor(rng.normal(size=(n, features))), torch.tensor(rng.normal(size=n))
    problem, points = problems.LeastSquares(x, y), rng.normal(size=(*axes, features + 1))
    assert_matches_autograd(problem, lambda w: ((x @ w[:-1] + w[-1] - y) ** 2).mean(), points)
    rows, w = rng.integers(n, size=3), rng.normal(size=features + 1)
    expected = problems.LeastSquares(x[rows], y[rows]).gradient(w)
    assert problem.compute_batch_gradient(w, rows) == pytest.approx(expected)


def test_thirty_points_have_their_known_answers():
    problem = problems.LeastSquares(*datasets.thirty_points())
    assert problem.solution() == pytest.approx([0.878899, -0.435931], abs=1e-6)
    assert problem.loss(problem.solution()) == pytest.approx(1.372197, abs=1e-6)
    assert problem.curvatures() == pytest.approx([0.474262, 631.859], rel=1e-6)


def test_noisy_line_is_what_torch_draws():
    generator = torch.Generator().manual_seed(42)
    x = 10 * torch.rand(100, 1, generator=generator)
    y = 3 * x + 5 + 0.3 * torch.randn(100, 1, generator=generator)
    assert np.allclose(datasets.noisy_line(), [x[:, 0].numpy(), y[:, 0].numpy()], atol=1e-5)


def test_real_data_sets():
    assert datasets.penguins()[0].shape == (342, 3)
    assert datasets.seattle_weather()[0][[0, 365, 366]].tolist() == [1, 366, 1]
    states, _ = datasets.airports()
    assert states.shape == (3364, len(datasets.airport_states()))
    assert (states.sum(axis=1) == 1).all()


def test_lists_integers_tensors_and_columns_agree():
    x, y = [1, 2, 4], [2, 3, 9]
    needs_grad = torch.tensor(x, dtype=torch.float32, requires_grad=True)
    forms = [(np.array(x), np.array(y)[:, None]), (needs_grad[:, None], torch.tensor(y))]
    expected = problems.LeastSquares(x, y).gradient([1, 1])
    for form in forms:
        assert np.array_equal(problems.LeastSquares(*form).gradient(torch.ones(2)), expected)


@pytest.mark.parametrize(
    "x, y, message",
    [
        ([1, 2, 3], [1, 2], "x has 3 rows and y has 2"),
        ([1, np.nan], [1, 2], r"x holds NaN or infinity, first at index \[1\]"),
        ([1, 2], [1, np.inf], "y holds NaN"),
        ([1, 2], [[1, 2], [3, 4]], "y has shape"),
        (["a", "b"], [1, 2], "x must hold numbers"),
        ([], [], "empty"),
    ],
)
def test_invalid_data_is_named(x, y, message):
    with pytest.raises(ValueError, match=message):
        problems.LeastSquares(x, y)


@pytest.mark.parametrize(
    "function",
    [
        lambda w: (w - 1).abs().sum(),
        lambda w: torch.sin(3000 * w).sum(),
        lambda w: (w.float() ** 2).sum() + 1e4,
        lambda w: (w**2).sum() + torch.randn(()),
        lambda w: torch.log(-w).sum(),
    ],
)
def test_unusual_torch_losses_pass_the_gradient_check(function):
    assert problems.FromTorch(function, [1, 1]).gradient([1, 1]).shape == (2,)


@pytest.mark.filterwarnings("ignore:Converting a tensor")
@pytest.mark.parametrize(
    "function, message",
    [
        (lambda w: w**2, "one number"),
        (lambda w: w.detach().sum(), "detached"),
        (lambda w: math.exp(w[0]) + w[1] ** 2, "detached"),
        (lambda w: np.sin(w).sum(), "detached"),
    ],
)
def test_invalid_torch_loss_is_explained(function, message):
    with pytest.raises(ValueError, match=message):
        problems.FromTorch(function, [1, 1]).gradient([1, 1])


def test_the_loss_on_many_rows_is_their_mean_squared_error():
    x, y = np.random.default_rng(0).normal(5, 1, (2, 2 * problems.QR_BLOCK_ROWS + 3))
    assert problems.LeastSquares(x, y).loss([2, -1]) == pytest.approx(np.mean((2 * x - 1 - y) ** 2))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@given(seed=st.integers(0, 999))
def test_torch_loss_over_data_of_either_dtype_descends_like_least_squares(dtype, seed):
    data = torch.tensor(np.random.default_rng(seed).normal(size=(20, 3)), dtype=dtype)
    x, y = data[:, :2], data[:, 2]
    problem = problems.FromTorch(lambda w: torch.nn.functional.mse_loss(x @ w, y), [1, 1])
    actual = descend(problem, optimizers.SGD(0.1), [1, 1], 10)
    expected = descend(problems.LeastSquares(x, y, bias=False), optimizers.SGD(0.1), [1, 1], 10)
    tolerance = 100 * torch.finfo(dtype).eps
    assert actual.params == pytest.approx(expected.params, abs=tolerance)
    assert actual.losses == pytest.approx(expected.losses, rel=tolerance)


def test_shape_error_in_a_float32_loss_is_not_reported_as_a_dtype_error():
    problem = problems.FromTorch(lambda w: (torch.ones(3, 2) @ w - torch.ones(5)).sum(), [1, 1])
    with pytest.raises(RuntimeError, match="size"):
        problem.gradient([1, 1])
