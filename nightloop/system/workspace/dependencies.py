"""Gives a workspace what the project needs and git does not hold, and keeps it as it was given."""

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
from nightloop.system.workspace.user_checkout import Listing, beside, fingerprint, listing

if TYPE_CHECKING:
    from nightloop.system.workspace import Workspace

_VERSION = 1
_PATH_VARIABLES = re.compile(r"(?!LOOP_)\w*(?:PATH|PROJECT_ROOT|PROJECT_DIR)|PERL5LIB|RUBYLIB|BUNDLE_GEMFILE|GEM_HOME")
_FIRST_MANIFESTS = ("package.json", "pyproject.toml", "requirements.txt", "setup.py", "Cargo.toml", "Gemfile")


class SetupFailed(Exception):
    def __init__(self, command: str, output: str) -> None:
        super().__init__(f"The set-up command `{command}` failed.")
        self.output = output


@dataclass
class _Provided:
    """What a workspace was given. It is saved before each change too, so that a crash leaves it true."""

    version: int = _VERSION
    kept: list[str] = field(default_factory=list)
    origins: dict[str, str] = field(default_factory=dict)  # of each supply that is whole
    since: dict[str, int] = field(default_factory=dict)  # what each supply's `make` returned
    seals: dict[str, mirror.Seal] = field(default_factory=dict)
    set_up_for: str = ""  # empty unless set-up ran to its end
    touched: list[str] = field(default_factory=list)  # what set-up made or changed
    venv: str = ""  # the one that goes on PATH
    borrowed: list[str] = field(default_factory=list)  # the Python environments below its own


