"""Lesson 13's form: a path or an upload, a target and features. It works in ipywidgets 7 and 8."""

from course_utils.picker.form import Picker

__all__ = ["Picker"]
