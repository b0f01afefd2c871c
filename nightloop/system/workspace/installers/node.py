"""Chooses the installers for Node.js packages."""

import os
import shlex
from dataclasses import replace
from pathlib import Path

from nightloop.system.workspace import patterns
from nightloop.system.workspace.installers.common import CommitToInstall, Installer
from nightloop.system.workspace.installers.requirements import table

_NPM = "npm install --no-audit --no-fund"
_NODE = {
    "pnpm-lock.yaml": "pnpm install --package-import-method=clone-or-copy --config.confirmModulesPurge=false",
    "yarn.lock": "yarn install",
    "bun.lock": "bun install --backend=copyfile",
    "bun.lockb": "bun install --backend=copyfile",
    "package-lock.json": f"{_NPM} --no-save",  # `npm ci` would first delete what is there
    "npm-shrinkwrap.json": f"{_NPM} --no-save",
}
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")
_NODE_FILES = {"package.json", "pnpm-workspace.yaml", *_NODE}


class NodeInstallers:
    def __init__(self, commit: CommitToInstall) -> None:
        self._commit = commit

    def choose(self) -> list[Installer | None]:
        paths = [path for path in self._commit.listed.manifests if os.path.basename(path) in _NODE_FILES]
        folders = self._commit.folders(paths)
        return [self._for(folder, paths) for folder in folders if not self._is_monorepo_member(folder)]

    def _is_monorepo_member(self, folder: str) -> bool:
        """Whether the folder belongs to an npm, Yarn or pnpm workspace, whose root installs its packages for it."""
        above = (str(parent) if parent.name else "" for parent in Path(folder).parents)
        return not any(self._commit.has(folder, lock) for lock in _NODE) and any(map(self._is_monorepo_root, above))

    def _is_monorepo_root(self, folder: str) -> bool:
        return "workspaces" in self._commit.parsed(folder, "package.json") or self._commit.has(
            folder, "pnpm-workspace.yaml"
        )

    def _for(self, folder: str, paths: list[str]) -> Installer | None:
        top = self._commit.config.repo.top
        members = [folder]
        if self._is_monorepo_root(folder):
            nested = {os.path.dirname(path) for path in paths if patterns.within(path, folder)}
            members = [member for member in sorted(nested) if member == folder or self._is_monorepo_member(member)]
        wanted = []  # each package, with the folder of the member that needs it
        copied = []  # where it has copies of the repository's own packages, which npm links and the others do not
        for member in members:
            manifest = self._commit.parsed(member, "package.json")
            for kind in ("dependencies", "devDependencies"):
                wanted += [(member, name) for name in table(manifest, kind)]
                copied += [
                    os.path.relpath(os.path.join(place, "node_modules", name), folder or ".")
                    for name, source in table(manifest, kind).items()
                    if str(source).startswith("file:") and (self._commit.root / member / source[5:]).is_dir()
                    for place in (folder, member)
                ]
        command = next((_NODE[lock] for lock in _NODE if self._commit.has(folder, lock)), f"{_NPM} --no-package-lock")
        manager = command.split()[0]
        if copied := copied * (manager != "npm"):
            command = f"rm -rf {shlex.join(sorted(set(copied)))} node_modules/.yarn-integrity && {command}"
        scripts = self._install_scripts(folder, members, manager)
        is_native = any((self._commit.root / member / "binding.gyp").exists() for member in members)
        has_packages = wanted or self._is_monorepo_root(folder) or self._commit.is_broken(folder, "package.json")
        if not (has_packages or scripts or is_native):
            return None
        modules = top / folder / "node_modules"
        present = (top / folder / ".pnp.cjs").exists() or all(
            (modules / name).exists() or (top / member / "node_modules" / name).exists() for member, name in wanted
        )
        stamps = [modules, *(modules / name for name in (".package-lock.json", ".modules.yaml", ".yarn-integrity"))]
        # What the user's install built is from their own sources, so it is built again even if no package is missing.
        installer = self._commit.installer(folder, command, paths, present, [] if is_native or copied else stamps)
        if scripts and not installer.needed:
            return replace(installer, command=" && ".join(scripts), needed=True)
        # Unlike npm, the others may leave the scripts out when no package has changed.
        return installer if manager == "npm" else replace(installer, command=" && ".join([command, *scripts]))

    def _install_scripts(self, folder: str, members: list[str], manager: str) -> list[str]:
        """A command for each of the project's own scripts that an install runs."""
        commands = []
        for member in members:
            scripts, relative = (
                table(self._commit.parsed(member, "package.json"), "scripts"),
                member.removeprefix(folder),
            )
            runs = (f"{manager} run {name}" for name in _INSTALL_SCRIPTS if name in scripts)
            commands += [f"(cd {shlex.quote(relative.lstrip('/'))} && {run})" if relative else run for run in runs]
        return commands
