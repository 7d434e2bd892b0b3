"""The playgrounds by name. Each module in `lessons/` registers its own when it is imported."""

import pkgutil
from collections.abc import Callable
from functools import cache
from importlib import import_module

from course_utils.playgrounds.session import Session, Specification

Factory = Callable[..., Specification]
_factories: dict[str, Factory] = {}


def register_playground[Function: Factory](factory: Function) -> Function:
    """Make `factory` available as `playgrounds.<its name>`."""
    _factories[factory.__name__] = factory
    return factory


@cache
def get_factories() -> dict[str, Factory]:
    """The function that specifies each playground, in the order of the lessons."""
    package = import_module("course_utils.playgrounds.lessons")
    for module in pkgutil.iter_modules(package.__path__):
        import_module(f"{package.__name__}.{module.name}")
    return _factories


def create_session(name: str) -> Session:
    """A new session of the playground `name`, with its default arguments."""
    factories = get_factories()
    if name not in factories:
        raise ValueError(f"name must be one of {', '.join(factories)}, but is {name!r}.")
    return Session(factories[name]())
