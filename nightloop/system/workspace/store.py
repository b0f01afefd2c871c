"""Keeps folders that many workspaces use at once, from any thread or process.

An entry appears whole or not at all, never changes afterwards, and is not removed while anyone holds it.
"""

import fcntl
import os
import time
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from nightloop.system import files
from nightloop.system.workspace.user_checkout import fingerprint

_UNFINISHED = "unfinished-"  # It is being made or removed.


class StoreEntry:
    """It is held for as long as this object lives."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.name.removeprefix(_UNFINISHED)
        descriptor = os.open(folder, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        os.utime(descriptor)


class Store:
    def __init__(self, folder: Path, spare: int) -> None:
        """Of the entries that nobody holds, it keeps the `spare` that were used last."""
        self._folder, self._entries, self._spare = folder, folder / "entries", spare

    def names(self, key: str) -> list[str]:
        """Those of the entries for `key`, newest first."""
        names = os.listdir(self._entries) if self._entries.is_dir() else []
        return sorted((name for name in names if name.startswith(f"{fingerprint(key)}-")), reverse=True)

    def get(self, name: str) -> StoreEntry | None:
        with self._locked("entries"), suppress(FileNotFoundError):
            return StoreEntry(self._entries / name)
        return None

    def find(self, key: str) -> Iterator[StoreEntry]:
        return filter(None, map(self.get, self.names(key)))

    def newest(self, key: str) -> StoreEntry | None:
        return next(self.find(key), None)

    @contextmanager
    def add(self, key: str, *, replaces: bool = False) -> Iterator[StoreEntry]:
        """The body fills the entry's folder. With `replaces`, the older entries for `key` are not worth sparing."""
        self._tidy(self.names(key)[1:] if replaces else [])
        name = f"{fingerprint(key)}-{time.time_ns():x}-{os.urandom(2).hex()}"
        with self._locked("entries"):
            (self._entries / f"{_UNFINISHED}{name}").mkdir()
            entry = StoreEntry(self._entries / f"{_UNFINISHED}{name}")
        yield entry
        with self._locked("entries"):
            entry.folder = entry.folder.rename(self._entries / name)

    def turn(self, work: object) -> AbstractContextManager[None]:
        """Those who are about to do the same work wait here, and then find its result."""
        return self._locked(fingerprint(work)[:2])  # Short names bound the number of lock files.

    def _locked(self, name: str) -> AbstractContextManager[None]:
        self._entries.mkdir(parents=True, exist_ok=True)
        return files.locked(self._folder / f"{name}.lock")

    def _tidy(self, outdated: list[str]) -> None:
        unwanted, spare = [], self._spare
        with ExitStack() as held:
            with self._locked("entries"):
                for folder, descriptor in _unheld(self._entries):
                    if spare and not folder.name.startswith(_UNFINISHED) and folder.name not in outdated:
                        spare -= 1
                        os.close(descriptor)
                    else:
                        held.callback(os.close, descriptor)
                        unwanted.append(folder.rename(folder.with_name(_UNFINISHED + os.urandom(8).hex())))
            for folder in unwanted:
                files.remove(folder)


def _unheld(parent: Path) -> list[tuple[Path, int]]:
    """The folders that nobody holds, last used first, each with a descriptor that locks it."""
    found = []
    for folder in list(parent.iterdir()):
        with suppress(FileNotFoundError):  # Someone else has just removed it.
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(descriptor)
                continue
            if folder.exists():
                found.append((folder, descriptor))
            else:
                os.close(descriptor)
    return sorted(found, key=lambda it: -os.fstat(it[1]).st_mtime_ns)
