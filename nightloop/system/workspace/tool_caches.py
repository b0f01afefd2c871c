"""Shows a workspace's commands the user's package caches, so that they can read them and never write them.

What set-up, or a check of the base, adds to a cache is stored for the workspaces that have the same dependencies.
What any other command writes is gone before the next one starts. Overlays do that where the sandbox has them, and
private copies do it elsewhere.
"""

import os
import stat
from functools import cache, partial, reduce
from operator import or_
from pathlib import Path

from nightloop.system import files
from nightloop.system.sandbox import Alias, Overlay, Policy, Sandbox, bubblewrap, caches, grants, probe
from nightloop.system.sandbox.caches import Cache
from nightloop.system.sandbox.policy import elsewhere
from nightloop.system.workspace import mirror, overlay_layers
from nightloop.system.workspace.config import WorkspaceConfig
from nightloop.system.workspace.store import Store, StoreEntry

# Without overlays, a cache is copied whole up to the first two limits. Of a larger one, only the downloads are taken,
# and a large file among those is a link to the user's own.
COPIED_FILES, COPIED_BYTES = 20_000, 300_000_000
LINKED_FILES = 100_000
_FILES_IF_UNLIKELY = 2_000  # For a cache that no manifest of the project calls for.
_SMALL_FILE = 32_768


