"""`descend` and `sweep`."""

import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import course_utils._internal.progress as progress
from course_utils import datasets, descend, optimizers, problems, schedules, sweep
from course_utils.descent import iter_batches
from course_utils.optimizers import SGD, Adam, Momentum, RMSprop

pytestmark = pytest.mark.filterwarnings("error")
THIRTY_POINTS = problems.LeastSquares(*datasets.thirty_points())


class CustomOptimizer:
    def __init__(self, lr):
        self.lr = lr


class InPlace(CustomOptimizer):
    def step(self, w, grad):
        w -= self.lr * grad
        return w


class Normalized(CustomOptimizer):
    def step(self, w, grad):
        return w - self.lr * grad / np.linalg.norm(grad)


class ListStep(CustomOptimizer):
    def step(self, w, grad):
        return [a - math.copysign(self.lr, g) for a, g in zip(w, grad)]


@optimizers.elementwise
class DeclaredElementwise(CustomOptimizer):
    def step(self, w, grad):
        return w - self.lr * np.sign(grad)


class ClippedSGD(SGD):
    """Inherits from an element-wise class, and is not element-wise."""

    def step(self, w, grad):
        return super().step(w, grad / max(1, np.linalg.norm(grad)))


def make_constant_optimizer(value):
    return type("Broken", (), {"step": lambda self, w, grad: value})()


def test_sgd_matches_known_iterates():
    trace = descend(THIRTY_POINTS, SGD(0.001), [0, 0], 10_000)
    assert (trace.params.shape, trace.losses.shape) == ((10_001, 2), (10_001,))
    assert trace.params[:4, 0] == pytest.approx([0, 0.54049, 0.73947, 0.81273], abs=1e-5)
    assert trace.params[-1] == pytest.approx([0.879, -0.432], abs=1e-3)
    assert trace.losses == pytest.approx(THIRTY_POINTS.loss(trace.params))
    assert trace.diverged is False


@pytest.mark.parametrize("optimizer", [Adam(0.1), InPlace(0.001)])
def test_changes_neither_start_nor_optimizer(optimizer):
    start, state = np.ones(2), dict(vars(optimizer))
    options = {"batch_size": 7, "schedule": schedules.cosine(20)}
    first, second = (descend(THIRTY_POINTS, optimizer, start, 20, **options) for _ in range(2))
    assert np.array_equal(first.params, second.params)
    assert start.tolist() == first.params[0].tolist() == [1, 1]
    assert vars(optimizer) == state


@pytest.mark.parametrize(
    "start", [[1, 2], np.array([1, 2]), torch.tensor([1.0, 2.0]).requires_grad_()]
)
def test_start_accepts_list_array_and_tensor(start):
    expected = descend(THIRTY_POINTS, SGD(0.001), np.array([1.0, 2.0]), 3).params
    assert np.array_equal(descend(THIRTY_POINTS, SGD(0.001), start, 3).params, expected)


def test_schedule_scales_lr_from_step_zero():
    trace = descend(problems.Parabola(), SGD(0.25), 1, 2, schedule=schedules.exponential(0.5))
    assert trace.params.ravel().tolist() == [1, 0.5, 0.375]


@given(n=st.integers(1, 30), size=st.integers(1, 40), seed=st.integers(0, 99))
def test_each_epoch_sees_each_row_once(n, size, seed):
    stream = iter_batches(n, size, seed)
    for _ in range(2):
        epoch = [next(stream) for _ in range(math.ceil(n / size))]
        assert sorted(np.concatenate(epoch)) == list(range(n))


@pytest.mark.parametrize(
    "problem, optimizer, steps, diverged",
    [
        (THIRTY_POINTS, SGD(0.00316), 2000, False),
        (THIRTY_POINTS, SGD(0.00317), 2000, True),
        (THIRTY_POINTS, SGD(0.01), 5, True),
        (THIRTY_POINTS, SGD(1e300), 1000, True),
        (problems.Rosenbrock(), Momentum(1), 1000, True),
        (problems.Rosenbrock(), RMSprop(1), 200, False),
        (problems.Parabola(), SGD(1), 100, False),
        (problems.Parabola(), SGD(0), 0, False),
    ],
)
def test_divergence_is_reported_without_warnings(problem, optimizer, steps, diverged):
    trace = descend(problem, optimizer, problem.start, steps)
    assert trace.diverged is diverged
    assert len(trace.losses) == steps + 1 and not np.isnan(trace.losses).any()


