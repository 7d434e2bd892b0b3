"""Write files to a directory without overwriting the user's work.

A file may be replaced only if the manifest shows that we wrote it and nobody has edited it since.
"""

import os
from pathlib import Path
from uuid import uuid4

from course_utils.publish.manifest import MANIFEST_NAME, compute_hashes, read_manifest
from course_utils.publish.sources import PublishError

Files = dict[str, bytes]


class OutputDirectory:
    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise PublishError(f"{path} is a file. Name a directory.")
        self.path = path
        self.manifest = read_manifest(path)

    def has_conflict(self, name: str, content: bytes) -> bool:
        """Whether writing `content` to `name` would destroy something that the user made."""
        file = self.path / name
        if not file.is_file():
            return os.path.lexists(file)
        current_content = file.read_bytes()
        if current_content == content:
            return False
        if (recorded := self.manifest.files.get(name)) is None:
            return True
        actual = compute_hashes(name, current_content)
        return actual.content != recorded.content and actual.source != recorded.source

    def write(self, files: Files) -> None:
        """Write the new and changed `files`, or none of them if one has a conflict."""
        for name, content in files.items():
            if self.has_conflict(name, content):
                raise PublishError(
                    f"Nothing was written: {self.path / name} is yours, or you have changed it. "
                    "Move it away, or name another directory."
                )
        try:
            for name, content in files.items():
                hashes = compute_hashes(name, content)
                if hashes != self.manifest.files.get(name) or not (self.path / name).exists():
                    _write_atomically(self.path / name, content)
                    self.manifest.files[name] = hashes
        finally:
            _write_atomically(self.path / MANIFEST_NAME, self.manifest.serialize())


def _write_atomically(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    temporary_file = file.with_name(f".{uuid4().hex}.part")
    try:
        temporary_file.write_bytes(content)
        temporary_file.replace(file)
    finally:
        temporary_file.unlink(missing_ok=True)
