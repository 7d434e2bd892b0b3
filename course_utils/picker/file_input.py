"""A path box with an upload button. An upload is saved, and its name becomes the path."""

import base64
from collections.abc import Callable
from importlib.resources import files
from itertools import count
from pathlib import Path, PureWindowsPath
from typing import Any

import anywidget
import traitlets

MAX_UPLOAD_BYTES = 200 * 10**6
CHUNK_BYTES = 2 * 10**6  # Jupyter's limit for one message is 10 MB
_ALTERNATIVE = "Copy the file to the lesson's directory, and type its name in the path box."


class FileInput(anywidget.AnyWidget):
    """Calls `on_open()` when `value` is to be read, and `on_status(name, text)` during uploads."""

    _esm = files(__package__).joinpath("file_input.js").read_text(encoding="utf-8")
    value = traitlets.Unicode().tag(sync=True)

    def __init__(
        self, path: str, on_open: Callable[[], None], on_status: Callable[[str, str], None]
    ) -> None:
        super().__init__(value=path)
        self._on_open, self._on_status = on_open, on_status
        self._upload: dict[str, Any] = {}
        self._content = bytearray()
        self.observe(lambda _: on_open(), "value")
        self.on_msg(lambda _widget, message, _buffers: self._handle_message(message))

    def _handle_message(self, message: dict[str, Any]) -> None:
        match message:
            case {"type": "reload"}:
                self._on_open()
            case {"type": "start", "name": name, "size": size} if size > MAX_UPLOAD_BYTES:
                self._upload, limit = {}, MAX_UPLOAD_BYTES // 10**6
                self._on_status(name, f"An upload is limited to {limit} MB. {_ALTERNATIVE}")
            case {"type": "start"}:
                self._upload, self._content = message, bytearray()
                self._continue_upload()
            case {"type": "chunk", "id": id, "data": data} if id == self._upload.get("id"):
                self._content += base64.b64decode(data)
                self._continue_upload()
            case {"type": "error", "id": id, "reason": reason} if id == self._upload.get("id"):
                self._on_status(self._upload["name"], f"The upload failed: {reason} {_ALTERNATIVE}")

    def _continue_upload(self) -> None:
        name, size, received = self._upload["name"], self._upload["size"], len(self._content)
        if received < size:
            self._on_status(name, f"The upload is at {received / size:.0%}. Wait until it ends.")
            self.send({"id": self._upload["id"], "start": received, "stop": received + CHUNK_BYTES})
            return
        content, self._content, self._upload = self._content, bytearray(), {}
        try:
            path = save_upload(name, content)
        except OSError as error:
            self._on_status(name, f"It cannot be saved in {str(Path.cwd())!r}: {error.strerror}.")
            return
        if path == self.value:
            self._on_open()
        self.value = path


def save_upload(name: str, content: bytes | bytearray) -> str:
    """Save in the working directory, which is the lesson's. No file is overwritten."""
    original = PureWindowsPath(name)  # strips a directory that ends in either kind of slash
    for number in count(1):
        path = Path(
            original.name if number == 1 else f"{original.stem} ({number}){original.suffix}"
        )
        if not path.exists():
            with path.open("xb") as file:
                file.write(content)
            break
        if path.is_file() and path.read_bytes() == content:
            break
    return path.name
