"""Chooses the commands that install a commit's dependencies, for a project that has no LOOP_SETUP."""

import json
import os
import shlex
import shutil
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from nightloop.system import manifests
from nightloop.system.workspace import patterns
from nightloop.system.workspace.config import WorkspaceConfig
from nightloop.system.workspace.interpreter import Interpreter
from nightloop.system.workspace.requirements import PythonProject, table
from nightloop.system.workspace.user_checkout import Listing

_NPM = "npm install --no-audit --no-fund"
_PIP = "python -m pip install --no-input"
_NODE = {
    "pnpm-lock.yaml": "pnpm install --package-import-method=clone-or-copy --config.confirmModulesPurge=false",
    "yarn.lock": "yarn install",
    "bun.lock": "bun install --backend=copyfile",
    "bun.lockb": "bun install --backend=copyfile",
    "package-lock.json": f"{_NPM} --no-save",  # `npm ci` would first delete what is there
    "npm-shrinkwrap.json": f"{_NPM} --no-save",
}
_PYTHON = {
    "uv.lock": "uv sync --inexact",
    "poetry.lock": "poetry install --no-interaction",
    "pdm.lock": "pdm install",
    "Pipfile.lock": "pipenv sync --dev",
}
_OTHERS = {  # manifest: command, and the folder that it fills
    "Gemfile": ("bundle check || { bundle config set --local path vendor/bundle && bundle install; }", ""),
    "composer.json": ("composer install --no-interaction", "vendor"),
    "mix.exs": ("mix deps.get", "deps"),
}
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")
_NODE_FILES = {"package.json", "pnpm-workspace.yaml", *_NODE}
_PYTHON_FILES = {"pyproject.toml", "setup.py", "setup.cfg", "Pipfile", *_PYTHON}
AUXILIARY_FOLDERS = ("doc", "docs", "example", "examples", "test", "tests", "benchmarks")
_SLACK_SECONDS = 2  # An installer writes its lock file last, so that file can be a little newer than the packages.


@dataclass(frozen=True)
class Installer:
    folder: str
    command: str
    optional: bool = False  # If True, a failure is tolerated, and the workspace uses the user's own packages.
    needed: bool = True  # False if the user's own packages are known to be up to date
    venv: str = ""  # the virtual environment to install into, which is activated first if it is not the one on PATH


def is_python(path: str) -> bool:
    return os.path.basename(path) in _PYTHON_FILES or manifests.is_requirements(path)


