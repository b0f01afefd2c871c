"""Workspaces are reused, since a fresh checkout of a large project takes seconds."""

import itertools
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from nightloop.system import files
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.config import WorkspaceConfig


class Pool:
    def __init__(self, config: WorkspaceConfig, folder: Path) -> None:
        self.config = config
        self.folder = folder
        self._known: dict[Path, tuple[Workspace, bytes]] = {}

    @contextmanager
    def take(self) -> Iterator[Workspace]:
        """One that no other thread or process is using, and that holds no unsaved edits."""
        with ExitStack() as stack:
            for worker in itertools.count(1):
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                folder = self.folder / f"w{worker}"
                try:
                    if not unsaved_mark(folder).exists():
                        stack.enter_context(files.locked(folder.with_suffix(".lock"), wait=False))
                        break
                except BlockingIOError:
                    continue
            # What we remember of a workspace holds only if no other process has used it since.
            stamp = folder / "last-user"
            workspace, ours = self._known.get(folder) or (None, os.urandom(8))
            if not (workspace and stamp.exists() and stamp.read_bytes() == ours):
                workspace = Workspace(self.config, folder, worker)
                stamp.write_bytes(ours)
                self._known[folder] = workspace, ours
            yield workspace


def unsaved_mark(folder: Path) -> Path:
    """The file that marks a workspace whose edits are in no commit yet. It names their attempt."""
    return folder / "unsaved"
