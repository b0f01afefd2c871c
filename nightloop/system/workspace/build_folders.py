"""Keeps builds incremental, without letting a file that an agent left in `target` and its like reach a check.

Only what set-up or a check of the base built is saved. Every other command starts from that copy.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from nightloop.system import files
from nightloop.system.git import Repo
from nightloop.system.workspace import mirror
from nightloop.system.workspace.patterns import reachable
from nightloop.system.workspace.user_checkout import fingerprint

# The subfolders in which Cargo, Swift and Zig keep what they build on the way to a program.
_INTERMEDIATE = ("deps", "build", "incremental", ".fingerprint", "checkouts", "o")


class BuildFolders:
    def __init__(self, repo: Repo, root: Path, folder: Path) -> None:
        self._repo, self._root, self._folder = repo, root, folder
        self._built_from = folder / "tree"  # It is written last, so a copy that was cut short never counts.

    @property
    def are_saved(self) -> bool:
        return self._built_from.exists()

    def save(self, paths: Collection[str], commit: str, *, by_set_up: bool) -> None:
        """What set-up built is saved whole, and stays until it runs again. Of a check's, the programs are left out."""
        self._built_from.unlink(missing_ok=True)
        self._folder.mkdir(exist_ok=True)
        for path in paths:
            live, saved = self._root / path, self._saved(path)
            if saved.with_suffix(".by-set-up").exists():
                continue
            if not (reachable(self._root, path) and live.is_dir() and not live.is_symlink()):
                files.remove(saved)
                continue
            mirror.update(live, saved, saved.with_suffix(".saved"))
            if by_set_up:
                saved.with_suffix(".by-set-up").touch()
            else:
                _drop_results(saved, is_cargos=live.name == "target")
        self._built_from.write_text(self._repo.tree(commit))

    def forget(self) -> None:
        files.remove(self._folder)

    def put_back(self, paths: Collection[str], commit: str) -> None:
        """Call it with the files of `commit` in place."""
        built_from = self._repo.resolve(f"{self._built_from.read_text()}^{{tree}}") if self.are_saved else ""
        is_any_back = False
        for path in (path for path in paths if reachable(self._root, path)):
            if built_from and (saved := self._saved(path)).is_dir():
                mirror.update(saved, self._root / path, saved.with_suffix(".put-back"))
                is_any_back = True
            else:
                files.remove(self._root / path)
        if is_any_back:
            self._mark_as_newer(built_from, commit)

    def _mark_as_newer(self, built_from: str, commit: str) -> None:
        """Build tools go by a file's time, which an agent can set back."""
        for path in self._repo.bare.names("diff-tree", "-r", "-z", "--name-only", built_from, commit):
            if reachable(self._root, path):
                with suppress(FileNotFoundError):
                    os.utime(self._root / path, follow_symlinks=False)

    def _saved(self, path: str) -> Path:
        return self._folder / fingerprint(path)


def _drop_results(saved: Path, *, is_cargos: bool) -> None:
    """A check that ran `target/debug/app` without building it would otherwise test the base's program."""
    for parent, folders, names in os.walk(saved):
        folders[:] = [name for name in folders if name not in _INTERMEDIATE]
        for path in (Path(parent, name) for name in names):
            if (is_cargos and parent != str(saved)) or (os.access(path, os.X_OK) and not path.is_symlink()):
                path.unlink()
