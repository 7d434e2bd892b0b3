from itertools import product

import numpy as np
import pytest
import torch

from course_utils import datasets
from course_utils.playgrounds.lessons.lesson05 import ORDERS
from course_utils.playgrounds.registry import create_session
from tests.playgrounds.tools import create_scene, get_points, get_status

CALLS = ("zero_grad", "backward", "step")
SELECTIONS = [dict(zip(CALLS, flags)) for flags in product([True, False], repeat=3)]


def run_torch_loop(order, is_enabled):
    """w.grad and w at the start, and after each call of six epochs."""
    x, y = map(torch.tensor, datasets.thirty_points())
    w, b = (torch.zeros((), dtype=torch.float64, requires_grad=True) for _ in range(2))
    optimizer, history = torch.optim.SGD([w, b], lr=0.001), [(None, 0.0)]
    for _ in range(6):
        loss = ((w * x + b - y) ** 2).mean()
        for call in order:
            if is_enabled[call]:
                getattr(loss if call == "backward" else optimizer, call)()
            history.append((None if w.grad is None else w.grad.item(), w.item()))
    return zip(*history)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("is_enabled", SELECTIONS)
def test_every_configuration_equals_torch(order, is_enabled):
    grads, weights = run_torch_loop(ORDERS[order], is_enabled)
    grad_panel, w_panel = create_scene("training_step", calls=18, order=order, **is_enabled).panels
    assert np.allclose(get_points(grad_panel, "run")[:, 1], [grad or 0 for grad in grads])
    assert np.allclose(get_points(w_panel, "run")[:, 1], weights)
    for mark in grad_panel.marks:
        if mark.marker:
            assert all((grads[int(index)] is None) == mark.hollow for index in mark.points[:, 0])


def test_marks_only_the_calls_made():
    panels, status = create_scene("training_step", calls=5, zero_grad=False)
    assert [get_points(panels[1], call)[:, 0].tolist() for call in CALLS] == [[], [2, 5], [3]]
    assert "w.grad = -739.47, w = 0.540" in status.text


def test_notes_a_gradient_outside_the_axes():
    panels, status = create_scene("training_step", calls=18, zero_grad=False, step=False)
    assert panels[0].note and "-3242.91" in status.text


def test_steps_uphill_only_without_zero_grad():
    session = create_session("training_step")
    reached = [
        (is_enabled, calls)
        for is_enabled, calls in product(SELECTIONS, range(3, 19, 3))
        if get_status(session, calls=calls, **is_enabled).reached
    ]
    assert reached == [(dict(zero_grad=False, backward=True, step=True), 9)]
