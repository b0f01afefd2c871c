"""Gives a workspace what the project needs but git does not hold, and repairs it if a command changes it.

A supply is something made from the user's machine, such as a copy of `node_modules`. A product is something that a
set-up command created. Both are sealed (see `mirror.seal`), so that later changes to them are noticed.
"""

import json
import os
import re
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from nightloop.system import files, manifests
from nightloop.system.workspace import mirror, patterns
from nightloop.system.workspace.installers import Installer, Installers
from nightloop.system.workspace.supplies import SPARE_VENV, Supplies, reachable
from nightloop.system.workspace.user_checkout import Listing, beside_manifests, fingerprint, listing

if TYPE_CHECKING:
    from nightloop.system.workspace import Workspace

_VERSION = 1
_PATH_VARIABLES = re.compile(r"(?!LOOP_)\w*(?:PATH|PROJECT_ROOT|PROJECT_DIR)|PERL5LIB|RUBYLIB|BUNDLE_GEMFILE|GEM_HOME")
_COMMON_MANIFESTS = ("package.json", "pyproject.toml", "requirements.txt", "setup.py", "Cargo.toml", "Gemfile")


class SetupFailed(Exception):
    def __init__(self, command: str, output: str) -> None:
        super().__init__(f"The set-up command `{command}` failed.")
        self.output = output


@dataclass
class _Provided:
    """What a workspace has been given, as stored in `provided.json`.

    It is saved before each change as well as after it, so that it never claims too much after a crash.
    """

    version: int = _VERSION
    kept: list[str] = field(default_factory=list)  # see `Dependencies.kept`
    origins: dict[str, str] = field(default_factory=dict)  # for each finished supply, a fingerprint of its source
    since: dict[str, int] = field(default_factory=dict)  # what each supply's `make` returned
    seals: dict[str, mirror.Seal] = field(default_factory=dict)  # for each supply and each product
    set_up_for: str = ""  # the fingerprint of the last set-up; empty unless it ran to its end
    touched: list[str] = field(default_factory=list)  # the paths that set-up made or changed
    venv: str = ""  # the virtual environment that goes on PATH
    borrowed: list[str] = field(default_factory=list)  # the user's virtual environments that those here are layered on


