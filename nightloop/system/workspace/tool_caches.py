"""Shows a workspace's commands the user's package caches, so that they can read them and never write them.

What set-up, or a check of the base, adds to a cache is kept for this workspace. What any other command writes is gone
before the next one starts. Overlays do that where the sandbox has them, and private copies do it elsewhere.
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
from nightloop.system.workspace import mirror
from nightloop.system.workspace.config import WorkspaceConfig

# Without overlays, a cache is copied whole up to the first two limits. Of a larger one, only the downloads are taken,
# and a large file among those is a link to the user's own.
COPIED_FILES, COPIED_BYTES = 20_000, 300_000_000
LINKED_FILES = 100_000
_FILES_IF_UNLIKELY = 2_000  # For a cache that no manifest of the project calls for.
_SMALL_FILE = 32_768


class ToolCaches:
    def __init__(self, config: WorkspaceConfig, folder: Path, project: Path) -> None:
        """`project` is the project's folder in the workspace."""
        self._config, self._sandbox, self._project = config, config.sandbox, project
        self._folder, self._kept = folder, folder / "kept"

    def policy(self, *, keep: bool) -> Policy:
        """For one command that is about to start. With `keep`, later commands see what it writes."""
        if not self._sandbox.confined:
            return Policy()
        usable, existing = _caches(self._sandbox)
        kept = os.listdir(self._kept) if self._kept.is_dir() else []
        shown = [it for it in usable if it in existing or it.name in kept or (keep and self._is_likely(it))]
        if not shown:
            return Policy()
        show = self._overlaid if _has_overlays(self._sandbox, self._folder.parent.parent) else self._copied
        return reduce(or_, (show(each, exists=each in existing, keep=keep) for each in shown))

    def forget(self) -> None:
        """Drops what was kept. Copies are only marked, since most of each will serve again."""
        if (self._folder / "seeded").exists() and not _has_overlays(self._sandbox, self._folder.parent.parent):
            files.remove(self._folder / "seeded")
            (self._folder / "seeded").mkdir()
        else:
            files.remove(self._folder)

    def are_likely(self) -> bool:
        return self._sandbox.confined and any(map(self._is_likely, caches.ALL))

    def _is_likely(self, each: Cache) -> bool:
        at_start = self._config.checkout.manifest_names
        return any(name in at_start or (self._project / name).exists() for name in each.manifests)

    def _overlaid(self, each: Cache, *, exists: bool, keep: bool) -> Policy:
        kept = self._kept / each.name
        layers: tuple[Path, ...] = (each.folder,) if exists else ()
        if not keep:
            layers += (kept,) if kept.is_dir() and os.listdir(kept) else ()
            return Policy(overlays=(Overlay(each.folder, layers),) if layers else ())
        kept.mkdir(parents=True, exist_ok=True)
        if not exists:
            return Policy(aliases=(Alias(kept, each.folder, writable=True),))
        bubblewrap.work_folder(kept).mkdir(exist_ok=True)
        return Policy(overlays=(Overlay(each.folder, layers, kept),))

    def _copied(self, each: Cache, *, exists: bool, keep: bool) -> Policy:
        if not each.is_copied:
            return Policy()
        kept, in_use = self._kept / each.name, self._folder / "in-use" / each.name
        users = elsewhere(each.folder) if self._sandbox.can_mount else each.folder.resolve()
        if not (seeded := self._folder / "seeded" / each.name).exists():
            self._seed(each, users)
            seeded.parent.mkdir(exist_ok=True)
            seeded.touch()
        if not keep:
            mirror.update(kept, in_use, in_use.with_name(f"{each.name}.since"))
        aliases = [Alias(each.folder, users)] if exists else []
        return Policy(aliases=(*aliases, Alias(kept if keep else in_use, each.folder, writable=True)))

    def _seed(self, each: Cache, users: Path) -> None:
        """Makes the kept folder a copy of the user's cache, or of as much as the limits allow."""
        source, kept, is_likely = each.folder.resolve(), self._kept / each.name, self._is_likely(each)
        record = kept.with_name(f"{each.name}.since")
        if source.is_dir() and mirror.fits(source, COPIED_FILES if is_likely else _FILES_IF_UNLIKELY, COPIED_BYTES):
            mirror.update(source, kept, record)
            return
        most = LINKED_FILES if is_likely else _FILES_IF_UNLIKELY
        parts = [part for part in each.downloads if (source / part).is_dir()]
        if not all(mirror.fits(source / part, most, float("inf")) for part in parts):
            parts = []
        if parts != [""]:
            files.remove(kept)
        kept.mkdir(parents=True, exist_ok=True)
        for part in parts:
            mirror.update(source / part, kept / part, record, partial(_link_if_large, source, users))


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