class ToolCaches:
    def __init__(self, config: WorkspaceConfig, folder: Path, project: Path, store: Store, seeds: Store) -> None:
        """`project` is the project's folder in the workspace. `seeds` holds the copies of the user's caches."""
        self._config, self._sandbox, self._project = config, config.sandbox, project
        self._store, self._seeds, self._folder = store, seeds, folder
        self._added = folder / "kept"  # With overlays, the writes that are to be saved.
        self._key = ""
        self._start: StoreEntry | None = None  # What has been added to the caches so far.
        self._held_seeds: dict[str, StoreEntry] = {}
        self._unsaved: dict[str, Cache] = {}

    def start(self, key: str, set_up: StoreEntry | None) -> None:
        """Drops what was not saved. Commands now see what was last saved under `key`, or else what set-up left."""
        files.remove(self._added)
        self._key, self._unsaved = key, {}
        self._start = (self._store.newest(key) if key else None) or set_up

    def policy(self, *, keep: bool) -> Policy:
        """For one command that is about to start. With `keep`, what it writes can be saved."""
        if not self._sandbox.confined:
            return Policy()
        usable, existing = _caches(self._sandbox)
        stored = self._stored()
        shown = [it for it in usable if it in existing or it.name in stored or (keep and self._is_likely(it))]
        if not shown:
            return Policy()
        show = self._overlaid if self._has_overlays else self._copied
        return reduce(or_, (show(each, stored.get(each.name), exists=each in existing, keep=keep) for each in shown))

    def save(self) -> None:
        if written := self._written():
            with self._store.add(self._key, replaces=True) as entry:
                self._save(entry.folder, written)
            self.start(self._key, entry)

    def save_in(self, folder: Path) -> None:
        self._save(folder, self._written())

    def _written(self) -> list[Cache]:
        if self._unsaved and self._has_overlays:
            return [it for it in self._unsaved.values() if os.listdir(self._added / it.name)]
        copies = self._unsaved.values()
        return [it for it in copies if mirror.contents(self._in_use(it)) != mirror.contents(self._original(it))]

    def _save(self, folder: Path, written: list[Cache]) -> None:
        (folder / "caches").mkdir()
        for each in written:
            if self._has_overlays:
                (self._added / each.name).rename(folder / "caches" / each.name)
            else:
                mirror.freeze(self._in_use(each), folder / "caches" / each.name, self._original(each))
        for name, earlier in self._stored().items():
            if self._has_overlays or not (folder / "caches" / name).exists():
                overlay_layers.fill_in(folder / "caches" / name, earlier)

    def _stored(self) -> dict[str, Path]:
        return {path.name: path for path in self._start.folder.glob("caches/*")} if self._start else {}

    @property
    def _has_overlays(self) -> bool:
        return _has_overlays(self._sandbox, self._folder.parent.parent)

    def are_likely(self) -> bool:
        return self._sandbox.confined and any(map(self._is_likely, caches.ALL))

    def _is_likely(self, each: Cache) -> bool:
        at_start = self._config.checkout.manifest_names
        return any(name in at_start or (self._project / name).exists() for name in each.manifests)

    def _overlaid(self, each: Cache, stored: Path | None, *, exists: bool, keep: bool) -> Policy:
        layers = (*([each.folder] if exists else []), *([stored] if stored else []))
        if not keep:
            return Policy(overlays=(Overlay(each.folder, layers),))
        self._unsaved[each.name], added = each, self._added / each.name
        added.mkdir(parents=True, exist_ok=True)
        if not layers:
            return Policy(aliases=(Alias(added, each.folder, writable=True),))
        bubblewrap.work_folder(added).mkdir(exist_ok=True)
        return Policy(overlays=(Overlay(each.folder, layers, added),))

    def _copied(self, each: Cache, stored: Path | None, *, exists: bool, keep: bool) -> Policy:
        if not each.is_copied:
            return Policy()
        in_use = self._in_use(each)
        if not (keep and each.name in self._unsaved):
            self._unsaved.pop(each.name, None)
            mirror.update(stored or self._seed(each), in_use, in_use.with_name(f"{each.name}.since"))
        if keep:
            self._unsaved[each.name] = each
        aliases = [Alias(each.folder, self._users(each))] if exists else []
        return Policy(aliases=(*aliases, Alias(in_use, each.folder, writable=True)))

    def _in_use(self, each: Cache) -> Path:
        return self._folder / "in-use" / each.name

    def _original(self, each: Cache) -> Path:
        return self._stored().get(each.name) or self._seed(each)

    def _users(self, each: Cache) -> Path:
        """Where commands see the user's own."""
        return elsewhere(each.folder) if self._sandbox.can_mount else each.folder.resolve()

    def _seed(self, each: Cache) -> Path:
        """A copy of the user's cache. A new one is made once the user's own manifests have changed."""
        key = ascii((each.folder, self._is_likely(each), self._config.checkout.at_start.manifests))
        if key not in self._held_seeds:
            with self._seeds.turn(key):
                if not (entry := self._seeds.newest(key)):
                    with self._seeds.add(key) as entry:
                        self._copy(each, entry.folder / "copy")
            self._held_seeds[key] = entry
        return self._held_seeds[key].folder / "copy"

    def _copy(self, each: Cache, target: Path) -> None:
        """Copies the user's cache, or as much as the limits allow."""
        source, is_likely = each.folder.resolve(), self._is_likely(each)
        target.mkdir()
        if source.is_dir() and mirror.fits(source, COPIED_FILES if is_likely else _FILES_IF_UNLIKELY, COPIED_BYTES):
            mirror.mirror(source, target, 0, mirror.same_links)
            return
        most = LINKED_FILES if is_likely else _FILES_IF_UNLIKELY
        parts = [part for part in each.downloads if (source / part).is_dir()]
        if all(mirror.fits(source / part, most, float("inf")) for part in parts):
            for part in parts:
                (target / part).mkdir(parents=True, exist_ok=True)
                mirror.mirror(source / part, target / part, 0, partial(_link_if_large, source, self._users(each)))


def without_a_workspace(sandbox: Sandbox, beside: Path) -> Policy:
    """Only overlays cost so little that they are worth it for a single command."""
    if not (sandbox.confined and _caches(sandbox)[1] and _has_overlays(sandbox, beside)):
        return Policy()
    return Policy(overlays=tuple(Overlay(each.folder, (each.folder,)) for each in _caches(sandbox)[1]))


def _link_if_large(source: Path, users: Path, path: str, status: os.stat_result) -> str:
    if stat.S_ISREG(status.st_mode) and status.st_size > _SMALL_FILE:
        return f"{users}{path.removeprefix(str(source))}"
    return mirror.same_links(path, status)


@cache
def _caches(sandbox: Sandbox) -> tuple[list[Cache], list[Cache]]:
    """Those that may be shown, and of these the ones that the user has."""
    usable = [it for it in caches.ALL if not (sandbox.is_in_project(it.folder) or grants.is_too_wide(it.folder))]
    return usable, [it for it in usable if os.access(it.folder, os.R_OK) and it.folder.is_dir()]


@cache
def _has_overlays(sandbox: Sandbox, beside: Path) -> bool:
    return probe.can_overlay(sandbox, [each.folder for each in _caches(sandbox)[1]], beside)
