"""What choosing an installer takes in any language: the commit's manifests, and what the user has installed."""

import json
import os
import shutil
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nightloop.system.workspace import patterns
from nightloop.system.workspace.config import WorkspaceConfig
from nightloop.system.workspace.interpreter import Interpreter
from nightloop.system.workspace.user_checkout import Listing

AUXILIARY_FOLDERS = ("doc", "docs", "example", "examples", "test", "tests", "benchmarks")
_SLACK_SECONDS = 2  # An installer writes its lock file last, so that file can be a little newer than the packages.


@dataclass(frozen=True)
class Installer:
    folder: str
    command: str
    optional: bool = False  # If True, a failure is tolerated, and the workspace uses the user's own packages.
    needed: bool = True  # False if the user's own packages are known to be up to date
    venv: str = ""  # the virtual environment to install into, which is activated first if it is not the one on PATH


@dataclass(frozen=True)
class CommitToInstall:
    """The commit whose files are at `root`. `layers` and `venv` come from its Supplies."""

    config: WorkspaceConfig
    root: Path
    listed: Listing
    layers: Mapping[str, Interpreter]
    venv: str

    def folders(self, paths: list[str]) -> list[str]:
        """Chooses the folders to install in, among those that hold the manifests at `paths`.

        These are the project's folder and those above it. If none of them has a manifest, the project's direct
        subfolders, such as `backend`, are used instead. Any folder in which the user has installed is added.
        """
        checkout = self.config.checkout
        folders = {os.path.dirname(path).removesuffix("requirements").rstrip("/") for path in paths}
        enclosing = {folder for folder in folders if patterns.within(checkout.project, folder)}
        subfolders = {
            folder
            for folder in folders
            if os.path.dirname(folder) == checkout.project and os.path.basename(folder) not in AUXILIARY_FOLDERS
        }
        installed_in = folders & {os.path.dirname(path) for path in (*checkout.packages, *checkout.venvs)}
        return sorted((enclosing or subfolders) | installed_in)

    def installer(
        self, folder: str, command: str, paths: list[str], present: bool, stamps: list[Path], venv: str = ""
    ) -> Installer:
        """Decides whether the command needs to run, and whether it may fail.

        `present` says that the user has every package that the manifests name. `stamps` are paths whose modification
        times show when the user last installed.
        """
        top, users_manifests = self.config.repo.top, self.config.checkout.at_start.manifests
        paths = [path for path in paths if patterns.within(path, folder)]
        present = present and not self.config.is_fresh
        unchanged = all(users_manifests.get(path) == self.listed.manifests[path] for path in paths)
        installed_since_edit = _newest(stamps) + _SLACK_SECONDS >= _newest([top / path for path in paths])
        optional = unchanged and (present or not self.program_exists(command))
        needed = not (unchanged and present and installed_since_edit)
        return Installer(folder, command, optional, needed, venv)

    def program_exists(self, command: str) -> bool:
        folders = [self.config.env.get("PATH", ""), *(str(self.root / venv / "bin") for venv in self.layers)]
        return bool(shutil.which(command.split()[0], path=os.pathsep.join(folders)))

    def has(self, folder: str, name: str) -> bool:
        return os.path.join(folder, name) in self.listed.manifests

    def text(self, folder: str, name: str) -> str:
        return (self.root / folder / name).read_text("utf-8-sig", "replace") if self.has(folder, name) else ""

    def parsed(self, folder: str, name: str) -> dict[str, Any]:
        """Parses a manifest. A broken one gives `{"": None}`, and its installer is then run to report the error."""
        with suppress(ValueError, RecursionError):
            text = self.text(folder, name)
            parsed = tomllib.loads(text) if name.endswith(".toml") else json.loads(text or "{}")
            if isinstance(parsed, dict):
                return parsed
        return {"": None}

    def is_broken(self, folder: str, name: str) -> bool:
        return "" in self.parsed(folder, name)


def _newest(paths: list[Path]) -> float:
    return max((path.stat().st_mtime for path in paths if path.exists()), default=0)
