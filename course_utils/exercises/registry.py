"""Exercises by name: those of the `lessons` package, and those that an instructor registers."""

import difflib
import pkgutil
from functools import cache
from importlib import import_module

from course_utils.exercises import lessons
from course_utils.exercises.exercise import Exercise

_registered_exercises: dict[str, Exercise] = {}


def register_exercise(exercise: Exercise) -> None:
    """Make `exercise` known to `check`, `hint` and `solution`.

    Registering a name again replaces the earlier exercise, so a cell can be edited and run again.
    The name of a built-in exercise raises a ValueError.
    """
    if not isinstance(exercise, Exercise):
        raise TypeError(f"exercise must be a Code, Number or Choice, but is {exercise!r}.")
    if exercise.name in _load_builtin_exercises():
        raise ValueError(f"name={exercise.name!r} is a built-in exercise. Choose another name.")
    _registered_exercises[exercise.name] = exercise


def list_exercises() -> list[Exercise]:
    """The built-in exercises in lesson order, then the registered ones."""
    return [*_load_builtin_exercises().values(), *_registered_exercises.values()]


def get_exercise(name: str) -> Exercise:
    if not isinstance(name, str):
        raise ValueError(f'name must be a string, as in check("name", answer), but is {name!r}.')
    exercises = _load_builtin_exercises() | _registered_exercises
    if name not in exercises:
        closest_name = difflib.get_close_matches(name.lower(), exercises, n=1, cutoff=0)[0]
        raise ValueError(f"There is no exercise {name!r}. Did you mean {closest_name!r}?")
    return exercises[name]


@cache
def _load_builtin_exercises() -> dict[str, Exercise]:
    exercises: dict[str, Exercise] = {}
    for module in pkgutil.iter_modules(lessons.__path__, f"{lessons.__name__}."):
        for value in vars(import_module(module.name)).values():
            if isinstance(value, Exercise) and exercises.setdefault(value.name, value) is not value:
                raise ValueError(f"{module.name} defines a second exercise named {value.name!r}.")
    return exercises