def test_noise_around_the_minimum_is_not_divergence():
    runs = sweep(
        THIRTY_POINTS, SGD, THIRTY_POINTS.solution(), 200, lr=5e-4, batch_size=1, seed=range(200)
    )
    assert not runs.diverged.any()


OPTIMIZER_CLASSES = [
    value for value in vars(optimizers).values() if hasattr(value, "is_elementwise")
]


@pytest.mark.parametrize(
    "optimizer_class",
    [*OPTIMIZER_CLASSES, InPlace, Normalized, ListStep, DeclaredElementwise, ClippedSGD],
)
@settings(max_examples=8)
@given(
    learning_rates=st.lists(st.floats(1e-5, 1e-3), min_size=1, max_size=4),
    batch_size=st.sampled_from([None, 1, 7]),
    schedule=st.sampled_from([None, schedules.cosine(30)]),
    seed=st.integers(0, 99),
)
def test_a_sweep_equals_its_single_runs(
    optimizer_class, learning_rates, batch_size, schedule, seed
):
    options = {"batch_size": batch_size, "schedule": schedule}
    runs = sweep(
        THIRTY_POINTS, optimizer_class, [2, -1], 30, lr=learning_rates, seed=[seed, 100], **options
    )
    assert runs.params.shape == (len(learning_rates), 2, 31, 2)
    for i, lr in enumerate(learning_rates):
        for s, one_seed in enumerate([seed, 100]):
            single = descend(
                THIRTY_POINTS, optimizer_class(lr), [2, -1], 30, seed=one_seed, **options
            )
            assert np.allclose(runs[i, s].params, single.params, rtol=1e-9, atol=1e-12)
            assert np.allclose(runs.losses[i, s], single.losses, rtol=1e-9)


def test_diverging_run_does_not_affect_other_runs():
    runs = sweep(THIRTY_POINTS, SGD, [0, 0], 1000, lr=[1e-4, 10, 0.001])
    assert runs.diverged.tolist() == [False, True, False]
    assert runs.best == 2
    for i, lr in [(1, 10), (2, 0.001)]:
        single = descend(THIRTY_POINTS, SGD(lr), [0, 0], 1000)
        assert np.allclose(runs.params[i], single.params, equal_nan=True)


def test_best_raises_when_every_run_diverged():
    runs = sweep(THIRTY_POINTS, SGD, [0, 0], 100, lr=[1, 10])
    with pytest.raises(ValueError, match="diverged"):
        _ = runs.best


@given(st.lists(st.tuples(st.floats(1e-5, 1e-3), st.booleans()), min_size=1, max_size=5))
def test_sweep_over_a_flag_equals_its_single_runs(pairs):
    lr, nesterov = zip(*pairs)
    options = {"batch_size": 7, "lr": lr, "nesterov": nesterov, "seed": range(2)}
    runs = sweep(THIRTY_POINTS, Momentum, [0, 0], 20, **options)
    assert runs.settings["nesterov"].tolist() == list(nesterov)
    for index, seed in np.ndindex(len(pairs), 2):
        optimizer = Momentum(lr[index], nesterov=nesterov[index])
        expected = descend(THIRTY_POINTS, optimizer, [0, 0], 20, batch_size=7, seed=seed)
        assert np.allclose(runs[index, seed].params, expected.params, rtol=1e-9, atol=1e-12)


def test_discrete_settings_keep_their_type():
    received = []

    def make_optimizer(window, mode):
        received.append((window, mode))
        return SGD(0.001)

    sweep(THIRTY_POINTS, make_optimizer, [0, 0], 1, window=range(2, 4), mode=["min", None])
    assert received == [(2, "min"), (3, None)] and type(received[0][0]) is int


def test_elementwise_class_makes_one_call_for_each_step(monkeypatch):
    shapes = []
    monkeypatch.setattr(DeclaredElementwise, "step", lambda _, w, grad: shapes.append(w.shape) or w)
    sweep(THIRTY_POINTS, DeclaredElementwise, [0, 0], 2, lr=[1, 2, 3])
    assert shapes == [(1, 3, 2)] * 2


