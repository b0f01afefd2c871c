"""Gives a workspace what the project needs but git does not hold, and repairs it if a command changes it.

A supply is something made from the user's machine, such as a copy of `node_modules`. A product is something that a
set-up command created. Both are sealed (see `mirror.seal`), so that later changes to them are noticed.
"""

import json
import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from nightloop.system import files, manifests
from nightloop.system.sandbox import Policy, SandboxResult
from nightloop.system.workspace import mirror, patterns, reads
from nightloop.system.workspace.installers import needed as needed_installers
from nightloop.system.workspace.installers.common import CommitToInstall, Installer
from nightloop.system.workspace.patterns import reachable
from nightloop.system.workspace.set_ups import SetUp, SetUpRecord, SetUps, Sources
from nightloop.system.workspace.store import StoreEntry
from nightloop.system.workspace.supplies import Supplies
from nightloop.system.workspace.user_checkout import Listing, beside_manifests, fingerprint, listing
lazy from nightloop.system.workspace import Workspace

_VERSION = 1
_COMMON_MANIFESTS = ("package.json", "pyproject.toml", "requirements.txt", "setup.py", "Cargo.toml", "Gemfile")


class SetupFailed(Exception):
    def __init__(self, command: str, result: SandboxResult) -> None:
        super().__init__(f"The set-up command `{command}` failed. {result.advice}".rstrip())
        self.command = command
        self.output = result.stdout + ("\nIt ran for longer than LOOP_STAGE_TIMEOUT." * (result.ending == "timeout"))


class _Provided(msgspec.Struct):
    """What a workspace has been given, as stored in `provided.json`.

    It is saved before each change as well as after it, so that it never claims too much after a crash.
    """

    version: int = _VERSION
    kept: list[str] = []  # see `Dependencies.kept`
    origins: dict[str, str] = {}  # for each finished supply, a fingerprint of its source
    since: dict[str, int] = {}  # what each supply's `make` returned
    seals: dict[str, mirror.Seal] = {}  # for each supply and each product
    set_up_for: str = ""  # the fingerprint of the last set-up; empty unless it ran to its end
    stored_as: str = ""  # the name of that set-up in the store; empty if it had no command to run
    touched: list[str] = []  # the paths that set-up made or changed
    venv: str = ""  # the virtual environment that goes on PATH
    borrowed: list[str] = []  # the user's Python environments that those here are layered on


