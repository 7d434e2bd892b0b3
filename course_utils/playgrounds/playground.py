"""A session in a notebook: the object that `playgrounds.race()` and the others return."""

import base64
import io
import weakref
from typing import Any

from IPython.display import display

from course_utils.display.widgets import make_mime_bundle, retain_until_rerun
from course_utils.playgrounds.painter import paint_state
from course_utils.playgrounds.scene import Status
from course_utils.playgrounds.session import Session, Specification
from course_utils.playgrounds.widgets import SessionWidgets
from course_utils.plots.palette import encode_png

CLOSED_MESSAGE = "This playground was closed when its cell ran again."


class Playground:
    """A figure that follows its controls, with a goal to reach."""

    def __init__(self, specification: Specification) -> None:
        self.goal = specification.goal
        self._widgets = SessionWidgets(Session(specification))
        # ipywidgets keeps a widget alive until it is closed, even if it was never displayed.
        self._finalizer = weakref.finalize(self, self._widgets.close)
        self._finalizer.atexit = False

    @property
    def controls(self) -> dict[str, Any]:
        """An ipywidget for each control. Setting its `value` redraws the playground."""
        return self._get_widgets().get_controls()

    @property
    def status(self) -> Status:
        return self._get_widgets().session.scene.status

    def set(self, **values: Any) -> None:
        """Set several controls, and redraw once."""
        self._get_widgets().set_values(values)

    def reset(self) -> None:
        """Restore the initial value of every control."""
        self._get_widgets().reset()

    def frame(self) -> bytes:
        """The current figure as a JPEG."""
        image, jpeg = paint_state(self._get_widgets().session.get_state()), io.BytesIO()
        image.save(jpeg, "jpeg", quality=88, subsampling=0)
        return jpeg.getvalue()

    def close(self) -> None:
        """Release the widgets and the session, since IPython's `Out` may keep this object."""
        self._finalizer()
        vars(self).pop("_widgets", None)

    def _get_widgets(self) -> SessionWidgets:
        if not self._finalizer.alive:
            raise RuntimeError(CLOSED_MESSAGE)
        return self._widgets

    def __repr__(self) -> str:
        return f"Playground (run the cell to use it). Goal: {self.goal}"

    def _ipython_display_(self) -> None:
        """Display the live view, with a still image for readers who have no kernel."""
        if not self._finalizer.alive:
            return print(CLOSED_MESSAGE)
        retain_until_rerun(self)
        session = self._widgets.session
        bundle = make_mime_bundle(self._widgets.view, repr(self))
        png = encode_png(paint_state(session.get_state()))
        bundle["image/png"] = base64.b64encode(png).decode()
        display(bundle, metadata={"image/png": {"alt": session.specification.alt}}, raw=True)