class Dependencies:
    def __init__(self, workspace: "Workspace") -> None:
        self._workspace, self._site, self._root = workspace, workspace.site, workspace.root
        self._file = workspace.folder / "provided.json"
        self._record = _Provided()
        with suppress(FileNotFoundError, ValueError, TypeError):
            if (record := _Provided(**json.loads(self._file.read_bytes()))).version == _VERSION:
                self._record = record
        self.kept = set(self._record.kept)  # paths that are no part of a snapshot, and outlast a restore
        self._tree = ""  # the tree last provided for
        self._checked = -1  # `writes` when the seals last held

    @property
    def borrowed(self) -> list[Path]:
        return list(map(Path, self._record.borrowed))

    def provide(self, commit: str) -> None:
        """Called with the files of `commit` in place. Raises SetupFailed."""
        tree = self._site.repo.tree(commit)
        damaged = self._damaged()
        if damaged or tree != self._tree:
            self._tree, self._checked = "", -1
            self._update(commit, self._listing(tree), damaged)
        self._tree, self._checked = tree, self._workspace.writes

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """`env`, pointed at this workspace where it pointed at the user's checkout."""
        env = {name: self._moved(name, text) if _PATH_VARIABLES.fullmatch(name) else text for name, text in env.items()}
        env.pop("UV_PROJECT_ENVIRONMENT", None)
        env.setdefault("npm_config_update_notifier", "false")  # or its notice would be a failure's last words
        if sys.platform == "linux":  # uv's hard links would carry an edit into its cache, and the user's own packages
            env["UV_LINK_MODE"] = "copy"
        if self._record.venv:
            venv = self._root / self._record.venv
            env["PATH"] = f"{venv / 'bin'}{os.pathsep}{env.get('PATH', os.defpath)}"
            if "VIRTUAL_ENV" in env or venv.name != SPARE_VENV:  # else `uv pip` would pass over a `.venv` of set-up's
                env["VIRTUAL_ENV"] = str(venv)
            if not self._site.sandbox.confined:  # or Python would write beside the user's packages
                env["PYTHONDONTWRITEBYTECODE"] = "1"
        return env

    def _moved(self, name: str, value: str) -> str:
        """A search for code never leads to the checkout. Other paths stay if the workspace has no such file."""
        entries = []
        for entry in value.split(os.pathsep):
            real = os.path.realpath(entry) if name != "PATH" and os.path.isabs(entry) else entry
            moved = self._site.checkout.relocate(real, self._root) if os.path.isabs(real) else real
            wanted = moved != real and (name in ("PYTHONPATH", "NODE_PATH") or os.path.exists(moved))
            entries.append(moved if wanted else entry)
        return os.pathsep.join(entries)

    def _damaged(self) -> set[str]:
        if self._checked == self._workspace.writes and all(os.path.lexists(self._root / p) for p in self._record.seals):
            return set()
        seals = self._record.seals.items()
        return {p for p, seal in seals if not (reachable(self._root, p) and mirror.sweep(self._root / p, seal))}

    def _listing(self, tree: str) -> Listing:
        """Asks git only where there is a sign of dependencies, since that costs a process."""
        site, cwd = self._site, self._workspace.cwd
        if not (site.setup or site.checkout.at_start.manifests or (self._root / ".gitmodules").exists()):
            with os.scandir(cwd) as scan:
                entries = list(scan)
            inner = (f"{entry.path}/{name}" for entry in entries if entry.is_dir() for name in _FIRST_MANIFESTS)
            own = (entry.name for entry in entries)
            if not (any(map(manifests.declares_dependencies, own)) or any(os.access(p, os.F_OK) for p in inner)):
                return Listing({}, {})
        return listing(site.repo, tree)

    def _update(self, commit: str, found: Listing, damaged: set[str]) -> None:
        record, repo = self._record, self._site.repo
        supplies = Supplies(self._site, self._root, commit, found)
        origins = {path: fingerprint((str(self._root), part.origin)) for path, part in supplies.parts.items()}
        caches = {path for path in beside(found, manifests.BUILD_CACHES) if self._is_free(commit, path)}
        stale = damaged | {path for path in origins if record.origins.get(path) != origins[path]}
        products = record.seals.keys() - record.origins.keys()
        stale |= {path for path in products if repo.resolve(f"{commit}:{path}")}
        goal = self._goal(commit, found, origins)
        set_up = goal != record.set_up_for or not stale.isdisjoint(record.touched)
        if set_up:
            stale, products = stale | set(record.touched), set()
        wanted = {*origins, *caches, *products}
        if not (set_up or stale) and wanted == self.kept:
            return
        if record.venv not in products:
            record.venv = supplies.venv if supplies.venv in origins else ""
        record.borrowed = [below.prefix for below in supplies.layers.values() if below.virtual]
        self._supply(commit, supplies, origins, stale, wanted, set_up)
        if set_up:
            self._set_up(commit, found, supplies, origins)
            record.set_up_for = goal
        self._save()

    def _goal(self, commit: str, found: Listing, origins: dict[str, str]) -> str:
        """Differs when set-up has to run again. Empty when there is nothing to set up."""
        site = self._site
        declared = {path: blob for path, blob in found.manifests.items() if site.checkout.near(path)}
        words = filter(patterns.usable, re.findall(r"[\w.-]+(?:/[\w.-]+)*", site.setup.replace("./", "")))
        scripts = [f"{site.repo.prefix}{word}" for word in words if (self._workspace.cwd / word).is_file()]
        blobs = [blob for script in scripts if (blob := site.repo.resolve(f"{commit}:{script}"))]
        return fingerprint((str(self._root), site.setup, blobs, declared, origins)) if site.setup or declared else ""

    def _supply(
        self, commit: str, supplies: Supplies, origins: dict[str, str], stale: set[str], wanted: set[str], set_up: bool
    ) -> None:
        """Makes the `stale` supplies again, and drops what is not `wanted`."""
        record, dropped = self._record, self.kept - wanted
        record.origins = {path: origin for path, origin in record.origins.items() if path in wanted - stale}
        record.seals = {path: seal for path, seal in record.seals.items() if path in wanted - stale}
        if set_up:
            record.set_up_for, record.touched = "", []
        self.kept |= wanted
        self._save()
        for path in dropped:
            if reachable(self._root, path):
                files.remove(self._root / path)
        self.kept = set(wanted)
        if dropped:
            self._workspace.tree.restore(commit, self.kept)  # the commit may hold such a path itself
        for path in sorted(origins.keys() - record.origins.keys()):
            (self._root / path).parent.mkdir(parents=True, exist_ok=True)
            record.since[path] = supplies.parts[path].make(self._root / path, record.since.get(path, 0)) or 0
            record.seals[path], record.origins[path] = mirror.seal(self._root / path), origins[path]
        self._workspace.writes += 1

    def _set_up(self, commit: str, found: Listing, supplies: Supplies, origins: dict[str, str]) -> None:
        site, record = self._site, self._record
        installers = [Installer(site.checkout.project, site.setup)]
        if not site.setup:
            installers = Installers(site, self._root, found, supplies.layers, supplies.venv).needed()
        if not installers:
            return
        record.touched = list(origins)  # until it ends, any of them may be half changed
        self._save()
        while failed := next((installer for installer in installers if not self._install(installer)), None):
            installers.remove(failed)
            self._workspace.tree.restore(commit, self.kept)
            self._supply(commit, supplies, origins, set(origins), set(self.kept), set_up=False)
        # A lock file is the task's to add, and if it were kept it could never be part of a change.
        strays = self._workspace.tree.strays(self.kept)
        products = [path for path in strays if os.path.basename(path) not in (*manifests.LOCKS, "__pycache__")]
        seals = {path: mirror.seal(self._root / path) for path in (*origins, *filter(patterns.usable, products))}
        record.touched = [path for path, seal in seals.items() if seal != record.seals.get(path)]
        record.seals = seals
        self.kept |= seals.keys()
        made = (f"{site.repo.prefix}{name}" for name in (".venv", "venv") if "VIRTUAL_ENV" not in site.env)
        record.venv = next((p for p in made if p in products and (self._root / p / "bin").is_dir()), record.venv)

    def _install(self, installer: Installer) -> bool:
        """False if it failed and the workspace can do without it."""
        command = installer.command
        if installer.venv not in ("", self._record.venv):
            command = f". {shlex.quote(str(self._root / installer.venv / 'bin/activate'))} && {command}"
        result = self._workspace.shell(command, self._site.setup_timeout, cwd=self._root / installer.folder)
        if result.ok or installer.optional:
            return result.ok
        late = "\nIt ran for longer than LOOP_STAGE_TIMEOUT." if result.ending == "timeout" else ""
        raise SetupFailed(installer.command, result.stdout + late)

    def _is_free(self, commit: str, path: str) -> bool:
        tracked = not patterns.usable(path) or self._site.repo.resolve(f"{commit}:{path}")
        return not tracked and not Path(self._root, path).is_symlink()

    def _save(self) -> None:
        self._record.kept = sorted(self.kept)
        files.write_atomic(self._file, json.dumps(vars(self._record)))