class Installers:
    """Chooses installers from the manifests in the workspace at `root`. `layers` and `venv` come from its Supplies."""

    def __init__(
        self, config: WorkspaceConfig, root: Path, listed: Listing, layers: Mapping[str, Interpreter], venv: str
    ) -> None:
        self._config, self._root, self._listed, self._layers, self._venv = config, root, listed, layers, venv

    def needed(self) -> list[Installer]:
        node = [path for path in self._listed.manifests if os.path.basename(path) in _NODE_FILES]
        python = list(filter(is_python, self._listed.manifests))
        chosen = [self._node(folder, node) for folder in self._folders(node) if not self._is_monorepo_member(folder)]
        chosen += [self._python(folder, python) for folder in self._folders(python)]
        for manifest, (command, package_folder) in _OTHERS.items():
            names = (manifest, *manifests.LOCK_FILES[manifest])
            paths = [path for path in self._listed.manifests if os.path.basename(path) in names]
            for folder in self._folders(paths):
                users_folder = self._config.repo.top / folder / package_folder
                stamps = [users_folder] if package_folder else []
                chosen.append(self._installer(folder, command, paths, users_folder.exists(), stamps))
        return [installer for installer in chosen if installer and installer.needed]

    def _folders(self, paths: list[str]) -> list[str]:
        """Chooses the folders to install in, among those that hold the manifests at `paths`.

        These are the project's folder and those above it. If none of them has a manifest, the project's direct
        subfolders, such as `backend`, are used instead. Any folder in which the user has installed is added.
        """
        checkout = self._config.checkout
        folders = {os.path.dirname(path).removesuffix("requirements").rstrip("/") for path in paths}
        enclosing = {folder for folder in folders if patterns.within(checkout.project, folder)}
        subfolders = {
            folder
            for folder in folders
            if os.path.dirname(folder) == checkout.project and os.path.basename(folder) not in AUXILIARY_FOLDERS
        }
        installed_in = folders & {os.path.dirname(path) for path in (*checkout.packages, *checkout.venvs)}
        return sorted((enclosing or subfolders) | installed_in)

    def _is_monorepo_member(self, folder: str) -> bool:
        """Whether the folder belongs to an npm, Yarn or pnpm workspace, whose root installs its packages for it."""
        above = (str(parent) if parent.name else "" for parent in Path(folder).parents)
        return not any(self._has(folder, lock) for lock in _NODE) and any(map(self._is_monorepo_root, above))

    def _is_monorepo_root(self, folder: str) -> bool:
        return "workspaces" in self._parsed(folder, "package.json") or self._has(folder, "pnpm-workspace.yaml")

    def _node(self, folder: str, paths: list[str]) -> Installer | None:
        top = self._config.repo.top
        members = [folder]
        if self._is_monorepo_root(folder):
            nested = {os.path.dirname(path) for path in paths if patterns.within(path, folder)}
            members = [member for member in sorted(nested) if member == folder or self._is_monorepo_member(member)]
        wanted = []  # each package, with the folder of the member that needs it
        copied = []  # where it has copies of the repository's own packages, which npm links and the others do not
        for member in members:
            manifest = self._parsed(member, "package.json")
            for kind in ("dependencies", "devDependencies"):
                wanted += [(member, name) for name in table(manifest, kind)]
                copied += [
                    os.path.relpath(os.path.join(place, "node_modules", name), folder or ".")
                    for name, source in table(manifest, kind).items()
                    if str(source).startswith("file:") and (self._root / member / source[5:]).is_dir()
                    for place in (folder, member)
                ]
        command = next((_NODE[lock] for lock in _NODE if self._has(folder, lock)), f"{_NPM} --no-package-lock")
        manager = command.split()[0]
        if copied := copied * (manager != "npm"):
            command = f"rm -rf {shlex.join(sorted(set(copied)))} node_modules/.yarn-integrity && {command}"
        scripts = self._install_scripts(folder, members, manager)
        is_native = any((self._root / member / "binding.gyp").exists() for member in members)
        has_packages = wanted or self._is_monorepo_root(folder) or self._is_broken(folder, "package.json")
        if not (has_packages or scripts or is_native):
            return None
        modules = top / folder / "node_modules"
        present = (top / folder / ".pnp.cjs").exists() or all(
            (modules / name).exists() or (top / member / "node_modules" / name).exists() for member, name in wanted
        )
        stamps = [modules, *(modules / name for name in (".package-lock.json", ".modules.yaml", ".yarn-integrity"))]
        # What the user's install built is from their own sources, so it is built again even if no package is missing.
        installer = self._installer(folder, command, paths, present, [] if is_native or copied else stamps)
        if scripts and not installer.needed:
            return replace(installer, command=" && ".join(scripts), needed=True)
        # Unlike npm, the others may leave the scripts out when no package has changed.
        return installer if manager == "npm" else replace(installer, command=" && ".join([command, *scripts]))

    def _install_scripts(self, folder: str, members: list[str], manager: str) -> list[str]:
        """A command for each of the project's own scripts that an install runs."""
        commands = []
        for member in members:
            scripts, relative = table(self._parsed(member, "package.json"), "scripts"), member.removeprefix(folder)
            runs = (f"{manager} run {name}" for name in _INSTALL_SCRIPTS if name in scripts)
            commands += [f"(cd {shlex.quote(relative.lstrip('/'))} && {run})" if relative else run for run in runs]
        return commands

    def _python(self, folder: str, paths: list[str]) -> Installer | None:
        venv = self._venv
        if not patterns.within(self._config.checkout.project, folder):  # A subfolder may have its own environment.
            venv = next((path for path in self._layers if os.path.dirname(path) == folder), self._venv)
        project = PythonProject(partial(self._text, folder), self._parsed(folder, "pyproject.toml"))
        base = self._layers.get(venv)
        copies = self._reinstalls(base, folder) if base else []
        if not base or not (copies or project.needs_install() or self._is_broken(folder, "pyproject.toml")):
            return None
        installed = base.installed()
        command = self._python_command(folder, project, has_pip="pip" in installed)
        if copies:
            return Installer(folder, " && ".join([command, *copies]), venv=venv)
        # If installing generates files, such as a version file, the user's install has not put them in the workspace.
        # Without stamps that install never counts as up to date, so the installer is always tried.
        stamps = [] if project.generates else list(map(Path, base.sites))
        return self._installer(folder, command, paths, project.names() <= installed, stamps, venv)

    def _python_command(self, folder: str, project: PythonProject, *, has_pip: bool) -> str:
        """Uses the tool that wrote the project's lock file if that is installed, and otherwise pip."""
        for lock, command in _PYTHON.items():
            if self._has(folder, lock) and self._program_exists(command):
                if command.startswith("uv"):
                    command += "".join(f" --extra {name}" for name in project.extras)
                    if project.generates and project.name:  # uv builds again only when a manifest has changed.
                        command += f" --reinstall-package {shlex.quote(project.name)}"
                return command
        pip, steps = _PIP, []
        if not has_pip:
            if self._program_exists("uv"):
                pip = "uv pip install"
            else:
                steps.append("python -m ensurepip")
        steps += [f"{pip} {shlex.join(arguments)}" for arguments in project.pip_arguments()]
        return " && ".join(steps)

    def _reinstalls(self, base: Interpreter, folder: str) -> list[str]:
        """For the packages of this repository that the user installed without `-e`. Tests would import those copies."""
        pip = "uv pip install --reinstall" if self._program_exists("uv") else f"{_PIP} --force-reinstall"
        sources = {source.relative_to(top) for top in self._config.repo.checkouts for source in base.copied_from(top)}
        relative = (
            os.path.relpath(source, folder or ".") for source in sorted(sources) if (self._root / source).is_dir()
        )
        return [f"{pip} --no-deps {shlex.quote(f'./{path}')}" for path in relative]

    def _installer(
        self, folder: str, command: str, paths: list[str], present: bool, stamps: list[Path], venv: str = ""
    ) -> Installer:
        """Decides whether the command needs to run, and whether it may fail.

        `present` says that the user has every package that the manifests name. `stamps` are paths whose modification
        times show when the user last installed.
        """
        top, users_manifests = self._config.repo.top, self._config.checkout.at_start.manifests
        paths = [path for path in paths if patterns.within(path, folder)]
        unchanged = all(users_manifests.get(path) == self._listed.manifests[path] for path in paths)
        installed_since_edit = _newest(stamps) + _SLACK_SECONDS >= _newest([top / path for path in paths])
        optional = unchanged and (present or not self._program_exists(command))
        needed = not (unchanged and present and installed_since_edit)
        return Installer(folder, command, optional, needed, venv)

    def _program_exists(self, command: str) -> bool:
        folders = [self._config.env.get("PATH", ""), *(str(self._root / venv / "bin") for venv in self._layers)]
        return bool(shutil.which(command.split()[0], path=os.pathsep.join(folders)))

    def _has(self, folder: str, name: str) -> bool:
        return os.path.join(folder, name) in self._listed.manifests

    def _text(self, folder: str, name: str) -> str:
        return (self._root / folder / name).read_text("utf-8-sig", "replace") if self._has(folder, name) else ""

    def _parsed(self, folder: str, name: str) -> dict[str, Any]:
        """Parses a manifest. A broken one gives `{"": None}`, and its installer is then run to report the error."""
        with suppress(ValueError, RecursionError):
            text = self._text(folder, name)
            parsed = tomllib.loads(text) if name.endswith(".toml") else json.loads(text or "{}")
            if isinstance(parsed, dict):
                return parsed
        return {"": None}

    def _is_broken(self, folder: str, name: str) -> bool:
        return "" in self._parsed(folder, name)


def _newest(paths: list[Path]) -> float:
    return max((path.stat().st_mtime for path in paths if path.exists()), default=0)
