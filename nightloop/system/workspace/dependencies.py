"""Gives a workspace what the project needs but git does not hold, and repairs it if a command changes it.

A supply is something made from the user's machine, such as a copy of `node_modules`. A product is something that a
set-up command created. Both are sealed (see `mirror.seal`), so that later changes to them are noticed.
"""

import json
import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from nightloop.system import files, manifests
from nightloop.system.sandbox import Policy, SandboxResult
from nightloop.system.workspace import mirror, patterns, sources
from nightloop.system.workspace.installers import needed as needed_installers
from nightloop.system.workspace.installers.common import CommitToInstall, Installer
from nightloop.system.workspace.patterns import reachable
from nightloop.system.workspace.sources import Sources
from nightloop.system.workspace.supplies import Supplies
from nightloop.system.workspace.user_checkout import Listing, beside_manifests, fingerprint, listing

if TYPE_CHECKING:
    from nightloop.system.workspace import Workspace

_VERSION = 1
_COMMON_MANIFESTS = ("package.json", "pyproject.toml", "requirements.txt", "setup.py", "Cargo.toml", "Gemfile")


class SetupFailed(Exception):
    def __init__(self, command: str, result: SandboxResult) -> None:
        super().__init__(f"The set-up command `{command}` failed. {result.advice}".rstrip())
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
    sources: Sources = msgspec.field(default_factory=Sources)  # what that set-up read
    touched: list[str] = []  # the paths that set-up made or changed
    venv: str = ""  # the virtual environment that goes on PATH
    borrowed: list[str] = []  # the user's Python environments that those here are layered on