def test_sweeps_other_settings_and_starts():
    runs = sweep(THIRTY_POINTS, Momentum, [[0, 0], [1, 1]], 9, lr=0.001, momentum=[0.1, 0.8])
    assert np.allclose(
        runs[1].params, descend(THIRTY_POINTS, Momentum(0.001, 0.8), [1, 1], 9).params
    )


@pytest.mark.parametrize(
    "call, message",
    [
        (
            lambda: descend(THIRTY_POINTS, SGD(0.1), [0, 0, 0], 1),
            r"start has shape \(3,\).*\[w, b\]",
        ),
        (lambda: descend(THIRTY_POINTS, SGD(0.1), [[0, 0]], 1), "start has shape"),
        (lambda: descend(THIRTY_POINTS, SGD(0.1), [0, np.nan], 1), "start holds NaN"),
        (lambda: descend(THIRTY_POINTS, SGD(0.1), [0, 0], -1), "steps must"),
        (lambda: descend(THIRTY_POINTS, SGD(0.1), [0, 0], 10**12), "limit is 1 GB"),
        (lambda: descend(THIRTY_POINTS, SGD, [0, 0], 1), "optimizer must"),
        (lambda: descend(THIRTY_POINTS, InPlace(-1), [0, 0], 1), "lr must"),
        (lambda: descend(THIRTY_POINTS, SGD([1, 2, 3]), [0, 0], 1), "lr has shape"),
        (
            lambda: descend(THIRTY_POINTS, make_constant_optimizer(None), [0, 0], 1),
            "optimizer.step returned None",
        ),
        (
            lambda: descend(THIRTY_POINTS, make_constant_optimizer(np.ones(1)), [0, 0], 1),
            "optimizer.step returned shape",
        ),
        (lambda: descend(THIRTY_POINTS, SGD(0.1), [0, 0], 1, batch_size=0), "batch_size must"),
        (
            lambda: descend(THIRTY_POINTS, SGD(0.1), [0, 0], 1, schedule=lambda t: -1),
            r"schedule\(0\)",
        ),
        (
            lambda: descend(problems.Saddle(), SGD(0.1), [0, 0], 1, batch_size=2),
            "batch_size=2 needs",
        ),
        (lambda: descend(lambda w: w, SGD(0.1), [0, 0], 1), "FromTorch"),
        (lambda: sweep(THIRTY_POINTS, SGD(0.1), [0, 0], 1, lr=[1]), "class itself"),
        (lambda: sweep(THIRTY_POINTS, SGD, [0, 0], 1, lr=[1, -1]), "lr must"),
        (lambda: sweep(THIRTY_POINTS, SGD, [0, 0], 10**6, lr=np.ones(1000)), "limit is 1 GB"),
        (lambda: sweep(THIRTY_POINTS, Momentum, [0, 0], 1, lr=[1], momentum=[0, 1]), "one length"),
    ],
)
def test_invalid_argument_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_progress_bar_appears_only_after_the_delay(monkeypatch):
    bars = []
    monkeypatch.setattr("tqdm.auto.tqdm", lambda items, *_, **__: bars.append(items) or items)
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", 1e9)
    monkeypatch.delenv("TQDM_DISABLE")
    expected = descend(THIRTY_POINTS, SGD(0.001), [0, 0], 600)
    assert not bars
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", -1)
    assert np.array_equal(descend(THIRTY_POINTS, SGD(0.001), [0, 0], 600).params, expected.params)
    assert len(bars) == 1
    monkeypatch.setenv("TQDM_DISABLE", "1")
    descend(THIRTY_POINTS, SGD(0.001), [0, 0], 600)
    assert len(bars) == 1


def test_descending_and_checking_need_numpy_alone():
    code = (
        "import sys; sys.modules['tqdm'] = None; import course_utils._internal.progress as p;"
        "import os; os.environ.pop('TQDM_DISABLE', None); p.DISPLAY_DELAY_SECONDS = -1;"
        "from course_utils import check, descend, optimizers, problems, sweep;"
        "descend(problems.Saddle(), optimizers.Adam(0.1), [1, 1], 5); check('adam', max);"
        "print({'torch', 'matplotlib', 'pandas', 'ipywidgets'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
