import numpy as np
import pytest

from course_utils import datasets
from course_utils.playgrounds.registry import create_session
from tests.playgrounds.tools import create_scene, get_points, get_status, get_stops


@pytest.mark.parametrize("size, steps", [(1, 200), (30, 8), (100, 2)])
def test_batch_noise_gives_every_size_the_same_rows(size, steps):
    landscape, history = create_scene("batch_noise", batch_size=size, w=16, b=4).panels
    rows_seen, path = get_points(history, "excess")[:, 0], get_points(landscape, "path")
    assert (len(rows_seen), rows_seen[1], rows_seen[-1]) == (steps + 1, size, 200)
    assert len(path) == steps + 1 and path[0] == pytest.approx([16, 4])


@pytest.mark.parametrize("seed", [0, 1])
def test_batch_noise_full_batch_takes_the_exact_step(seed):
    x, y = datasets.noisy_line()
    error = 15 * x / 5 + 6 - y
    expected = [15 - 0.2 * np.mean(error * x / 5), 6 - 0.2 * np.mean(error)]
    scene = create_scene("batch_noise", batch_size=100, lr=0.1, w=15, b=6, seed=seed)
    assert get_points(scene.panels[0], "path")[1] == pytest.approx(expected)


@pytest.mark.parametrize("size, is_reachable", [(1, True), (50, False)])
def test_batch_noise_goal_needs_small_batches(size, is_reachable):
    session = create_session("batch_noise")
    rates = get_stops(session.controls["lr"])
    assert any(get_status(session, batch_size=size, lr=lr).reached for lr in rates) == is_reachable


@pytest.mark.parametrize("shape", ["step", "exponential", "cosine"])
def test_rate_schedule_warms_up_to_the_peak_and_decays(shape):
    scene = create_scene("rate_schedule", shape=shape, lr=0.2, last=0.1, warmup=20)
    rates = get_points(scene.panels[0], "lr")[:, 1]
    assert rates[[0, 20, -1]] == pytest.approx([0.02, 0.2, 0.02], rel=0.02)
    assert (np.diff(rates[20:]) <= 0).all()


def test_rate_schedule_goal_needs_decay():
    session = create_session("rate_schedule")
    for lr in get_stops(session.controls["lr"]):
        assert not get_status(session, last=1, lr=lr).reached
    assert session.scene.status.kind == "diverged"
    assert get_status(session, shape="cosine", lr=0.3, last=0.01).reached
    assert get_points(session.scene.panels[1], "excess")[-20:, 1].max() < 5e-4


@pytest.mark.parametrize(
    "name, values, kind",
    [
        ("batch_noise", {}, "noise"),
        ("batch_noise", dict(lr=0.01), "raise_lr"),
        ("batch_noise", dict(batch_size=8), "raise_lr"),  # 7 reaches the goal
        ("batch_noise", dict(batch_size=100), "raise_lr"),
        ("batch_noise", dict(batch_size=100, w=14.95, b=5.05), "start_too_close"),
        ("rate_schedule", {}, "noise"),
        ("rate_schedule", dict(lr=0.1, last=0.01), "raise_lr"),
        ("rate_schedule", dict(lr=0.5, last=0.01), "lower_lr"),
    ],
)
def test_status_explains_a_missed_goal(name, values, kind):
    status = create_scene(name, **values).status
    assert (status.reached, status.kind) == (False, kind)
