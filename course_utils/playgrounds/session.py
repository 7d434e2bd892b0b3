"""A running playground, with no widgets: values go in, and JSON for the view comes out."""

import json
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from course_utils.playgrounds.controls import Control, Controls
from course_utils.playgrounds.encoding import encode_scene
from course_utils.playgrounds.scene import Contours, Scene, Status

Values = SimpleNamespace  # `values.lr` is the value of the control named "lr"
State = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Specification:
    """Everything that defines a playground.

    `compute_scene(values)` must have no side effects, since it is also called for previews.
    `drag` names the sliders that the pointer sets on the first panel: x, or x and y.
    `update_controls(name, previous, values)` returns the controls that change when `name` does.
    """

    goal: str
    alt: str
    controls: Controls
    compute_scene: Callable[[Values], Scene]
    drag: Sequence[str] = ()
    update_controls: Callable[[str, Values, Values], Controls] | None = None


class Session:
    """The current controls of a `Specification`, and the scene that they produce."""

    def __init__(self, specification: Specification) -> None:
        self.specification = specification
        self.scene = Scene([], Status(""))
        self.reset()

    def reset(self) -> None:
        self._commit(self.specification.controls)

    def set_values(self, values: dict[str, Any]) -> None:
        """Set several controls, and compute the scene once. An invalid value changes nothing."""
        self._commit(self._apply_values(values))

    def get_state(self) -> State:
        """Everything that the view draws, with a checksum of each part."""
        return self._encode_state(self.controls, self.scene)

    def handle_request(self, request: str) -> str:
        """The state after a request from the view. Both are JSON.

        A "preview" is a "set" that leaves the session unchanged. The response omits each part
        whose checksum the request lists as "cached".
        """
        match message := json.loads(request):
            case {"type": "preview", "values": dict(values)}:
                controls = self._apply_values(values)
                state = self._encode_state(controls, self._compute_scene(controls))
                return _serialize_state(state, message.get("cached", ()))
            case {"type": "set", "values": dict(values)}:
                self.set_values(values)
            case {"type": "reset"}:
                self.reset()
            case {"type": "get_state"}:
                pass
            case _:
                raise ValueError(f"request must be get_state, set, preview or reset: {request}")
        return _serialize_state(self.get_state(), message.get("cached", ()))

    def _commit(self, controls: Controls) -> None:
        self.scene, self.controls = self._compute_scene(controls), controls

    def _apply_values(self, values: dict[str, Any]) -> Controls:
        controls, update_controls = dict(self.controls), self.specification.update_controls
        if unknown := [name for name in values if name not in controls]:
            raise ValueError(
                f"There is no control {unknown[0]!r}. There are: {', '.join(controls)}."
            )
        # A control precedes those that depend on it, so an explicit value is never overwritten.
        for name in [name for name in controls if name in values]:
            previous = _get_values(controls)
            controls[name] = controls[name].with_value(values[name])
            if update_controls and controls[name].value != getattr(previous, name):
                controls |= update_controls(name, previous, _get_values(controls))
        return controls

    def _compute_scene(self, controls: Controls) -> Scene:
        try:
            with np.errstate(all="ignore"):  # a diverging run overflows
                return self.specification.compute_scene(_get_values(controls))
        except Exception as error:  # usually in the learner's code; Jupyter would only log it
            # Empty axes keep the layout, so that the controls stay under the pointer.
            panels = [
                replace(panel, contours=Contours(), marks=[], note="")
                for panel in self.scene.panels
            ]
            return Scene(panels, Status.from_error(error))

    def _encode_state(self, controls: Controls, scene: Scene) -> State:
        specification = self.specification
        state = {
            "description": {key: getattr(specification, key) for key in ("goal", "alt", "drag")},
            "controls": {name: _encode_control(control) for name, control in controls.items()},
            "values": vars(_get_values(controls)),
            **encode_scene(scene),
        }
        checksums = {key: zlib.crc32(serialize(part).encode()) for key, part in state.items()}
        return state | {"checksums": checksums}


def serialize(data: Any) -> str:
    """Compact JSON. NumPy scalars become Python's."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False, default=np.generic.item)


def _serialize_state(state: State, cached: Collection[int]) -> str:
    checksums = state["checksums"]
    return serialize({key: part for key, part in state.items() if checksums.get(key) not in cached})


def _get_values(controls: Controls) -> Values:
    return Values(**{name: control.value for name, control in controls.items()})


def _encode_control(control: Control) -> dict[str, Any]:
    fields = {key: field for key, field in vars(control).items() if key != "value"}
    return {"type": type(control).__name__.lower(), **fields}
