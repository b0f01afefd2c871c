"""Notices which of the project's files set-up reads, so that it can run again when one of them changes."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from nightloop.system.git import Repo

# From inotify(7).
_ACCESS, _OPEN, _OVERFLOW, _DONT_FOLLOW, _IS_FOLDER = 0x1, 0x20, 0x4000, 0x2000000, 0x40000000
_EVENT = struct.Struct("iIII")


class Sources(Struct):
    tree: str = ""  # The tree that set-up ran on. Empty if none ran.
    is_known: bool = False  # If not, as on macOS, any file may have been read.
    files: set[str] = set()
    listed: set[str] = set()  # The folders whose entries it went through.

    def differ_in(self, repo: Repo, tree: str) -> bool:
        if self.tree in ("", tree):
            return False
        if not (self.is_known and repo.resolve(f"{self.tree}^{{tree}}")):
            return True
        fields = repo.bare.names("diff-tree", "-r", "-t", "-z", "--name-status", "--no-renames", self.tree, tree)
        return any(
            path in self.files or (status in "AD" and os.path.dirname(path) in self.listed)
            for status, path in zip(fields[::2], fields[1::2], strict=True)
        )


@contextmanager
def watched(repo: Repo, root: Path, commit: str) -> Iterator[Sources]:
    """Once the body has ended, the result says what was read in `root`, which holds the files of `commit`."""
    sources = Sources(repo.tree(commit))
    libc = ctypes.CDLL(None)
    queue = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if sys.platform == "linux" else -1
    if queue < 0:
        yield sources
        return
    try:
        folders = ["", *repo.git.names("ls-tree", "-r", "-d", "-z", "--name-only", "--full-tree", commit)]
        folders.append(".git")
        mask = _ACCESS | _OPEN | _DONT_FOLLOW
        watches = {libc.inotify_add_watch(queue, bytes(root / folder), mask): folder for folder in folders}
        yield sources
        sources.is_known = -1 not in watches  # The system allows only so many watches, and so many events.
        for watch, kind, name in _events(queue):
            if kind & _OVERFLOW:
                sources.is_known = False
            elif name and not kind & _IS_FOLDER:
                sources.files.add(os.path.join(watches[watch], name))
            elif not name and kind & _ACCESS:
                sources.listed.add(watches[watch])
        if ".git/index" in sources.files:  # It may have asked git which files there are.
            sources.listed.update(folders)
    finally:
        os.close(queue)


def _events(queue: int) -> Iterator[tuple[int, int, str]]:
    with suppress(BlockingIOError):
        while data := os.read(queue, 1 << 20):
            start = 0
            while start < len(data):
                watch, kind, _, length = _EVENT.unpack_from(data, start)
                start += _EVENT.size + length
                yield watch, kind, os.fsdecode(data[start - length : start].rstrip(b"\0"))
