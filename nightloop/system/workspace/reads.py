"""Watches which of the project's files commands read, and when."""

import ctypes
import os
import struct
import sys
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from nightloop.system.git import Repo

# From inotify(7). Like events in a row count as one, so closes are asked for too, to keep two opens apart.
_ACCESS, _CLOSE, _OPEN, _OVERFLOW, _DONT_FOLLOW, _IS_FOLDER = 0x1, 0x10, 0x20, 0x4000, 0x2000000, 0x40000000
_EVENT = struct.Struct("iIII")
_POLL_SECONDS = 0.01


@dataclass
class Reads:
    """Times are those of the disk's own clock, so they compare with a file's. None is later than the true one."""

    began: int
    is_known: bool = False  # If not, as on macOS, any file may have been read.
    opened: dict[str, list[int]] = field(default_factory=dict)
    listed: set[str] = field(default_factory=set)  # The folders whose entries were gone through.
    program_started: int = 0  # When anyone first opened the program that was asked about, or 0.

    def linked(self, tracked: Mapping[str, os.stat_result]) -> list[str]:
        """A read through a new hard link is not seen, but the link shows in the file's status."""
        return [path for path, status in tracked.items() if status.st_ctime_ns > self.began]


@contextmanager
def watched(repo: Repo, root: Path, commit: str, program: str | None = None) -> Iterator[Reads]:
    """Once the body has ended, the result says what was read in `root`, which holds the files of `commit`."""
    reads = Reads(_now(root))
    libc = ctypes.CDLL(None)
    queue = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if sys.platform == "linux" else -1
    if queue < 0:
        yield reads
        return
    try:
        folders = ["", ".git", *repo.git.names("ls-tree", "-r", "-d", "-z", "--name-only", "--full-tree", commit)]
        mask = _ACCESS | _OPEN | _CLOSE | _DONT_FOLLOW
        watches = {libc.inotify_add_watch(queue, bytes(root / folder), mask): folder for folder in folders}
        if program:
            libc.inotify_add_watch(queue, os.fsencode(program), _OPEN)
        ended = threading.Event()
        with ThreadPoolExecutor(1) as thread:
            is_whole = thread.submit(_follow, queue, watches, root, reads, ended)
            try:
                yield reads
            finally:
                ended.set()
        reads.is_known = is_whole.result() and -1 not in watches  # The system allows only so many watches.
        if ".git/index" in reads.opened:  # It may have asked git which files there are.
            reads.listed.update(folders)
    finally:
        # The kernel takes some 15 ms over this, which no check has to wait for.
        threading.Thread(target=os.close, args=(queue,), daemon=True).start()


def _follow(queue: int, watches: dict[int, str], root: Path, reads: Reads, ended: threading.Event) -> bool:
    """Returns whether it saw every event. One carries no time, so it gets that of the last look before it."""
    is_whole, is_last, looked = True, False, reads.began
    while not is_last:
        is_last = ended.wait(_POLL_SECONDS)
        now = _now(root)
        for watch, kind, name in _events(queue):
            if kind & _OVERFLOW:
                is_whole = False
            elif watch not in watches:
                reads.program_started = reads.program_started or (looked if kind & _OPEN else 0)
            elif name and kind & _OPEN and not kind & _IS_FOLDER:
                reads.opened.setdefault(os.path.join(watches[watch], name), []).append(looked)
            elif not name and kind & _ACCESS:
                reads.listed.add(watches[watch])
        looked = now
    return is_whole


def _now(root: Path) -> int:
    os.utime(root.parent)
    return root.parent.stat().st_ctime_ns


def _events(queue: int) -> Iterator[tuple[int, int, str]]:
    with suppress(BlockingIOError):
        while data := os.read(queue, 1 << 16):
            start = 0
            while start < len(data):
                watch, kind, _, length = _EVENT.unpack_from(data, start)
                start += _EVENT.size + length
                yield watch, kind, os.fsdecode(data[start - length : start].rstrip(b"\0"))
