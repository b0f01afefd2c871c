"""Keeps what set-up made, so that another workspace, or a damaged one, gets a copy and need not run it."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from nightloop.system import files
from nightloop.system.git import Repo
from nightloop.system.workspace import mirror
from nightloop.system.workspace.patterns import reachable
from nightloop.system.workspace.store import Store, StoreEntry
from nightloop.system.workspace.tree import changes
from nightloop.system.workspace.user_checkout import fingerprint


class Sources(msgspec.Struct):
    """What set-up read."""

    tree: str
    is_known: bool
    files: set[str]
    listed: set[str]

    def differ_in(self, repo: Repo, tree: str) -> bool:
        if self.tree == tree:
            return False
        if not (self.is_known and repo.resolve(f"{self.tree}^{{tree}}")):
            return True
        return any(
            path in self.files or (status in "AD" and os.path.dirname(path) in self.listed)
            for path, status in changes(repo, self.tree, tree, "-t").items()
        )


class SetUpRecord(msgspec.Struct):
    sources: Sources
    products: list[str]  # The paths that it made. The other touched ones are supplies that it changed.
    touched: list[str]
    venv: str  # The virtual environment that goes on PATH.
    worker: int | None  # If set, it may depend on LOOP_WORKER, and serves only that one.
    digest: str = ""  # Of the stored files, which a power cut can leave empty.


@dataclass(frozen=True)
class SetUp:
    """One finished set-up. Of a supply, it holds only the files that it changed."""

    entry: StoreEntry
    record: SetUpRecord

    def serves(self, repo: Repo, root: Path, commit: str, worker: int) -> bool:
        """`root` holds the files of `commit`."""
        record = self.record
        has_room = all(reachable(root, path) and not repo.resolve(f"{commit}:{path}") for path in record.products)
        return has_room and record.worker in (None, worker) and not record.sources.differ_in(repo, repo.tree(commit))

    def give(self, root: Path, path: str) -> None:
        """Makes `path` what set-up left there. A supply must be as it was first made."""
        stored = self.entry.folder / "files" / fingerprint(path)
        if path in self.record.products:
            files.remove(root / path)
        mirror.keep_only(root / path, set(json.loads(stored.with_suffix(".json").read_bytes())))
        mirror.put(stored, root / path)


class SetUps:
    def __init__(self, store: Store) -> None:
        self._store = store

    def get(self, name: str) -> SetUp | None:
        return _load(self._store.get(name))

    def find(self, key: str, is_wanted: Callable[[SetUp], bool]) -> SetUp | None:
        loaded = filter(None, map(_load, self._store.find(key)))
        return next((it for it in loaded if is_wanted(it) and it.record.digest == _digest(it.entry)), None)

    def turn(self, key: str, tree: str) -> AbstractContextManager[None]:
        """All wait for the first set-up. If that does not serve, the sources matter, and each tree has its own."""
        return self._store.turn((key, tree if self._store.names(key) else ""))

    def add(
        self,
        key: str,
        record: SetUpRecord,
        root: Path,
        before: Mapping[str, mirror.Seal],
        after: Mapping[str, mirror.Seal],
        save_more: Callable[[Path], None],
    ) -> SetUp:
        """`save_more` may put more in the entry's folder."""
        with self._store.add(key) as entry:
            (entry.folder / "files").mkdir()
            for path in record.touched:
                stored, old = entry.folder / "files" / fingerprint(path), before.get(path, {})
                mirror.put(root / path, stored, [name for name, mark in after[path].items() if old.get(name) != mark])
                stored.with_suffix(".json").write_text(json.dumps(list(after[path])))
            save_more(entry.folder)
            record.digest = _digest(entry)
            (entry.folder / "record.json").write_text(json.dumps(msgspec.to_builtins(record)))
        return SetUp(entry, record)


def _digest(entry: StoreEntry) -> str:
    return fingerprint([(name, size) for name, size, _ in mirror.contents(entry.folder / "files")])


def _load(entry: StoreEntry | None) -> SetUp | None:
    if entry:
        with suppress(FileNotFoundError, ValueError):
            return SetUp(entry, msgspec.convert(json.loads((entry.folder / "record.json").read_bytes()), SetUpRecord))
    return None
