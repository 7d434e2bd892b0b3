"""Connect a session to Jupyter: an anywidget for the view, and ipywidgets for Python code."""

import math
from functools import partial
from importlib.resources import files
from typing import Any

import anywidget
import ipywidgets
import traitlets

from course_utils._internal.tracebacks import format_error
from course_utils.display.widgets import close_widget_tree
from course_utils.playgrounds.controls import Checkbox, Control, Controls, Dropdown
from course_utils.playgrounds.session import Session, serialize

_SCRIPTS = ("view.js", "widget.js")  # anywidget takes one module, so they are concatenated


class View(anywidget.AnyWidget):
    """The state as Python last set it. The view's own requests are answered by messages."""

    _esm = "\n".join((files(__package__) / name).read_text("utf-8") for name in _SCRIPTS)
    background = traitlets.Unicode().tag(sync=True)  # apart, since an unchanged trait is not sent
    state = traitlets.Unicode().tag(sync=True)
    revision = traitlets.Int().tag(sync=True)


class SessionWidgets:
    """Keeps the view, the control widgets and `session` in agreement, whichever one changes."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.view = View(**self._get_traits())
        self.view.on_msg(self._handle_message)
        self._control_widgets: dict[str, Any] = {}
        self._mirrored: Controls = {}  # what the control widgets currently show
        self._is_mirroring = False

    def get_controls(self) -> dict[str, Any]:
        """The control widgets. They are created on first use, since each one costs messages."""
        if not self._control_widgets:
            self._mirrored = dict(self.session.controls)
            for name, control in self._mirrored.items():
                widget = _get_widget_class(control)(**_get_widget_traits(control))
                widget.observe(partial(self._handle_value_change, name), "value")
                self._control_widgets[name] = widget
        return self._control_widgets

    def set_values(self, values: dict[str, Any]) -> None:
        self.session.set_values(values)
        self._push_state()

    def reset(self) -> None:
        self.session.reset()
        self._push_state()

    def close(self) -> None:
        for widget in [self.view, *self._control_widgets.values()]:
            close_widget_tree(widget)

    def _get_traits(self) -> dict[str, str]:
        state = self.session.get_state()
        return {"background": serialize(state.pop("background")), "state": serialize(state)}

    def _push_state(self) -> None:
        with self.view.hold_sync():
            for name, value in self._get_traits().items():
                setattr(self.view, name, value)
            self.view.revision += 1
        self._mirror_controls()

    def _handle_value_change(self, name: str, change: Any) -> None:
        if not self._is_mirroring:
            self._mirrored.pop(name, None)  # so that the widget shows a value that was rounded
            self.set_values({name: change.new})

    def _handle_message(self, _view: View, message: dict[str, Any], _buffers: Any) -> None:
        try:
            reply = {"response": self.session.handle_request(message["request"])}
        except (Exception, KeyboardInterrupt) as error:  # the view waits for every reply
            reply = {"error": format_error(error)}
        self.view.send({"id": message["id"], "mutates": message["mutates"], **reply})
        self._mirror_controls()

    def _mirror_controls(self) -> None:
        self._is_mirroring = True
        try:
            for name, widget in self._control_widgets.items():
                control = self.session.controls[name]
                if control != self._mirrored.get(name):
                    _update_widget(widget, control)
            self._mirrored = dict(self.session.controls)
        finally:
            self._is_mirroring = False


def _update_widget(widget: Any, control: Control) -> None:
    with widget.hold_trait_notifications():  # or the old limits would clamp the new ones
        for name, value in _get_widget_traits(control).items():
            setattr(widget, name, value)


def _get_widget_class(control: Control) -> Any:
    if isinstance(control, Checkbox | Dropdown):
        return ipywidgets.Checkbox if isinstance(control, Checkbox) else ipywidgets.Dropdown
    if control.log:
        return ipywidgets.FloatLogSlider
    return ipywidgets.IntSlider if control.integer else ipywidgets.FloatSlider


def _get_widget_traits(control: Control) -> dict[str, Any]:
    traits: dict[str, Any] = {"description": control.label}
    if isinstance(control, Dropdown):
        traits["options"] = tuple(control.options)
    elif not isinstance(control, Checkbox):
        scale = math.log10 if control.log else float
        traits |= {"min": scale(control.low), "max": scale(control.high), "step": control.step}
    return traits | {"value": control.value}
