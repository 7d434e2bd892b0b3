"""Helpers that inspect a playground's session."""

import json
import math

import numpy as np

from course_utils.playgrounds.registry import create_session


def create_scene(name, **values):
    session = create_session(name)
    session.set_values(values)
    return session.scene


def get_status(session, **values):
    session.set_values(values)
    return session.scene.status


def get_points(panel, name):
    (mark,) = (mark for mark in panel.marks if mark.name == name)
    return mark.points


def send_request(session, request_type, **fields):
    return json.loads(session.handle_request(json.dumps({"type": request_type, **fields})))


def get_stops(slider):
    """The values that the view offers for `slider`. A browser test compares the two."""
    first, last = (math.log10(x) if slider.log else x for x in (slider.low, slider.high))
    grid = slider.step * np.arange(first // slider.step - 1, last // slider.step + 2)
    stops = [float(f"{10**x:.{slider.digits}g}" if slider.log else f"{x:.12g}") for x in grid]
    stops = [stop for stop in stops if slider.low <= stop <= slider.high]
    return sorted({round(stop) if slider.integer else stop for stop in stops})
