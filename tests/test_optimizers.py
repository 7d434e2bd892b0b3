"""The optimizers and schedules against torch.optim's."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.optim import lr_scheduler

from course_utils import optimizers, schedules

decay_rates = st.floats(0.01, 0.999)
eps = st.sampled_from([1e-12, 1e-8, 1e-3])
adam = {"betas": st.tuples(decay_rates, decay_rates), "eps": eps}
PAIRS = {
    "SGD": (torch.optim.SGD, {}),
    "Momentum": (torch.optim.SGD, {"momentum": decay_rates, "nesterov": st.booleans()}),
    "AdaGrad": (torch.optim.Adagrad, {"eps": eps}),
    "RMSprop": (torch.optim.RMSprop, {"alpha": decay_rates, "eps": eps}),
    "Adam": (torch.optim.Adam, adam),
    "AdamW": (torch.optim.AdamW, adam | {"weight_decay": st.floats(0, 0.5)}),
}


def assert_same_iterates(optimizer, make_reference, seed):
    rng = np.random.default_rng(seed)
    w = rng.normal(size=4)
    reference_parameter = torch.tensor(w, requires_grad=True)
    reference = make_reference([reference_parameter])
    for grad in rng.normal(size=(300, 4)) * [10, 1e-4, 1e-9, 0]:
        reference_parameter.grad = torch.tensor(grad)
        reference.step()
        w = optimizer.step(w, grad)
        assert np.allclose(w, reference_parameter.detach().numpy(), rtol=0, atol=1e-10)


@pytest.mark.parametrize("name", PAIRS)
@settings(max_examples=10)
@given(data=st.data(), lr=st.floats(1e-4, 0.1), seed=st.integers(0, 999))
def test_equals_torch_with_any_hyperparameters(name, data, lr, seed):
    torch_class, strategies = PAIRS[name]
    options = data.draw(st.fixed_dictionaries(strategies))
    optimizer = getattr(optimizers, name)(lr, **options)
    assert_same_iterates(optimizer, lambda params: torch_class(params, lr, **options), seed)


@pytest.mark.parametrize("name", PAIRS)
def test_equals_torch_with_the_defaults(name):
    options = {"momentum": 0.9} if name == "Momentum" else {}
    optimizer = getattr(optimizers, name)(0.01)
    assert_same_iterates(optimizer, lambda params: PAIRS[name][0](params, 0.01, **options), seed=0)


def test_every_optimizer_is_compared_with_torch():
    names = {name for name, value in vars(optimizers).items() if hasattr(value, "step")}
    assert names - {"Optimizer"} == set(PAIRS)


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize("lr", [-0.1, np.nan, np.inf, [0.1, -1], "fast", None])
def test_invalid_lr_is_named(name, lr):
    with pytest.raises(ValueError, match="^lr must"):
        getattr(optimizers, name)(lr)


@pytest.mark.parametrize(
    "name, hyperparameter, value",
    [
        ("Momentum", "momentum", -0.5),
        ("RMSprop", "alpha", 1.5),
        ("Adam", "betas", (0.9, 1.0)),
        ("Adam", "betas", 0.9),
        ("AdaGrad", "eps", -1),
        ("AdamW", "weight_decay", np.nan),
    ],
)
def test_invalid_hyperparameter_is_named(name, hyperparameter, value):
    with pytest.raises(ValueError, match=f"^{hyperparameter} must"):
        getattr(optimizers, name)(0.1, **{hyperparameter: value})


def iter_torch_learning_rates(make_scheduler, steps):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1.0)
    scheduler = make_scheduler(optimizer)
    for _ in range(steps):
        yield optimizer.param_groups[0]["lr"]
        optimizer.step()
        scheduler.step()


@pytest.mark.filterwarnings("ignore:The epoch parameter")
@given(n=st.integers(1, 40), factor=st.floats(0.05, 1))
def test_schedules_equal_lr_scheduler(n, factor):
    def make_warmup_cosine(o):
        parts = [lr_scheduler.LinearLR(o, factor, 1, n), lr_scheduler.CosineAnnealingLR(o, 60)]
        return lr_scheduler.SequentialLR(o, parts, [n])

    for schedule, make_scheduler in [
        (schedules.step_decay(n, factor), lambda o: lr_scheduler.StepLR(o, n, factor)),
        (schedules.exponential(factor), lambda o: lr_scheduler.ExponentialLR(o, factor)),
        (
            schedules.cosine(60 + n, factor),
            lambda o: lr_scheduler.CosineAnnealingLR(o, 60 + n, factor),
        ),
        (schedules.warmup(n, factor), lambda o: lr_scheduler.LinearLR(o, factor, 1, n)),
        (schedules.warmup(n, factor, then=schedules.cosine(60)), make_warmup_cosine),
    ]:
        assert [schedule(t) for t in range(60)] == pytest.approx(
            list(iter_torch_learning_rates(make_scheduler, 60)), abs=1e-12
        )


def test_cosine_stays_at_floor_and_invalid_arguments_are_named():
    assert schedules.cosine(10, floor=0.1)(25) == 0.1
    with pytest.raises(ValueError, match="gamma"):
        schedules.exponential(-1)
    with pytest.raises(ValueError, match="steps"):
        schedules.cosine(0)
