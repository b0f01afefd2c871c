"""Runs the user's commit hooks in a workspace, sandboxed."""

import os
import shlex
from pathlib import Path

from nightloop.system.git import Repo
from nightloop.system.process import Result
from nightloop.system.workspace import Workspace
from nightloop.system.workspace.user_checkout import hooks_folder


def installed(workspace: Workspace, hook: str) -> bool:
    return os.access(_folder(workspace.repo, workspace.root) / hook, os.X_OK)


def run(workspace: Workspace, hook: str, *arguments: str, timeout: float) -> Result:
    """Runs a hook. The change must be staged in the workspace's own index, as it would be during `git commit`."""
    folder = _folder(workspace.repo, workspace.root)
    argv = ["git", "-c", f"core.hooksPath={folder}", "hook", "run", hook, "--", *arguments]
    return workspace.shell(shlex.join(argv), timeout)


def missing(repo: Repo) -> str:
    """Returns a warning if core.hooksPath names a folder that the user's checkout lacks, or else an empty string."""
    if not repo.config.get("core.hookspath") or _folder(repo, repo.top).exists():
        return ""
    return (
        f"core.hooksPath names {repo.config['core.hookspath']}, which does not exist, so no commit hook runs unless "
        "set-up makes it. Generate it in your checkout (for husky, with `npm install`), or unset core.hooksPath."
    )


def _folder(repo: Repo, root: Path) -> Path:
    if project_folder := hooks_folder(repo):
        return root / project_folder
    configured = repo.config.get("core.hookspath")
    return repo.top / os.path.expanduser(configured) if configured else repo.common_dir / "hooks"
