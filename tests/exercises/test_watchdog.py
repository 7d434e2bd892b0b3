"""Infinite loops are stopped and located, and finite code is not stopped."""

import itertools
import sys
import tracemalloc
from types import ModuleType, SimpleNamespace

import pytest

from course_utils import check
from course_utils.exercises import Code
from tests.exercises.notebook_cell import run_cell

INFINITE_LOOPS = {
    "empty body": "while True:  # infinite\n    pass",
    "counter": "step = 0\nwhile step < 5:  # infinite\n    w = w * 0.5\n    b = b * 0.5",
    "growing list": "path = [w]\nfor w in path:  # infinite\n    path.append(w)",
    "outer": "while True:  # infinite\n    for _ in range(3):\n        w = sum([v for v in x])",
    "inner": "for step in range(3):\n    while step == 1:  # infinite\n        w = 0",
    "second": "for _ in range(3):\n    w = 0\nwhile True:  # infinite\n    w = 0",
    "helper": "def wait():\n    while True:  # infinite\n        pass\nfor _ in x:\n    wait()",
    "generator": "def rows():\n    while True:  # infinite\n        yield 1\nlist(rows())",
    "except Exception": "while True:  # infinite\n    try:\n        for _ in range(9): w = 0\n"
    "    except Exception:\n        continue",
    "bare except": "while True:  # infinite\n    try:\n        for _ in range(9): w = 0\n"
    "        continue\n    except:\n        pass",
    "caught": "try:\n    while True:  # infinite\n        pass\nexcept BaseException:\n    pass",
    "huge range": "for _ in range(10**12):  # infinite\n    pass",
}


def make_answer(body, **variables):
    """A correct answer to `line_predictions` that first runs `body`."""
    lines = ["result = w * x + b", *body.splitlines(), "return result"]
    return run_cell("\n    ".join(["def predict(x, w, b):", *lines]), **variables)


@pytest.fixture
def set_clocks(monkeypatch):
    """Replace the watchdog's clocks by ones that advance a fixed number of seconds per reading."""

    def set_increments(cpu_seconds, wall_seconds):
        clocks = SimpleNamespace(
            process_time=itertools.count(0, cpu_seconds).__next__,
            monotonic=itertools.count(0, wall_seconds).__next__,
        )
        monkeypatch.setattr("course_utils.exercises.watchdog.time", clocks)

    return set_increments


@pytest.mark.parametrize("body", INFINITE_LOOPS.values(), ids=INFINITE_LOOPS)
def test_infinite_loop_is_stopped_and_located(body, set_clocks):
    set_clocks(0.01, 0.01)
    number, line = next(pair for pair in enumerate(body.splitlines(), 3) if "infinite" in pair[1])
    feedback = check("line_predictions", make_answer(body))
    assert (feedback.passed, feedback.mistake) == (False, "infinite-loop")
    assert f"line {number}: `{line.strip()}`" in feedback.message
    assert not tracemalloc.is_tracing()
    assert "course_utils.exercises.watchdog" not in map(sys.monitoring.get_tool, range(6))


def test_infinite_torch_loop_is_stopped_with_the_real_clocks():
    def train(w, b, x, y, lr, epochs):
        while epochs:
            (w * x + b - y).square().mean().backward()

    assert check("torch_loop", train).mistake == "infinite-loop"


def test_loop_that_uses_no_cpu_time_is_stopped(set_clocks):
    set_clocks(0, 0.5)
    assert check("line_predictions", make_answer("while True: pass")).mistake == "infinite-loop"


def test_memory_limit_stops_a_loop_before_the_timeout(set_clocks):
    set_clocks(0.01, 0.01)
    arrays = []
    answer = make_answer("while True: store(np.empty(10**6))", store=arrays.append)
    assert check("line_predictions", answer).mistake == "infinite-loop"
    assert sum(array.nbytes for array in arrays) < 300_000_000


@pytest.mark.parametrize(
    "cpu_seconds, wall_seconds, body",
    [
        (0.001, 3600, "for _ in x[:2]: pass"),  # a suspended process
        (0.001, 0.02, "for _ in [0] * 100: pass"),  # a busy machine
        (0.01, 0.01, "for _ in range(1000): pass"),  # a long training run
        (60, 60, "for _ in x: import_module()"),  # slow imports
    ],
)
def test_finite_loop_is_not_stopped(cpu_seconds, wall_seconds, body, set_clocks, monkeypatch):
    def import_module():
        monkeypatch.setitem(sys.modules, f"slow_module_{len(sys.modules)}", ModuleType("slow"))

    set_clocks(cpu_seconds, wall_seconds)
    assert check("line_predictions", make_answer(body, import_module=import_module)).passed


def test_timeout_scales_with_a_slow_solution(set_clocks):
    set_clocks(0.1, 0.1)
    slow_solution = make_answer("for _ in [0] * 100: pass")
    exercise = Code(
        name="slow",
        solution=slow_solution,
        cases=lambda: [dict(x=1, w=2, b=3)],
        hints=("First hint.", "Second hint."),
        reason="The reason.",
    )
    assert exercise.evaluate_answer(slow_solution).passed