class Dependencies:
    def __init__(self, workspace: "Workspace") -> None:
        self._workspace, self._config, self._root = workspace, workspace.config, workspace.root
        self._file = workspace.folder / "provided.json"
        self._provided = _Provided()
        with suppress(FileNotFoundError, ValueError):  # Unlike msgspec, `json` takes file names that are not UTF-8.
            if (provided := msgspec.convert(json.loads(self._file.read_bytes()), _Provided)).version == _VERSION:
                self._provided = provided
        self.kept = set(self._provided.kept)  # These paths are left out of snapshots, and survive a restore.
        self.build_folders: set[str] = set()  # Those of them that are neither supplies nor products.
        self.shown: list[str] = []  # see `Supplies.shown`
        self._tree = ""  # the git tree that `provide` last succeeded for
        self._checked_at_writes = -1  # the workspace's count of `writes` when the seals were last found intact

    @property
    def borrowed(self) -> list[Path]:
        return list(map(Path, self._provided.borrowed))

    @property
    def venv(self) -> str:
        return self._provided.venv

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
        provided, repo = self._provided, self._config.repo
        place = self._workspace.place
        supplies = Supplies(self._config, place, commit, listed)
        origins = {path: fingerprint((place, part.origin)) for path, part in supplies.parts.items()}
        builds = beside_manifests(listed, manifests.BUILD_FOLDERS) - origins.keys()
        self.build_folders, self.shown = {path for path in builds if self._may_keep(commit, path)}, supplies.shown
        stale = damaged | {path for path in origins if provided.origins.get(path) != origins[path]}
        products = provided.seals.keys() - provided.origins.keys()
        # A product is stale once the commit tracks a file at its path.
        stale |= {path for path in products if repo.resolve(f"{commit}:{path}")}
        set_up_fingerprint = self._set_up_fingerprint(listed, origins)
        needs_set_up = (
            set_up_fingerprint != provided.set_up_for
            or not stale.isdisjoint(provided.touched)
            or provided.sources.differ_in(repo, repo.tree(commit))
        )
        if needs_set_up:
            # Set-up starts afresh, without anything that it made or changed the last time.
            stale, products = stale | set(provided.touched), set()
        wanted = {*origins, *self.build_folders, *products}
        if not (needs_set_up or stale) and wanted == self.kept:
            return
        if provided.venv not in products:
            provided.venv = supplies.venv if supplies.venv in origins else ""
        provided.borrowed = [base.prefix for base in supplies.layers.values() if base.virtual]
        self._refresh_supplies(commit, supplies, origins, stale, wanted, needs_set_up)
        if needs_set_up:
            self._set_up(commit, listed, supplies, origins)
            provided.set_up_for = set_up_fingerprint
        self._save()

    def _set_up_fingerprint(self, listed: Listing, origins: dict[str, str]) -> str:
        """Returns a value that changes when the choice of installers may. It is empty if there is nothing to set up."""
        config = self._config
        declared = {path: blob for path, blob in listed.manifests.items() if config.checkout.is_relevant(path)}
        return fingerprint((self._workspace.place, config.setup, declared, origins)) if config.setup or declared else ""

    def _refresh_supplies(
        self, commit: str, supplies: Supplies, origins: dict[str, str], stale: set[str], wanted: set[str], set_up: bool
    ) -> None:
        """Makes the `stale` supplies again, and drops what is not `wanted`."""
        provided, dropped = self._provided, self.kept - wanted
        provided.origins = {path: origin for path, origin in provided.origins.items() if path in wanted - stale}
        provided.seals = {path: seal for path, seal in provided.seals.items() if path in wanted - stale}
        if set_up:
            provided.set_up_for, provided.touched, provided.sources = "", [], Sources()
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

    def _set_up(self, commit: str, listed: Listing, supplies: Supplies, origins: dict[str, str]) -> None:
        """Runs LOOP_SETUP or the installers, and seals what they made."""
        config, provided = self._config, self._provided
        installers = [Installer(config.checkout.project, config.setup)]
        if not config.setup:
            installers = needed_installers(CommitToInstall(config, self._root, listed, supplies.layers, supplies.venv))
        self._workspace.forget_builds()
        if not installers:
            return
        provided.touched = list(origins)  # Until set-up ends, any supply may be half changed.
        self._save()

        def start_from(files_of: str) -> None:
            self._workspace.tree.restore(files_of, self.kept - self.build_folders)
            self._refresh_supplies(files_of, supplies, origins, set(origins), set(self.kept), set_up=False)
            self._workspace.forget_builds()

        # If an optional installer fails, the supplies are made afresh, and the other installers run again without it.
        while failure := self._first_failure(installers, commit):
            installer, result = failure
            if not installer.optional or self._is_broken_by_a_change(installer, start_from):
                raise SetupFailed(installer.command, result)
            installers.remove(installer)
            start_from(commit)
        self._workspace.save_builds(commit, by_set_up=True)
        # A new lock file is not kept as a product. Adding it is a task's job, and a kept path can never be part of a
        # change.
        strays = self._workspace.tree.strays(self.kept)
        products = [path for path in strays if os.path.basename(path) not in (*manifests.LOCKS, "__pycache__")]
        seals = {path: mirror.seal(self._root / path) for path in (*origins, *filter(patterns.usable, products))}
        provided.touched = [path for path, seal in seals.items() if seal != provided.seals.get(path)]
        provided.seals = seals
        self.kept |= seals.keys()
        # A virtual environment that set-up created goes on PATH, unless the user has activated one.
        if "VIRTUAL_ENV" not in config.env:
            for name in (".venv", "venv"):
                venv = config.repo.prefix + name
                if venv in products and (self._root / venv / "bin").is_dir():
                    provided.venv = venv
                    break

    def _first_failure(self, installers: list[Installer], commit: str) -> tuple[Installer, SandboxResult] | None:
        with sources.watched(self._config.repo, self._root, commit) as self._provided.sources:
            results = ((installer, self._install(installer)) for installer in installers)
            return next(((installer, result) for installer, result in results if not result.ok), None)

    def _is_broken_by_a_change(self, installer: Installer, start_from: Callable[[str], None]) -> bool:
        """Whether it works on the user's own commit. If so, what they built from that must not stand in for it."""
        config, key = self._config, (installer.folder, installer.command)
        if not self._provided.sources.differ_in(config.repo, config.repo.tree(config.checkout.head)):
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