class Dependencies:
    def __init__(self, workspace: "Workspace") -> None:
        self._workspace, self._config, self._root = workspace, workspace.config, workspace.root
        self._file = workspace.folder / "provided.json"
        self._provided = _Provided()
        with suppress(FileNotFoundError, ValueError, TypeError):
            if (provided := _Provided(**json.loads(self._file.read_bytes()))).version == _VERSION:
                self._provided = provided
        self.kept = set(self._provided.kept)  # These paths are left out of snapshots, and survive a restore.
        self._tree = ""  # the git tree that `provide` last succeeded for
        self._checked_at_writes = -1  # the workspace's count of `writes` when the seals were last found intact

    @property
    def borrowed(self) -> list[Path]:
        return list(map(Path, self._provided.borrowed))

    def provide(self, commit: str) -> None:
        """Brings the dependencies up to date for `commit`, whose files must already be in place. Raises SetupFailed."""
        tree = self._config.repo.tree(commit)
        damaged = self._damaged()
        if damaged or tree != self._tree:
            self._tree, self._checked_at_writes = "", -1
            self._update(commit, self._listing(tree), damaged)
        self._tree, self._checked_at_writes = tree, self._workspace.writes

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """Returns `env`, changed to point at this workspace wherever it pointed at the user's checkout."""
        env = {
            name: self._relocate_paths(name, text) if _PATH_VARIABLES.fullmatch(name) else text
            for name, text in env.items()
        }
        env.pop("UV_PROJECT_ENVIRONMENT", None)
        # npm's update notice would otherwise be the last thing in the output of a failed command.
        env.setdefault("npm_config_update_notifier", "false")
        # With uv's default of hard links, an edit here would also change its cache and the user's own packages.
        if sys.platform == "linux":
            env["UV_LINK_MODE"] = "copy"
        if self._provided.venv:
            venv = self._root / self._provided.venv
            env["PATH"] = f"{venv / 'bin'}{os.pathsep}{env.get('PATH', os.defpath)}"
            # VIRTUAL_ENV is not introduced for the spare environment, because `uv pip` would then ignore a `.venv` that
            # set-up creates.
            if "VIRTUAL_ENV" in env or venv.name != SPARE_VENV:
                env["VIRTUAL_ENV"] = str(venv)
            # Without the sandbox, Python would write bytecode files beside the user's packages.
            if not self._config.sandbox.confined:
                env["PYTHONDONTWRITEBYTECODE"] = "1"
        return env

    def _relocate_paths(self, name: str, value: str) -> str:
        """Redirects the paths in a variable from the user's checkout to the workspace.

        PYTHONPATH and NODE_PATH are always redirected, so that code is never imported from the checkout. In other
        variables, a path is redirected only if it exists in the workspace.
        """
        entries = []
        for entry in value.split(os.pathsep):
            real = os.path.realpath(entry) if name != "PATH" and os.path.isabs(entry) else entry
            moved = self._config.checkout.relocate(real, self._root) if os.path.isabs(real) else real
            wanted = moved != real and (name in ("PYTHONPATH", "NODE_PATH") or os.path.exists(moved))
            entries.append(moved if wanted else entry)
        return os.pathsep.join(entries)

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
        supplies = Supplies(self._config, self._root, commit, listed)
        origins = {path: fingerprint((str(self._root), part.origin)) for path, part in supplies.parts.items()}
        caches = {path for path in beside_manifests(listed, manifests.BUILD_CACHES) if self._may_keep(commit, path)}
        stale = damaged | {path for path in origins if provided.origins.get(path) != origins[path]}
        products = provided.seals.keys() - provided.origins.keys()
        # A product is stale once the commit tracks a file at its path.
        stale |= {path for path in products if repo.resolve(f"{commit}:{path}")}
        set_up_fingerprint = self._set_up_fingerprint(commit, listed, origins)
        needs_set_up = set_up_fingerprint != provided.set_up_for or not stale.isdisjoint(provided.touched)
        if needs_set_up:
            # Set-up starts afresh, without anything that it made or changed the last time.
            stale, products = stale | set(provided.touched), set()
        wanted = {*origins, *caches, *products}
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

    def _set_up_fingerprint(self, commit: str, listed: Listing, origins: dict[str, str]) -> str:
        """Returns a value that changes whenever set-up has to run again. It is empty if there is nothing to set up."""
        config = self._config
        declared = {path: blob for path, blob in listed.manifests.items() if config.checkout.is_relevant(path)}
        # Any word of LOOP_SETUP that names a file is taken for a script, and a change to it runs set-up again.
        words = filter(patterns.usable, re.findall(r"[\w.-]+(?:/[\w.-]+)*", config.setup.replace("./", "")))
        scripts = [f"{config.repo.prefix}{word}" for word in words if (self._workspace.cwd / word).is_file()]
        blobs = [blob for script in scripts if (blob := config.repo.resolve(f"{commit}:{script}"))]
        if not (config.setup or declared):
            return ""
        return fingerprint((str(self._root), config.setup, blobs, declared, origins))

    def _refresh_supplies(
        self, commit: str, supplies: Supplies, origins: dict[str, str], stale: set[str], wanted: set[str], set_up: bool
    ) -> None:
        """Makes the `stale` supplies again, and drops what is not `wanted`."""
        provided, dropped = self._provided, self.kept - wanted
        provided.origins = {path: origin for path, origin in provided.origins.items() if path in wanted - stale}
        provided.seals = {path: seal for path, seal in provided.seals.items() if path in wanted - stale}
        if set_up:
            provided.set_up_for, provided.touched = "", []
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
            installers = Installers(config, self._root, listed, supplies.layers, supplies.venv).needed()
        if not installers:
            return
        provided.touched = list(origins)  # Until set-up ends, any supply may be half changed.
        self._save()
        # If an optional installer fails, the supplies are made afresh, and the other installers run again without it.
        while failed := next((installer for installer in installers if not self._install(installer)), None):
            installers.remove(failed)
            self._workspace.tree.restore(commit, self.kept)
            self._refresh_supplies(commit, supplies, origins, set(origins), set(self.kept), set_up=False)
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

    def _install(self, installer: Installer) -> bool:
        """Runs the installer and returns whether it succeeded. Raises SetupFailed if it failed and is not optional."""
        command = installer.command
        if installer.venv not in ("", self._provided.venv):
            command = f". {shlex.quote(str(self._root / installer.venv / 'bin/activate'))} && {command}"
        result = self._workspace.shell(command, self._config.setup_timeout, cwd=self._root / installer.folder)
        if result.ok or installer.optional:
            return result.ok
        timeout_note = "\nIt ran for longer than LOOP_STAGE_TIMEOUT." if result.ending == "timeout" else ""
        raise SetupFailed(installer.command, result.stdout + timeout_note)

    def _may_keep(self, commit: str, path: str) -> bool:
        """Whether a build cache may be kept at this path, which must be neither tracked nor a link."""
        if not patterns.usable(path) or self._config.repo.resolve(f"{commit}:{path}"):
            return False
        return not Path(self._root, path).is_symlink()

    def _save(self) -> None:
        self._provided.kept = sorted(self.kept)
        files.write_atomic(self._file, json.dumps(vars(self._provided)))
