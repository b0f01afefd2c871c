"""Chooses the installers for Python packages."""

import os
import shlex
from functools import partial
from pathlib import Path

from nightloop.system import manifests
from nightloop.system.workspace import patterns
from nightloop.system.workspace.installers.common import CommitToInstall, Installer
from nightloop.system.workspace.installers.requirements import PythonProject
from nightloop.system.workspace.interpreter import Interpreter

_PIP = "python -m pip install --no-input"
_PYTHON = {
    "uv.lock": "uv sync --inexact",
    "poetry.lock": "poetry install --no-interaction",
    "pdm.lock": "pdm install",
    "Pipfile.lock": "pipenv sync --dev",
}
_PYTHON_FILES = {"pyproject.toml", "setup.py", "setup.cfg", "Pipfile", *_PYTHON}


def is_python(path: str) -> bool:
    return os.path.basename(path) in _PYTHON_FILES or manifests.is_requirements(path)


class PythonInstallers:
    def __init__(self, commit: CommitToInstall) -> None:
        self._commit = commit

    def choose(self) -> list[Installer | None]:
        paths = list(filter(is_python, self._commit.listed.manifests))
        return [self._for(folder, paths) for folder in self._commit.folders(paths)]

    def _for(self, folder: str, paths: list[str]) -> Installer | None:
        venv = self._commit.venv
        if not patterns.within(
            self._commit.config.checkout.project, folder
        ):  # A subfolder may have its own environment.
            venv = next((path for path in self._commit.layers if os.path.dirname(path) == folder), self._commit.venv)
        project = PythonProject(partial(self._commit.text, folder), self._commit.parsed(folder, "pyproject.toml"))
        base = self._commit.layers.get(venv)
        copies = self._reinstalls(base, folder) if base else []
        if not base or not (copies or project.needs_install() or self._commit.is_broken(folder, "pyproject.toml")):
            return None
        installed = base.installed()
        command = self._command(folder, project, has_pip="pip" in installed)
        if copies:
            return Installer(folder, " && ".join([command, *copies]), venv=venv)
        # If installing generates files, such as a version file, the user's install has not put them in the workspace.
        # Without stamps that install never counts as up to date, so the installer is always tried.
        stamps = [] if project.generates else list(map(Path, base.sites))
        return self._commit.installer(folder, command, paths, project.names() <= installed, stamps, venv)

    def _command(self, folder: str, project: PythonProject, *, has_pip: bool) -> str:
        """Uses the tool that wrote the project's lock file if that is installed, and otherwise pip."""
        for lock, command in _PYTHON.items():
            if self._commit.has(folder, lock) and self._commit.program_exists(command):
                if command.startswith("uv"):
                    command += "".join(f" --extra {name}" for name in project.extras)
                    if project.generates and project.name:  # uv builds again only when a manifest has changed.
                        command += f" --reinstall-package {shlex.quote(project.name)}"
                return command
        pip, steps = _PIP, []
        if not has_pip:
            if self._commit.program_exists("uv"):
                pip = "uv pip install"
            else:
                steps.append("python -m ensurepip")
        steps += [f"{pip} {shlex.join(arguments)}" for arguments in project.pip_arguments()]
        return " && ".join(steps)

    def _reinstalls(self, base: Interpreter, folder: str) -> list[str]:
        """For the packages of this repository that the user installed without `-e`. Tests would import those copies."""
        pip = "uv pip install --reinstall" if self._commit.program_exists("uv") else f"{_PIP} --force-reinstall"
        sources = {
            source.relative_to(top) for top in self._commit.config.repo.checkouts for source in base.copied_from(top)
        }
        relative = (
            os.path.relpath(source, folder or ".")
            for source in sorted(sources)
            if (self._commit.root / source).is_dir()
        )
        return [f"{pip} --no-deps {shlex.quote(f'./{path}')}" for path in relative]
