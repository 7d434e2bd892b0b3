"""Interactive figures with a goal. `playgrounds.race()` returns one, ready to display.

A module in `lessons/` registers a function that returns a `Specification`. A `Session` runs it
with NumPy alone. `view.js` draws the session's state in a browser, and `painter.py` as an image.
"""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

from course_utils.playgrounds.registry import get_factories

if TYPE_CHECKING:
    from course_utils.playgrounds.playground import Playground

__all__ = list(get_factories())


def __getattr__(name: str) -> Callable[..., "Playground"]:
    factories = get_factories()
    if name not in factories:
        raise AttributeError(f"There is no playground {name!r}. There are: {', '.join(factories)}.")

    @wraps(factories[name], assigned=("__name__", "__qualname__", "__doc__"))
    def create_playground(*args: Any, **kwargs: Any) -> "Playground":
        from course_utils.playgrounds.playground import Playground  # imports ipywidgets

        return Playground(factories[name](*args, **kwargs))

    return create_playground


def __dir__() -> list[str]:
    return list(get_factories())
