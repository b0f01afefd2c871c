"""Runs the user's commit hooks in a workspace, sandboxed."""

import os
import shlex
from pathlib import Path

from nightloop.system.process import Result
from nightloop.system.workspace import Workspace


def installed(workspace: Workspace, hook: str) -> bool:
    return os.access(_folder(workspace) / hook, os.X_OK)


def run(workspace: Workspace, hook: str, *arguments: str, timeout: float) -> Result:
    """The workspace's own index must hold the change, as it would during `git commit`."""
    words = ["git", "-c", f"core.hooksPath={_folder(workspace)}", "hook", "run", hook, "--", *arguments]
    return workspace.shell(shlex.join(words), timeout)


def _folder(workspace: Workspace) -> Path:
    repo = workspace.site.repo
    chosen = repo.config.get("core.hookspath")
    return workspace.root / os.path.expanduser(chosen) if chosen else repo.common_dir / "hooks"
