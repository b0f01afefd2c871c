"""Keeps the build folders of tools that track their own inputs, such as Cargo's `target`.

Only what set-up or a check of the base built is saved. Every other command starts from that copy, so no file that an
agent left there reaches a check.
"""

import json
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from nightloop.system import files
from nightloop.system.workspace import mirror
from nightloop.system.workspace.patterns import reachable
from nightloop.system.workspace.store import Store, StoreEntry
from nightloop.system.workspace.tree import Tree, changes, later_times
from nightloop.system.workspace.user_checkout import fingerprint

# The subfolders in which Cargo, Swift and Zig keep what they build on the way to a program.
_INTERMEDIATE = ("deps", "build", "incremental", ".fingerprint", "checkouts", "o")


class BuildFolders:
    def __init__(self, tree: Tree, folder: Path, store: Store) -> None:
        self._tree, self._root, self._folder, self._store = tree, tree.root, folder, store
        self._start: StoreEntry | None = None  # What was put back.
        self._contents: object = None  # What the build folders held at that time.
        self.is_any_back = False

    def are_saved(self, key: str) -> bool:
        return bool(self._store.names(key))

    def save(self, key: str, paths: Collection[str], commit: str) -> None:
        """A check that built nothing saves nothing, so it cannot undo what another workspace has saved meanwhile."""
        if self.are_saved(key) and self._contents == self._contents_of(paths):
            return
        with self._store.add(key, replaces=True) as entry:
            self.save_in(entry.folder, paths, commit)
            for path in paths:
                _drop_results(_saved(entry.folder, path), is_cargos=os.path.basename(path) == "target")

    def save_in(self, folder: Path, paths: Collection[str], commit: str) -> None:
        """Saves the folders whole. One that set-up built is the one that is put back, until set-up runs again."""
        for path in filter(self._is_folder, paths):
            saved = _saved(folder, path)
            mirror.freeze(self._root / path, saved, _saved(self._start.folder, path) if self._start else saved)
        if (folder / "builds").exists():
            (folder / "builds/sources.json").write_text(json.dumps([self._tree.repo.tree(commit), self._tree.times()]))

    def forget(self, paths: Collection[str]) -> None:
        files.remove(self._folder)
        self._put_back(paths, None, None, "")

    def put_back(self, key: str, set_up: StoreEntry | None, paths: Collection[str], commit: str) -> None:
        """Call it with the files of `commit` in place."""
        self._put_back(paths, self._store.newest(key) if paths else None, set_up, commit)

    def _put_back(
        self, paths: Collection[str], checked: StoreEntry | None, set_up: StoreEntry | None, commit: str
    ) -> None:
        self._start, self.is_any_back = checked, False
        times: dict[str, int] | None = None
        left = {path for path in paths if reachable(self._root, path)}
        for entry in filter(None, (set_up, checked)):
            found = {path for path in left if _saved(entry.folder, path).is_dir()}
            if not found or (unchanged := self._unchanged(entry, commit)) is None:
                continue
            for path in found:
                mirror.update(_saved(entry.folder, path), self._root / path, self._folder / fingerprint(path))
            left -= found
            times = unchanged if times is None else later_times(times, unchanged)
        for path in left:
            files.remove(self._root / path)
        if times is not None:
            self.is_any_back = True
            self._tree.set_times(times)
        self._contents = self._contents_of(paths)

    def _unchanged(self, entry: StoreEntry, commit: str) -> dict[str, int] | None:
        """The times that the build saw, of the files that are the same in `commit`."""
        with suppress(FileNotFoundError, ValueError):
            tree, times = json.loads((entry.folder / "builds/sources.json").read_bytes())
            if self._tree.repo.resolve(f"{tree}^{{tree}}"):
                changed = changes(self._tree.repo, tree, commit)
                return {path: time for path, time in times.items() if path not in changed}
        return None

    def _contents_of(self, paths: Collection[str]) -> object:
        return [mirror.contents(self._root / path) for path in sorted(paths) if self._is_folder(path)]

    def _is_folder(self, path: str) -> bool:
        return reachable(self._root, path) and not (self._root / path).is_symlink() and (self._root / path).is_dir()


def _saved(folder: Path, path: str) -> Path:
    return folder / "builds" / fingerprint(path)


def _drop_results(saved: Path, *, is_cargos: bool) -> None:
    """A check that ran `target/debug/app` without building it would otherwise test the base's program."""
    for parent, folders, names in os.walk(saved):
        folders[:] = [name for name in folders if name not in _INTERMEDIATE]
        for path in (Path(parent, name) for name in names):
            if (is_cargos and parent != str(saved)) or (os.access(path, os.X_OK) and not path.is_symlink()):
                path.unlink()
