"""Registering and finding exercises, and which of them need more than NumPy."""

import subprocess
import sys
from dataclasses import replace

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from course_utils import check, hint, solution
from course_utils.exercises import Choice, Mistake, Number, get_exercise, register_exercise

TEXTS = dict(hints=("First hint.", "Second hint."), reason="The reason.")
REGISTERING_CELL = """
import numpy as np
from course_utils.exercises import Code, Mistake, register_exercise

def half_mean(errors: np.ndarray) -> float:
    return np.mean(errors**2) / 2  # a comment

class HalfMean(float):
    def __new__(cls, errors):
        return np.mean(errors**2) / 2

register_exercise(Code(
    name="half_mean",
    solution={solution}, cases=lambda: [dict(errors=np.array([1.0, -3.0]))],
    mistakes=[Mistake("not-halved", lambda e: np.mean(e**2), "Halve it.")],
    hints=("Start from the MSE.", "Divide by 2."),
    reason="The half cancels the 2.",
))
"""
NUMPY_ONLY_SCRIPT = """
import sys
sys.modules.update(dict.fromkeys(["torch", "tqdm", "IPython", "matplotlib", "pandas"]))
from course_utils import check, hint, solution
from course_utils.exercises import Code, list_exercises

for exercise in list_exercises():
    assert hint(exercise.name, 2).text
    if not exercise.requires_torch:
        assert solution(exercise.name).code
        answer = exercise.solution if isinstance(exercise, Code) else exercise.answer
        assert check(exercise.name, answer).passed, exercise.name
        for mistake in getattr(exercise, "mistakes", ())[:1]:
            assert check(exercise.name, mistake.answer).mistake, (exercise.name, mistake.name)
try:
    check("adamm")
except ValueError as error:
    print(error)
"""


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr("course_utils.exercises.registry._registered_exercises", {})


@pytest.mark.parametrize(
    "expression, name, first_line",
    [
        ("half_mean", "half_mean", "def half_mean(errors):"),
        ("HalfMean", "HalfMean", "class HalfMean(float):"),
        ("lambda e: e @ e / 4", "answer", "answer = lambda e: e @ e / 4"),
    ],
)
def test_exercise_from_notebook_cell(expression, name, first_line, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}))
    for _ in range(2):
        shell.run_cell(REGISTERING_CELL.format(solution=expression)).raise_error()
    assert hint("half_mean", 2).text == "Divide by 2."
    assert check("half_mean", lambda e: sum(e * e) / len(e)).mistake == "not-halved"
    code = solution("half_mean").code
    assert code.splitlines()[0] == first_line
    exec(code, namespace := {"np": shell.user_ns["np"]})
    assert check("half_mean", namespace[name]).passed


def test_registering_again_replaces_the_exercise():
    register_exercise(Choice(name="question", answer="a", others={"b": "No."}, **TEXTS))
    assert check("question", "a").passed
    register_exercise(
        Number(name="question", answer=4, mistakes=[Mistake("halved", 2, "No.")], **TEXTS)
    )
    assert check("question", 4).passed
    assert check("question", 2).mistake == "halved"


def test_builtin_exercise_cannot_be_replaced():
    builtin = get_exercise("one_step")
    with pytest.raises(ValueError, match="name='one_step'"):
        register_exercise(replace(builtin, answer=0))
    assert get_exercise("one_step") is builtin


@pytest.mark.parametrize("field, value", [("name", ""), ("hints", "ab"), ("hints", ("a",))])
def test_invalid_field_is_named(field, value):
    with pytest.raises(ValueError, match=f"^{field} must"):
        replace(get_exercise("one_step"), **{field: value})


def test_only_torch_exercises_need_more_than_numpy():
    result = subprocess.run([sys.executable, "-c", NUMPY_ONLY_SCRIPT], capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    assert b"'adam'" in result.stdout
