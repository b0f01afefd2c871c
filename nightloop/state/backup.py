"""A copy of the state folder, outside the project, where `git clean -fdx` and `git stash --all` cannot reach it."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nightloop.model import steps
from nightloop.system import files

# Locks, logs, reports and half-written files can be made again or mean nothing later. Workspaces and the transcripts
# of agents are large.
_TRANSCRIPT = rf"evidence/[^/]*/({'|'.join(steps.AGENT_STAGES)})\.txt"
_LEFT_OUT = re.compile(
    rf"(work|reports|logs)(/.*)?|report\.md|landed\.json|[^/]*\.(lock|log|log\.1)|{_TRANSCRIPT}|(.*/)?\..*"
)
EDITED_BY_HAND = ("backlog.md", "config.env", "board.yaml", "agents/*")


class Backup:
    """Saving never raises. A data folder that cannot be written, as in the TUI's sandbox, must not stop a command."""

    def __init__(self, state: Path, folder: Path) -> None:
        self._state, self.folder = state, folder

    def save(self, path: Path, appended: str = "") -> None:
        """Call it after writing a file in the state folder."""
        name = str(path.relative_to(self._state))
        if not self.folder.is_dir():
            self.save_all()
        elif not _LEFT_OUT.fullmatch(name):
            self._copy(name, appended)

    def save_all(self) -> None:
        for name in _names(self._state):
            self._copy_if_changed(name)

    def save_hand_edits(self, *, forget_deleted: bool) -> bool:
        """Returns False if the copy cannot be written from here."""
        if not self.folder.is_dir():
            self.save_all()
        for pattern in EDITED_BY_HAND:
            for name in {
                str(path.relative_to(top)) for top in (self._state, self.folder) for path in top.glob(pattern)
            }:
                if (self._state / name).exists():
                    self._copy_if_changed(name)
                elif forget_deleted and name != "backlog.md":  # Nobody means to delete just that, so its copy stays.
                    self.forget(self._state / name)
        return os.access(self.folder, os.W_OK)

    def forget(self, path: Path) -> None:
        with suppress(OSError):
            files.remove(self.folder / path.relative_to(self._state))

    def has_what_state_lacks(self) -> bool:
        return self.folder.is_dir() and any(not (self._state / name).exists() for name in os.listdir(self.folder))

    def restore(self) -> list[str]:
        """Copies back the files that the state folder lacks, and returns their names. No file is overwritten."""
        missing = [name for name in _names(self.folder) if not os.path.lexists(self._state / name)]
        for name in missing:
            (self._state / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            files.update_copy(self.folder / name, self._state / name)
        return missing

    def set_aside(self) -> None:
        """Keeps the copy under another name, so that a new state folder does not overwrite it."""
        with suppress(FileNotFoundError):
            self.folder.rename(self.folder.with_name(f"{self.folder.name}-{time.time_ns()}"))

    def earlier(self) -> Path | None:
        """The copy that was set aside last."""
        return max(self.folder.parent.glob(f"{self.folder.name}-*"), default=None)

    def swap_with(self, earlier: Path) -> None:
        """Empties the state folder into a copy that is set aside, and makes `earlier` the one to restore from."""
        for name in _names(self._state):  # Unlike `save_all`, this raises, since the files are about to be deleted.
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            files.update_copy(self._state / name, self.folder / name)
        self.set_aside()
        for name in list(_names(self._state)):
            (self._state / name).unlink()
        earlier.rename(self.folder)

    def _copy_if_changed(self, name: str) -> None:
        with suppress(OSError):
            original, copy = (self._state / name).stat(), (self.folder / name).stat()
            if (original.st_size, original.st_mtime_ns) == (copy.st_size, copy.st_mtime_ns):
                return
        self._copy(name)

    def _copy(self, name: str, appended: str = "") -> None:
        original, copy = self._state / name, self.folder / name
        with suppress(OSError):
            if original.stat().st_size:  # An editor may have emptied it, halfway through saving.
                self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                files.update_copy(original, copy, appended)


def _names(top: Path) -> Iterator[str]:
    """The files below `top` that belong in a backup, relative to it."""
    for folder, subfolders, names in os.walk(top):
        prefix = folder[len(str(top)) + 1 :] + "/" if folder != str(top) else ""
        subfolders[:] = [name for name in subfolders if not _LEFT_OUT.fullmatch(prefix + name)]
        yield from (prefix + name for name in names if not _LEFT_OUT.fullmatch(prefix + name))