class Dependencies:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._config, self._root = workspace, workspace.config, workspace.root
        self._file = workspace.folder / "provided.json"
        self._provided = _Provided()
        with suppress(FileNotFoundError, ValueError):  # Unlike msgspec, `json` takes file names that are not UTF-8.
            if (provided := msgspec.convert(json.loads(self._file.read_bytes()), _Provided)).version == _VERSION:
                self._provided = provided
        self.kept = set(self._provided.kept)  # These paths are left out of snapshots, and survive a restore.
        self.build_folders: set[str] = set()  # Those of them that are neither supplies nor products.
        self.shown: list[str] = []  # see `Supplies.shown`
        self._set_ups = SetUps(workspace.store("set-ups"))
        self._current = self._set_ups.get(self._provided.stored_as) if self._provided.stored_as else None
        self._tree = ""  # the git tree that `provide` last succeeded for
        self._checked_at_writes = -1  # the workspace's count of `writes` when the seals were last found intact

    @property
    def borrowed(self) -> list[Path]:
        return list(map(Path, self._provided.borrowed))

    @property
    def venv(self) -> str:
        return self._provided.venv

    @property
    def stored(self) -> StoreEntry | None:
        """What set-up left, if it had a command to run."""
        return self._current.entry if self._current else None

    @property
    def products(self) -> list[str]:
        return self._current.record.products if self._current else []

    @property
    def identity(self) -> str:
        """Workspaces that have the same one have the same dependencies, so they can share what is built on those."""
        provided = self._provided
        return fingerprint((provided.set_up_for, provided.stored_as, sorted(provided.origins.items())))

    def provide(self, commit: str) -> None:
        """Brings the dependencies up to date for `commit`, whose files must already be in place. Raises SetupFailed."""
        tree = self._config.repo.tree(commit)
        damaged = self._damaged()
        if damaged or tree != self._tree:
            self._tree, self._checked_at_writes = "", -1
            self._update(commit, self._listing(tree), damaged)
        self._tree, self._checked_at_writes = tree, self._workspace.writes

    def _damaged(self) -> set[str]:
        """Removes what was added to the sealed paths, and returns those of them that have changed in any other way."""
        seals = self._provided.seals
        no_command_ran = self._checked_at_writes == self._workspace.writes
        if no_command_ran and all(os.path.lexists(self._root / path) for path in seals):
            return set()
        return {
            path
            for path, seal in seals.items()
            if not (reachable(self._root, path) and mirror.sweep(self._root / path, seal))
        }

    def _listing(self, tree: str) -> Listing:
        """Lists the tree's manifests and submodules. That starts a git process, so it is skipped if none are likely."""
        return listing(self._config.repo, tree) if self._may_have_dependencies() else Listing({}, {})

    def _may_have_dependencies(self) -> bool:
        if self._config.setup or self._config.checkout.at_start.manifests or (self._root / ".gitmodules").exists():
            return True
        with os.scandir(self._workspace.cwd) as scan:
            entries = list(scan)
        if any(manifests.declares_dependencies(entry.name) for entry in entries):
            return True
        subfolders = (entry.path for entry in entries if entry.is_dir())
        return any(os.access(f"{folder}/{name}", os.F_OK) for folder in subfolders for name in _COMMON_MANIFESTS)

    def _update(self, commit: str, listed: Listing, damaged: set[str]) -> None:
        """Works out which supplies are stale and whether set-up must run again, and does what is needed."""
        provided, place = self._provided, self._workspace.place
        supplies = Supplies(self._config, place, commit, listed)
        origins = {path: fingerprint((place.as_seen, part.origin)) for path, part in supplies.parts.items()}
        builds = beside_manifests(listed, manifests.BUILD_FOLDERS) - origins.keys()
        self.build_folders, self.shown = {path for path in builds if self._may_keep(commit, path)}, supplies.shown
        stale = damaged | {path for path in origins if provided.origins.get(path) != origins[path]}
        products = provided.seals.keys() - provided.origins.keys()
        set_up_fingerprint = self._set_up_fingerprint(listed, origins)
        still_serves = self._serves(self._current, commit) if self._current else not provided.stored_as
        needs_set_up = set_up_fingerprint != provided.set_up_for or not still_serves
        if needs_set_up:
            # Set-up starts afresh, without anything that it made or changed the last time.
            stale, products = stale | set(provided.touched), set()
        wanted = {*origins, *self.build_folders, *products}
        if not (needs_set_up or stale) and wanted == self.kept:
            return
        if provided.venv not in products:
            provided.venv = supplies.venv if supplies.venv in origins else ""
        provided.borrowed = [base.prefix for base in supplies.layers.values() if base.virtual]
        provided.set_up_for = ""
        self._refresh_supplies(commit, supplies, origins, stale, wanted, needs_set_up)
        if needs_set_up:
            self._set_up(commit, listed, supplies, origins, set_up_fingerprint)
        elif self._current:
            self._take_from(self._current, [path for path in provided.touched if path in stale])
        provided.set_up_for = set_up_fingerprint
        self._save()

    def _serves(self, set_up: SetUp, commit: str) -> bool:
        return set_up.serves(self._config.repo, self._root, commit, self._workspace.worker)

    def _set_up_fingerprint(self, listed: Listing, origins: dict[str, str]) -> str:
        """Returns a value that changes when the choice of installers may. It is empty if there is nothing to set up."""
        config = self._config
        declared = {path: blob for path, blob in listed.manifests.items() if config.checkout.is_relevant(path)}
        place = self._workspace.place.as_seen
        return fingerprint((place, config.setup, declared, origins)) if config.setup or declared else ""

    def _refresh_supplies(
        self, commit: str, supplies: Supplies, origins: dict[str, str], stale: set[str], wanted: set[str], set_up: bool
    ) -> None:
        """Makes the `stale` supplies again, and drops what is not `wanted`."""
        provided, dropped = self._provided, self.kept - wanted
        provided.origins = {path: origin for path, origin in provided.origins.items() if path in wanted - stale}
        provided.seals = {path: seal for path, seal in provided.seals.items() if path in wanted - stale}
        if set_up:
            provided.stored_as, provided.touched, self._current = "", [], None
        self.kept |= wanted
        self._save()
        for path in dropped:
            if reachable(self._root, path):
                files.remove(self._root / path)
        self.kept = set(wanted)
        if dropped:
            self._workspace.tree.restore(commit, self.kept)  # the commit may hold such a path itself
        for path in sorted(origins.keys() - provided.origins.keys()):
            (self._root / path).parent.mkdir(parents=True, exist_ok=True)
            provided.since[path] = supplies.parts[path].make(self._root / path, provided.since.get(path, 0)) or 0
            provided.seals[path], provided.origins[path] = mirror.seal(self._root / path), origins[path]
        self._workspace.writes += 1

    def _set_up(self, commit: str, listed: Listing, supplies: Supplies, origins: dict[str, str], key: str) -> None:
        """Takes a stored set-up that serves for `commit`, or else runs LOOP_SETUP or the installers."""
        config, provided = self._config, self._provided
        installers = [Installer(config.checkout.project, config.setup)]
        if not config.setup:
            installers = needed_installers(CommitToInstall(config, self._root, listed, supplies.layers, supplies.venv))
        self._workspace.forget_builds()
        if not installers:
            return
        provided.touched = list(origins)  # Until set-up ends, any supply may be half changed.
        self._save()
        with self._set_ups.turn(key, config.repo.tree(commit)):
            stored = self._set_ups.find(key, lambda it: self._serves(it, commit))
            set_up = stored or self._run(installers, commit, supplies, origins, key)
        if stored:
            self._take_from(stored, stored.record.touched)
        self.kept |= provided.seals.keys()
        provided.touched, provided.venv = list(set_up.record.touched), set_up.record.venv
        self._current, provided.stored_as = set_up, set_up.entry.name

    def _take_from(self, set_up: SetUp, paths: list[str]) -> None:
        for path in paths:
            set_up.give(self._root, path)
            self._provided.seals[path] = mirror.seal(self._root / path)

    def _run(
        self, installers: list[Installer], commit: str, supplies: Supplies, origins: dict[str, str], key: str
    ) -> SetUp:
        """Runs the installers, and seals and stores what they made."""
        workspace, provided = self._workspace, self._provided

        def start_from(files_of: str) -> None:
            self._workspace.tree.restore(files_of, self.kept - self.build_folders)
            self._refresh_supplies(files_of, supplies, origins, set(origins), set(self.kept), set_up=False)
            self._workspace.forget_builds()

        # If an optional installer fails, the supplies are made afresh, and the other installers run again without it.
        while True:
            sources, failure = self._try(installers, commit)
            if not failure:
                break
            installer, result = failure
            if not installer.optional or self._is_broken_by_a_change(installer, sources, start_from):
                raise SetupFailed(installer.command, result)
            installers.remove(installer)
            start_from(commit)
        # A new lock file is not kept as a product. Adding it is a task's job, and a kept path can never be part of a
        # change.
        strays = filter(patterns.usable, workspace.tree.strays(self.kept))
        products = [path for path in strays if os.path.basename(path) not in (*manifests.LOCKS, "__pycache__")]
        before, after = provided.seals, {path: mirror.seal(self._root / path) for path in (*origins, *products)}
        touched = [path for path, seal in after.items() if seal != before.get(path)]
        is_own = workspace.names_its_worker([it.command for it in installers], sources.files)
        record = SetUpRecord(sources, products, touched, self._venv(products), workspace.worker if is_own else None)
        set_up = self._set_ups.add(key, record, self._root, before, after, partial(workspace.save_set_up, commit))
        provided.seals = after
        return set_up

    def _venv(self, products: list[str]) -> str:
        """A virtual environment that set-up created goes on PATH, unless the user has activated one."""
        usual = (self._config.repo.prefix + name for name in (".venv", "venv") if "VIRTUAL_ENV" not in self._config.env)
        return next((it for it in usual if it in products and (self._root / it / "bin").is_dir()), self._provided.venv)

    def _try(self, installers: list[Installer], commit: str) -> tuple[Sources, tuple[Installer, SandboxResult] | None]:
        """What the installers read, and the first that failed."""
        repo = self._config.repo
        with reads.watched(repo, self._root, commit) as seen:
            results = ((installer, self._install(installer)) for installer in installers)
            failure = next(((installer, result) for installer, result in results if not result.ok), None)
        read = {*seen.opened, *seen.linked(self._workspace.tree.statuses())}
        return Sources(repo.tree(commit), seen.is_known, read, seen.listed), failure

    def _is_broken_by_a_change(self, installer: Installer, sources: Sources, start_from: Callable[[str], None]) -> bool:
        """Whether it works on the user's own commit. If so, what they built from that must not stand in for it."""
        config, key = self._config, (installer.folder, installer.command)
        if not sources.differ_in(config.repo, config.repo.tree(config.checkout.head)):
            return False
        if key not in config.installs_at_start:
            start_from(config.checkout.head)
            config.installs_at_start[key] = self._install(installer).ok
        return config.installs_at_start[key]

    def _install(self, installer: Installer) -> SandboxResult:
        command, seen_root = installer.command, self._workspace.seen_root
        if installer.venv not in ("", self._provided.venv):
            command = f". {shlex.quote(str(seen_root / installer.venv / 'bin/activate'))} && {command}"
        timeout, cwd = self._config.setup_timeout, seen_root / installer.folder
        return self._workspace.shell(command, timeout, Policy(installs=True), cwd=cwd, keep_caches=True)

    def _may_keep(self, commit: str, path: str) -> bool:
        """Whether a build folder may be kept at this path, which must be neither tracked nor a link."""
        if not patterns.usable(path) or self._config.repo.resolve(f"{commit}:{path}"):
            return False
        return not Path(self._root, path).is_symlink()

    def _save(self) -> None:
        self._provided.kept = sorted(self.kept)
        files.write_atomic(self._file, json.dumps(msgspec.to_builtins(self._provided)))
