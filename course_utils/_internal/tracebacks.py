"""Locate an error in the user's code, skipping the frames of this package and of libraries."""

import os
import site
import traceback
from pathlib import Path

_LIBRARY_PREFIXES = (
    f"{Path(__file__).parent.parent}{os.sep}",  # the separator keeps a sibling from matching
    os.path.dirname(traceback.__file__),  # the standard library, which is a zip file in Pyodide
    *site.getsitepackages(),
    str(site.getusersitepackages()),  # None in Pyodide
    "<frozen",
)


def is_user_file(filename: str) -> bool:
    """Whether `filename` is outside this package, the standard library and site-packages."""
    return not filename.startswith(_LIBRARY_PREFIXES)


def find_user_frame(error: BaseException) -> traceback.FrameSummary | None:
    """The innermost frame of user code in the traceback of `error`."""
    frames = traceback.extract_tb(error.__traceback__)
    return next((frame for frame in reversed(frames) if is_user_file(frame.filename)), None)


def format_error(error: BaseException) -> str:
    """The type and message of `error`, followed by the user's source line if there is one."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    frame = find_user_frame(error)
    if frame is None:
        return text
    return f"{text}\nat line {frame.lineno}, in {frame.name}: {frame.line}".removesuffix(": ")
