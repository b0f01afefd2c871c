"""Replaces a file that people and their programs write too, without losing what they write. Standard library only.

They do not take our lock. So they can write between our reading the file and replacing it, and a program that opened
the file before we replaced it goes on writing to the old one.
"""

import os
import sys
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
lazy import ctypes

from nightloop.system import files

_OLD_FILES_KEPT_OPEN = 64
_EXCHANGE = 2  # RENAME_EXCHANGE on Linux, and RENAME_SWAP on macOS.
_AT_FDCWD = -100


@dataclass(eq=False)
class _OldFile:
    """A version that has been replaced, and what it held when we last looked."""

    file: BinaryIO
    size: int = 0
    digest: int = 0
    modified: int = 0

    def has_changed(self) -> bool:
        status = os.fstat(self.file.fileno())
        return (status.st_size, status.st_mtime_ns) != (self.size, self.modified)

    def read(self) -> bytes:
        self.modified = os.fstat(self.file.fileno()).st_mtime_ns
        self.file.seek(0)
        content = self.file.read()
        self.size, self.digest = len(content), hash(content)
        return content


class SharedFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._old_files: deque[_OldFile] = deque()

    def replace(self, old: str, new: str) -> bool:
        """Replaces the text `old` with `new`, and keeps whatever was appended to it in the meantime.

        If someone has changed the file in any other way, it stays as they left it, and this returns False.
        """
        path, expected = self._path.resolve(), old.encode()
        with files.draft_for(path, new) as draft:
            # Syncing the draft takes a while. Catching up here keeps appended lines in their order.
            current = path.read_bytes()
            if not current.startswith(expected):
                return False
            _append(draft, current[len(expected) :])
            displaced = self._swap_in(draft, path).read()
            if displaced.startswith(current):
                _append(path, displaced[len(current) :])
            else:
                _overwrite(path, displaced)
        files.sync_folder(path.parent)
        return displaced.startswith(current)

    def has_late_writes(self) -> bool:
        return any(old.has_changed() for old in list(self._old_files))

    def collect_late_writes(self) -> None:
        """Carries over what was written to an old version of the file after we replaced it."""
        for old in [old for old in self._old_files if old.has_changed()]:
            size, digest = old.size, old.digest
            content = old.read()
            if hash(content[:size]) == digest:
                _append(self._path, content[size:])
            else:
                _overwrite(self._path.resolve(), content)
            self._old_files.remove(old)  # Its writer is still there, so it should be the last one that is closed.
            self._old_files.append(old)

    def _swap_in(self, draft: Path, path: Path) -> _OldFile:
        if _exchange(draft, path):
            old = _OldFile(draft.open("rb", buffering=0))
        else:
            old = _OldFile(path.open("rb", buffering=0))
            draft.replace(path)
        self._old_files.append(old)
        if len(self._old_files) > _OLD_FILES_KEPT_OPEN:
            self._old_files.popleft().file.close()
        return old


def _exchange(first: Path, second: Path) -> bool:
    """Swaps two files in one step. Returns False where the file system cannot.

    A plain rename would destroy, unseen, a file that an editor had renamed into place an instant before.
    """
    system = ctypes.CDLL(None)
    if sys.platform == "darwin":
        return bool(system.renamex_np(bytes(first), bytes(second), _EXCHANGE) == 0)
    rename = getattr(system, "renameat2", None)
    return bool(rename and rename(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _EXCHANGE) == 0)


def _append(path: Path, data: bytes) -> None:
    if data:
        with path.open("ab") as file:
            file.write(data)


def _overwrite(path: Path, data: bytes) -> None:
    with files.draft_for(path, data) as draft:
        draft.replace(path)
