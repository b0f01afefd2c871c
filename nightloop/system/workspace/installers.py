"""The commands that install a commit's dependencies where LOOP_SETUP names none."""

import json
import os
import re
import shlex
import shutil
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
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
_NODE_FILES = {"package.json", "pnpm-workspace.yaml", *_NODE}
_PYTHON_FILES = {"pyproject.toml", "setup.py", "setup.cfg", "Pipfile", *_PYTHON}
ASIDE = ("doc", "docs", "example", "examples", "test", "tests", "benchmarks")
_SLACK_SECONDS = 2  # an installer writes its lock file last


@dataclass(frozen=True)
class Installer:
    folder: str
    command: str
    optional: bool = False  # the user's own packages serve, so a failure need not stop anything
    needed: bool = True
    venv: str = ""  # the one to install into, where that is not the one on PATH


def is_python(path: str) -> bool:
    return os.path.basename(path) in _PYTHON_FILES or manifests.is_requirements(path)


class Installers:
    """Reads the manifests in `root`. `layers` and `venv` are those of its Supplies."""

    def __init__(
        self, site: WorkspaceConfig, root: Path, found: Listing, layers: Mapping[str, Interpreter], venv: str
    ) -> None:
        self._site, self._root, self._found, self._layers, self._venv = site, root, found, layers, venv

    def needed(self) -> list[Installer]:
        node = [path for path in self._found.manifests if os.path.basename(path) in _NODE_FILES]
        python = list(filter(is_python, self._found.manifests))
        chosen = [self._node(folder, node) for folder in self._folders(node) if not self._is_member(folder)]
        chosen += [self._python(folder, python) for folder in self._folders(python)]
        for manifest, (command, filled) in _OTHERS.items():
            names = (manifest, *manifests.LOCK_FILES[manifest])
            paths = [path for path in self._found.manifests if os.path.basename(path) in names]
            for folder in self._folders(paths):
                theirs = self._site.repo.top / folder / filled
                chosen.append(self._judged(folder, command, paths, theirs.exists(), [theirs] if filled else []))
        return [installer for installer in chosen if installer and installer.needed]

    def _folders(self, paths: list[str]) -> list[str]:
        """The project's own, those above it, and those in which the user has installed. Else ones like `backend`."""
        checkout = self._site.checkout
        folders = {os.path.dirname(path).removesuffix("requirements").rstrip("/") for path in paths}
        own = {folder for folder in folders if patterns.within(checkout.project, folder)}
        inner = {f for f in folders if os.path.dirname(f) == checkout.project and os.path.basename(f) not in ASIDE}
        used = folders & {os.path.dirname(path) for path in (*checkout.packages, *checkout.venvs)}
        return sorted((own or inner) | used)

    def _is_member(self, folder: str) -> bool:
        """Of a package manager's workspace, whose root installs for it."""
        above = (str(parent) if parent.name else "" for parent in Path(folder).parents)
        return not any(self._has(folder, lock) for lock in _NODE) and any(map(self._has_members, above))

    def _has_members(self, folder: str) -> bool:
        return "workspaces" in self._parsed(folder, "package.json") or self._has(folder, "pnpm-workspace.yaml")

    def _node(self, folder: str, paths: list[str]) -> Installer | None:
        top = self._site.repo.top
        members = {os.path.dirname(path) for path in paths if patterns.within(path, folder)}
        wanted = [
            (member, name)
            for member in (members if self._has_members(folder) else [folder])
            if member == folder or self._is_member(member)
            for kind in ("dependencies", "devDependencies")
            for name in table(self._parsed(member, "package.json"), kind)
        ]
        if not (wanted or self._has_members(folder) or self._is_broken(folder, "package.json")):
            return None
        command = next((_NODE[lock] for lock in _NODE if self._has(folder, lock)), f"{_NPM} --no-package-lock")
        modules = top / folder / "node_modules"
        present = (top / folder / ".pnp.cjs").exists() or all(
            (modules / name).exists() or (top / member / "node_modules" / name).exists() for member, name in wanted
        )
        stamps = [modules, *(modules / name for name in (".package-lock.json", ".modules.yaml", ".yarn-integrity"))]
        return self._judged(folder, command, paths, present, stamps)

    def _python(self, folder: str, paths: list[str]) -> Installer | None:
        own = next((path for path in self._layers if os.path.dirname(path) == folder), self._venv)
        venv = self._venv if patterns.within(self._site.checkout.project, folder) else own
        wanted = PythonProject(partial(self._text, folder), self._parsed(folder, "pyproject.toml"))
        below = self._layers.get(venv)
        if not below or not (wanted.needs_install() or self._is_broken(folder, "pyproject.toml")):
            return None
        installed = below.installed()
        locked = (_PYTHON[lock] for lock in _PYTHON if self._has(folder, lock) and self._finds(_PYTHON[lock]))
        command = next(locked, "")
        if command.startswith("uv"):
            command += "".join(f" --extra {name}" for name in wanted.extras)
        if not command:
            pip = "uv pip install" if "pip" not in installed and self._finds("uv") else _PIP
            steps = ["python -m ensurepip"] if "pip" not in installed and pip == _PIP else []
            command = " && ".join([*steps, *(f"{pip} {shlex.join(words)}" for words in wanted.pip_arguments())])
        if self._holds_copy(below, folder):
            return Installer(folder, command, venv=venv)
        stamps = [] if wanted.generates else list(map(Path, below.sites))
        return self._judged(folder, command, paths, wanted.names() <= installed, stamps, venv)

    def _holds_copy(self, below: Interpreter, folder: str) -> bool:
        """Whether the project is installed there and not editable, so that tests would import the old code."""
        url = json.dumps((self._site.repo.top / folder).as_uri())
        origins = (entry / "direct_url.json" for entry in below.entries() if entry.suffix == ".dist-info")
        texts = (origin.read_text(errors="replace") for origin in origins if origin.exists())
        return any(url in text and not re.search(r'"editable":\s*true', text) for text in texts)

    def _judged(
        self, folder: str, command: str, paths: list[str], present: bool, stamps: list[Path], venv: str = ""
    ) -> Installer:
        """`present`: the user has each package that is named. `stamps` show when they last installed."""
        top, theirs = self._site.repo.top, self._site.checkout.at_start.manifests
        paths = [path for path in paths if patterns.within(path, folder)]
        unchanged = all(theirs.get(path) == self._found.manifests[path] for path in paths)
        current = _newest(stamps) + _SLACK_SECONDS >= _newest([top / path for path in paths])
        optional = unchanged and (present or not self._finds(command))
        return Installer(folder, command, optional, not (unchanged and present and current), venv)

    def _finds(self, command: str) -> bool:
        folders = [self._site.env.get("PATH", ""), *(str(self._root / venv / "bin") for venv in self._layers)]
        return bool(shutil.which(command.split()[0], path=os.pathsep.join(folders)))

    def _has(self, folder: str, name: str) -> bool:
        return os.path.join(folder, name) in self._found.manifests

    def _text(self, folder: str, name: str) -> str:
        return (self._root / folder / name).read_text("utf-8-sig", "replace") if self._has(folder, name) else ""

    def _parsed(self, folder: str, name: str) -> dict[str, Any]:
        """An unreadable manifest has the one key "": its installer will say what is wrong."""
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
